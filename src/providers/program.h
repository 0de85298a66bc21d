/* providers/program.h: the part of an adapter that runs in the program, beside its provider.
 * It decides what the device file maps, says where doorbells are, and may mend the provider. */
#pragma once

#include "base/message.h"
#include "datapath/qp.h"
#include "proto/service/verbs.h"

#include <errno.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/mman.h>

struct map_request {
	void *address;
	size_t length;
	int protection, flags, fd;
	uint64_t offset;
};

/* What an ioctl means, beyond its attributes. */
struct method_inputs {
	uint16_t attribute; /* the one that may point to its input; 0 for the provider's part */
	struct message_fds lent;
	enum verb verb; /* --chaos slows the ioctl as it does this call; may be VERB_NONE */
	/* If it succeeds, the queue pair, CQ or SRQ with this handle leaves its ring. 0 is none. */
	uint32_t handle;
	enum resource_kind kind;
	bool destroys;		       /* and its records too */
	bool makes_unseen_region;      /* whose pages only the service will know */
	const struct backing *backing; /* of a region; or NULL */
};

/* An open uverbs device, and what the preloaded library does for it. The functions take `file`. */
struct open_device {
	struct file *file;
	struct view *view;
	struct hca *hca;
	uint32_t id;	 /* of its context */
	uint32_t *state; /* a word for the adapter's own use, which starts as 0 */
	/* Executes a whole `write` command, as on any adapter. Returns 0 or -errno. */
	int (*execute)(struct file *file, const void *command, size_t length);
	/* Has the service execute an ioctl. Returns 0 or -errno. */
	int (*pass_method)(struct file *file, const struct ib_uverbs_ioctl_hdr *header,
			   const struct method_inputs *inputs);
	/* Rings a new queue pair's doorbell whenever `word` changes, until it is destroyed. Returns
	 * 0, or -errno once it has destroyed the queue pair. */
	int (*watch_doorbell)(struct file *file, uint32_t handle, const uint32_t *word);
	/* The same for the record in which a new CQ is armed, if it has one and a channel. */
	int (*watch_arming)(struct file *file, uint32_t handle);
	/* Lets peers map the ring of a queue that an ioctl has just made, if it fills whole pages.
	 */
	void (*share_ring)(const struct open_device *device, enum resource_kind kind,
			   uint32_t handle);
	/* For a doorbell that the service polls: hooks call `ring_register` when `word` has
	 * changed. */
	void (*watch_register)(struct file *file, struct qp *qp, uint32_t handle,
			       const uint32_t *word);
	/* Returns 0, or -EFAULT where the kernel could not pin the range. */
	int (*check_memory)(uint64_t address, uint64_t length, bool writable);
	bool (*has_descriptor)(const struct file *file, int fd);
};

struct program_part {
	const char *library;	 /* part of the path of its provider for libibverbs; or NULL */
	bool has_inline_posters; /* programs write its requests without the provider */
	const char *libfabric_provider; /* the one that drives it without libibverbs; or NULL */
	/* Takes every command but a post, at least its header, and passes it to `device->execute`,
	 * changed or not. Returns 0 or -errno. */
	int (*execute)(const struct open_device *device, const void *command, size_t length);
	/* The same for the vendor's own ioctls and `device->pass_method`. May be NULL. */
	int (*method)(const struct open_device *device, const struct ib_uverbs_ioctl_hdr *header);
	/* Gives only what the driver has offered, and returns as mmap does. */
	void *(*map)(const struct open_device *device, const struct map_request *map);
	/* Does for a doorbell of `watch_register` what doorbell_ring does for others. May be NULL.
	 */
	void (*ring_register)(struct view *view, struct qp *qp);
};

const struct program_part *program_part_of(const struct hca *hca);

/* NULL unless `handle` names a live queue pair of that context. */
static inline struct qp *qp_of_context(struct view *view, struct hca *hca, uint32_t context,
				       uint32_t handle)
{
	struct qp *qp = table_find(&view->arena, &hca->qps, handle);

	return likely(qp && qp->number && qp->context == context) ? qp : NULL;
}

/* An `execute` for providers that keep a doorbell record: it has each new one watched. */
int execute_and_watch(const struct open_device *device, const void *command, size_t length);

/* Its step for a new queue pair. */
int watch_new_qp(const struct open_device *device, uint32_t handle);

/* An adapter's `map` returns one of these: a refusal with EINVAL, a page for stores that nobody
 * reads, a part of the fabric's memory, or device memory from that page on. */
void *map_refuse(void);
void *map_unread_page(const struct map_request *map);
void *map_arena(const struct open_device *device, const struct map_request *map, uint64_t offset);
void *map_device_memory(const struct open_device *device, const struct map_request *map,
			uint64_t page);

/* Returns a command's number, and reads what follows its response address, padded with zeros. From
 * there on, a plain command is the start of the extended one. */
uint32_t command_read(const void *command, size_t length, void *body, size_t bytes);

/* The handle of the CQ, SRQ or queue pair that a command has made. */
uint32_t command_made_handle(const void *command, size_t length);

/* libibverbs gives the address of its CQ, SRQ or queue pair as the user handle, but a program that
 * makes its own commands may give any number. NULL unless so many bytes, at most a page, are mapped
 * there, and begin with a context of this device. */
void *program_object(const struct open_device *device, uint64_t user_handle, size_t bytes);
/* The same by a CQ's handle. It need not be an extended one. */
struct ibv_cq_ex *program_cq(const struct open_device *device, uint32_t handle);
