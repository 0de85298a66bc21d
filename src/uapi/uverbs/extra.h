/* uapi/uverbs/extra.h: what a program's library adds to the commands that it passes on. */
#pragma once

#include "datapath/key.h"
#include "datapath/page_file.h"

#include <rdma/ib_user_verbs.h>
#include <stdint.h>

/* With IB_USER_VERBS_CMD_REG_MR, and with REREG_MR for the region as it will be. */
struct region_extra {
	int64_t pin_status; /* 0, or the kernel's error for memory that it could not pin */
	struct shared_runs shared;
};

/* Binding a window may give write access later, so the kernel counts that too. */
#define ACCESS_WRITES                                                                              \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |             \
	 IBV_ACCESS_MW_BIND)

/* Returns whether the region keeps its pages, wherever they are by now. As in Linux, it is pinned
 * anew for another range, or to become writable. */
static inline bool region_after_change(const struct key_entry *entry,
				       const struct ib_uverbs_rereg_mr *change,
				       struct ib_uverbs_reg_mr *region)
{
	const struct key_range *range = &entry->range;
	const bool moves = change->flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	const uint64_t iova = entry->access & IBV_ACCESS_ZERO_BASED ? range->address : range->iova;

	*region = (struct ib_uverbs_reg_mr){
		.start = moves ? change->start : range->address,
		.length = moves ? change->length : range->length,
		.hca_va = moves ? change->hca_va : iova,
		.access_flags = change->flags & IBV_REREG_MR_CHANGE_ACCESS ? change->access_flags
									   : entry->access,
	};
	return !moves && !((region->access_flags ^ entry->access) & IBV_ACCESS_ON_DEMAND) &&
	       (entry->access & ACCESS_WRITES || !(region->access_flags & ACCESS_WRITES));
}

/* With IB_USER_VERBS_CMD_OPEN_XRCD: which file the descriptor is. */
struct file_extra {
	uint64_t device, inode;
};

/* When a CQ is made, the library replaces the channel's descriptor by its id, or by this. */
#define CHANNEL_ID_BAD 0

/* The usnic provider's input for a queue pair. The library replaces the socket's descriptor by its
 * UDP port, or by 0. */
struct usnic_qp_input {
	uint32_t transport;
	uint32_t socket;
};

struct usnic_qp_response {
	uint32_t function; /* the program maps the page of this number */
	uint32_t group;
	uint64_t bar_bus_address;
	uint32_t bar_bytes;
	uint32_t send_count, recv_count, cq_count;
	uint32_t send[8], recv[8], cq[16];
	uint32_t transport;
	uint32_t reserved[9];
};

/* The offset at which the rxe provider maps a ring only names the ring, and the library looks it
 * up. Its low bits are clear for any size of page. */
enum ring_kind {
	RING_CQ = 1,
	RING_SRQ,
	RING_SEND,
	RING_RECV
};

#define RING_KIND_SHIFT 16
#define RING_HANDLE_SHIFT 24

static inline uint64_t ring_name(enum ring_kind kind, uint32_t handle)
{
	return (uint64_t)handle << RING_HANDLE_SHIFT | (uint64_t)kind << RING_KIND_SHIFT;
}

/* An ioctl is passed on as an empty write with this as its extra: then come the ioctl's header and
 * attributes, and then the provider's input if that is too long to be inline. */
struct ioctl_extra {
	uint64_t address; /* of the header in the program */
};
