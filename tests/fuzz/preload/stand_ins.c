/* These stand for the rest of the preloaded libraries. */
#include "fuzz/preload/devices.h"
#include "preload/devices/devices.h"
#include "preload/memory/pins.h"
#include "preload/raw_filter.h"
#include "preload/verbs/verbs.h"
#include "proto/service/uverbs_abi.h"
#include "timed/spin/traps.h"

#define STAND_IN(type, name, value, ...)                                                           \
	type name(__VA_ARGS__)                                                                     \
	{                                                                                          \
		return value;                                                                      \
	}

struct attachment attachment;
bool is_under_valgrind;

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
/* NOLINTBEGIN(misc-unused-parameters) */
STAND_IN(const char *, library_path, LIBRARY, void)
STAND_IN(int, raw_filter_start_child, child->start(child), const struct child *child)
STAND_IN(uint8_t, trap_hidden_byte, 0x74, uint64_t address)
STAND_IN(void, valgrind_hush, , bool is_quiet)
STAND_IN(void, hidden_enter, , void)
STAND_IN(void, hidden_leave, , void)
STAND_IN(int, hidden_fd, -1, int *home)
STAND_IN(bool, fd_was_hidden, false, int fd)
STAND_IN(int, own_proc_maps, -1, void)
STAND_IN(int, region_prefetch, 0, uint64_t address, uint64_t length, bool writable)
STAND_IN(int, attach_slowly, -EIO, void)
STAND_IN(int, rpc_call, -EIO, struct rpc *rpc)
STAND_IN(void, device_refresh_path, , const char *path, size_t length)
STAND_IN(void, device_release, , struct file *file)
STAND_IN(ssize_t, device_refuse_read, -EINVAL, struct file *file, int fd, void *data, size_t length)
STAND_IN(ssize_t, take_when_ready, -EIO, struct file *file, int fd,
	 ssize_t (*take)(struct file *, void *), void *argument)
STAND_IN(int, device_ioctl, 0, struct file *file, struct iovec extra, enum command_class class,
	 struct message_fds lent)
STAND_IN(void, provider_mmap_reclaim, , void)
STAND_IN(struct cq *, verbs_cq_to_arm, NULL, const struct file *file, const void *body)
STAND_IN(int, verbs_arm, 0, const struct file *file, const void *body)
STAND_IN(int, verbs_execute_method, 0, struct file *file, const struct ib_uverbs_ioctl_hdr *header)
STAND_IN(int, registration_add_dmabuf, ioctl_check_header(header), struct file *file,
	 const struct ib_uverbs_ioctl_hdr *header)
STAND_IN(int, registration_add_device_memory, 0, struct file *file,
	 const struct ib_uverbs_ioctl_hdr *header)
/* NOLINTEND(misc-unused-parameters) */
#pragma GCC diagnostic pop
