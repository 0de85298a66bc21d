/* providers/usnic/usnic.h: the registers and descriptors of a Cisco VIC, which are all
 * little-endian, and the data that its provider exchanges with the driver. */
#pragma once

#include "base/util.h"

#include <assert.h>
#include <stdalign.h>
#include <stdatomic.h>

#define USNIC_QPS_PER_FUNCTION 256
#define USNIC_CQS_PER_FUNCTION (2 * USNIC_QPS_PER_FUNCTION)
#define USNIC_RING_MAX 4096
#define USNIC_CQ_MAX 65536
#define USNIC_DESCRIPTOR_BYTES 16
#define USNIC_REGISTER_STRIDE 128

/* A register has 32 bits and takes 64. */
#define REGISTER(name) alignas(uint64_t) _Atomic uint32_t name

/* A send queue's and a receive queue's agree as far as we use them. */
struct usnic_ring_registers {
	alignas(USNIC_REGISTER_STRIDE) _Atomic uint64_t base;
	REGISTER(size);
	REGISTER(posted_index); /* a sender puts a hint for prefetching above it */
	REGISTER(cq_index);
	REGISTER(enable);
	REGISTER(running);
	REGISTER(fetch_index);
};

struct usnic_cq_registers {
	alignas(USNIC_REGISTER_STRIDE) _Atomic uint64_t base;
	REGISTER(size);
	REGISTER(flow_control);
	REGISTER(color_enable);
	REGISTER(head);
	REGISTER(tail);
	REGISTER(tail_color);
};

#undef REGISTER

struct usnic_block {
	uint8_t type, bar;
	uint32_t offset, count;
};

/* A virtual function's registers open with a directory of their blocks. */
struct usnic_bar {
	uint32_t magic, version;
	struct usnic_block blocks[4];
	struct usnic_ring_registers send[USNIC_QPS_PER_FUNCTION], recv[USNIC_QPS_PER_FUNCTION];
	struct usnic_cq_registers cq[USNIC_CQS_PER_FUNCTION];
};

#define USNIC_RECV_CONTINUES 0x4000 /* in `length`: it is not a packet's first buffer */
#define USNIC_SEND_ENDS_PACKET 0x1000
#define USNIC_SEND_SIGNALLED 0x2000

/* A receive descriptor ends after `length`. */
struct usnic_descriptor {
	uint64_t address;
	uint16_t length;
	uint16_t segment_size;
	uint16_t flags;
	uint16_t vlan;
};

#define USNIC_WHOLE_PACKET 0xc000    /* in `index`: both its start and its end */
#define USNIC_BYTES_TRUNCATED 0x4000 /* in `bytes` */
#define USNIC_COLOR_SHIFT 7

enum usnic_completion_type {
	USNIC_COMPLETED_SEND = 0,
	USNIC_COMPLETED_RECV = 7,
};

struct usnic_completion {
	uint16_t index; /* of the last descriptor that it returns */
	uint16_t queue;
	uint32_t hash;
	uint16_t bytes;
	uint16_t vlan;
	uint16_t checksum;
	uint8_t checks;
	uint8_t type_and_color;
};

static_assert(sizeof(struct usnic_descriptor) == USNIC_DESCRIPTOR_BYTES, "the adapter's layout");
static_assert(sizeof(struct usnic_completion) == USNIC_DESCRIPTOR_BYTES, "the adapter's layout");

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
