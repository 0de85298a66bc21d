/* proto/service/uverbs_abi.h: how the preloaded library passes uverbs commands to the service, and
 * how both read the attributes of an RDMA_VERBS_IOCTL. */
#pragma once

#include <errno.h>
#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define IOCTL_MAX_BYTES 4096

/* A method numbers its own attributes from 0, so a set of them is a mask. */
#define ATTRIBUTE(id) (UINT32_C(1) << (id))
#define FIRST_ATTRIBUTES(count) (ATTRIBUTE(count) - 1)

static inline int ioctl_check_header(const struct ib_uverbs_ioctl_hdr *header)
{
	if (header->length > IOCTL_MAX_BYTES ||
	    header->length != sizeof(*header) + header->num_attrs * sizeof(header->attrs[0]))
		return -EINVAL;
	return header->reserved1 || header->reserved2 ? -EPROTONOSUPPORT : 0;
}

/* An unknown attribute is ignored unless it is mandatory: so libraries probe for new ones. */
static inline int attributes_check(const struct ib_uverbs_ioctl_hdr *header, uint32_t known,
				   uint32_t required)
{
	uint32_t seen = 0;

	for (uint32_t i = 0; i < header->num_attrs; i++) {
		const struct ib_uverbs_attr *attr = &header->attrs[i];
		const uint32_t bit = attr->attr_id < 32 ? ATTRIBUTE(attr->attr_id) & known : 0;

		if (seen & bit)
			return -EINVAL;
		if (!bit && attr->flags & UVERBS_ATTR_F_MANDATORY &&
		    attr->attr_id != UVERBS_ATTR_UHW_IN && attr->attr_id != UVERBS_ATTR_UHW_OUT)
			return -EPROTONOSUPPORT;
		seen |= bit;
	}
	return required & ~seen ? -EINVAL : 0;
}

/* An absent attribute reads as one with no bytes. */
static inline const struct ib_uverbs_attr *attribute_find(const struct ib_uverbs_ioctl_hdr *header,
							  uint16_t id)
{
	static const struct ib_uverbs_attr absent;

	for (uint32_t i = 0; i < header->num_attrs; i++)
		if (header->attrs[i].attr_id == id)
			return &header->attrs[i];
	return &absent;
}

static inline bool attribute_is_inline(const struct ib_uverbs_attr *attr)
{
	return attr->len <= sizeof(attr->data);
}

/* An input's bytes. Unless they are inline, only the program can follow the pointer. */
static inline const void *attribute_bytes(const struct ib_uverbs_attr *attr)
{
	return attribute_is_inline(attr) ? (const void *)&attr->data : (const void *)attr->data;
}

/* A constant, a set of flags, or a handle, which has no length. */
static inline uint64_t attribute_number(const struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	const struct ib_uverbs_attr *attr = attribute_find(header, id);

	return attr->len == sizeof(uint32_t) ? (uint32_t)attr->data : attr->data;
}

/* What a program's library adds to the commands that it passes on. */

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
