/* preload/verbs/verbs.h: the program's side of a uverbs device. Doorbells and arming are done here;
 * the other commands go to the service. */
#pragma once

#include "datapath/hca.h"
#include "datapath/qp.h"
#include "preload/attachment.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "proto/service/call.h"
#include "providers/program.h"

#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>
#include <stdint.h>

extern const struct file_ops verbs_file_ops;

/* That live queue pair of the file, or NULL. The thread's last one is found at once. */
struct qp *verbs_posted_qp(const struct file *file, uint32_t handle);

/* Executes a command that has at least its header. Returns 0 or -errno. */
int verbs_execute(struct file *file, const void *command, size_t length);

/* `body` is a struct ib_uverbs_req_notify_cq. NULL unless it names a live CQ of this file. */
struct cq *verbs_cq_to_arm(const struct file *file, const void *body);
/* Returns 0 or -errno. */
int verbs_arm(const struct file *file, const void *body);

/* Ends the watch on an object's records, after a command to destroy it has returned `status`. */
void verbs_forget_records(struct file *file, enum resource_kind kind, uint32_t handle,
			  uint64_t mark, int status);

/* CQs that are armed by a store to a record, which the polling thread watches. */

/* As open_device.watch_arming. */
int arming_watch(struct file *file, uint32_t handle);
void arming_forget(const struct file *file, uint32_t handle, uint64_t mark);
/* Executes the whole command for any CQ. Returns 0 or -errno. */
int arming_destroy_cq(struct file *file, const void *command, size_t length);

/* When a device is opened: has its clock, if it has one, be exact whenever its provider reads it.
 */
void clock_hook_install(const struct hca *hca);

/* The program's side of RDMA_VERBS_IOCTL. */

/* As file_ops.ioctl. A command inside INVOKE_WRITE goes to the file's own `write`. */
int verbs_ioctl_at_once(struct file *file, unsigned long request, void *argument);
int verbs_ioctl(struct file *file, int fd, unsigned long request, void *argument);
/* As open_device.pass_method. */
int verbs_pass_method(struct file *file, const struct ib_uverbs_ioctl_hdr *header,
		      const struct method_inputs *inputs);
/* Gives a method of the vendor's own to its adapter's part. Returns 0 or -errno. */
int verbs_execute_method(struct file *file, const struct ib_uverbs_ioctl_hdr *header);

/* Explains what only the program's own process can see go wrong. */

/* This process as the service knows it, and whether it runs under --check. It must be attached. */
int32_t own_pid(void);
bool mistakes_are_checked(void);

/* This process, which must be attached. The file may be NULL. */
struct explain_subject own_subject(const struct file *file, uint32_t qpn);
/* When a device is opened: under --check, stands in front of the calls that the stock libraries
 * refuse by themselves. */
void library_refusals_watch(void);
/* Follows each command that asks for a queue pair. */
void library_refusals_note_qp(int status);

/* When a device is opened whose doorbells are stores: has UCX's workers ring them. */
void ucx_progress_watch(void);
/* The same for the CQs of libfabric's provider of that name. */
void libfabric_progress_watch(const char *name);

/* For an arming that failed with ENOENT. */
RARE void explain_refused_arming(const struct file *file);
/* For a write that failed with EACCES. */
RARE void explain_inherited_write(const struct file *file);

/* The program's ends of the pipes of asynchronous and completion events. */

/* NULL for FD_PLAIN. */
const struct file_ops *event_file_ops(enum fd_role role);

/* The commands that register memory, which need this process's help. */

/* Each takes a whole command, and returns 0 or -errno. */
int registration_add(struct file *file, const void *command, size_t length);
int registration_change(struct file *file, const void *command, size_t length);
int registration_remove(struct file *file, const void *command, size_t length);
/* These take a method. The region is reached through a mapping of the library's own, whose address
 * the program never learns. */
int registration_add_dmabuf(struct file *file, const struct ib_uverbs_ioctl_hdr *header);
int registration_add_device_memory(struct file *file, const struct ib_uverbs_ioctl_hdr *header);

/* Unpins the regions that ended when the device was closed. */
void registrations_release(struct file *file);

/* Lets peers map the private rings that they use. */

/* Follows each command that has succeeded. */
void shared_ring_begin(const struct open_device *device, const void *command, size_t length);
/* As open_device.share_ring. */
void shared_ring_adopt(const struct open_device *device, enum resource_kind kind, uint32_t handle);
/* Returns that queue's ring for share_end_ring, or 0. */
uint64_t shared_ring_of(const struct open_device *device, enum resource_kind kind, uint32_t handle);
/* Precedes each command. Returns the ring for share_end_ring, or 0. */
uint64_t shared_ring_ended_by(const struct open_device *device, const void *command, size_t length);

/* Keeps a provider's mmap of its device coming to us, since the kernel has
 * nothing to map on our descriptor. A sanitizer's mmap calls libc's directly, and so does a memory
 * hook that rewrites the provider's table of imports, as UCX's can. */

/* When a device is opened: looks for its provider's entries for mmap. */
void provider_mmap_find(const struct hca *hca);
/* Before a provider maps: gets in front of a hook that has taken an entry. Costs a few loads. */
void provider_mmap_reclaim(void);

/* The library's own mmap, whatever else has that name in the program. */
INTERPOSE void *own_mmap(void *address, size_t length, int protection, int flags, int fd,
			 off_t offset);

/* couriers.c: follows the making of a queue pair. */
void couriers_prepare(void);
