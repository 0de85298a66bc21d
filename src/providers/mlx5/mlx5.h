/* providers/mlx5/mlx5.h: what the parts of a ConnectX-6 share. Its rings and records are
 * big-endian, and lie as infiniband/mlx5dv.h describes them. */
#pragma once

#include "datapath/queue.h"

#include <infiniband/mlx5dv.h>

enum {
	MLX5_BLOCK_ORDER = 6,	    /* of a send queue's basic block */
	MLX5_SEGMENT_BYTES = 16,    /* a WQE's size is counted in these */
	MLX5_MAX_SEGMENTS = 64,	    /* of one send WQE */
	MLX5_MAX_SEND_BYTES = 1024, /* of the WQEs that the provider may build */
	MLX5_MAX_RECV_BYTES = 512,
	MLX5_MAX_RING = 32768,	    /* blocks or receives, so that 16 bits can count them */
	MLX5_COUNTER_MASK = 0xffff, /* of the record of a send or receive queue */
	MLX5_CQ_INDEX_MASK = 0xffffff,
	MLX5_NUMBER_MASK = 0xffffff, /* of a QPN, an SRQ's number or a user index */
};

/* A device file's offsets are pages, with a command above an index. */
#define MLX5_MAP_INDEX_BITS 8
#define MLX5_MAP_FIRST_UAR 9 /* the first command that is free for the driver to offer */

/* What a ring's `place.layout` says of its entries. */
enum mlx5_layout {
	MLX5_LAYOUT_XRC = 1 << 0,	/* a send names an SRQ */
	MLX5_LAYOUT_LINKED = 1 << 1,	/* an SRQ: each receive names the next */
	MLX5_LAYOUT_SIGNED = 1 << 2,	/* a receive opens with a signature */
	MLX5_LAYOUT_LIDS = 1 << 3,	/* an address vector is InfiniBand's */
	MLX5_LAYOUT_COLLAPSED = 1 << 4, /* a CQ: each completion replaces the first entry */
	MLX5_LAYOUT_DC = 1 << 5,	/* an address vector names a DC target */
};

/* How many segments of a receive come before its scatter entries. */
static inline uint32_t mlx5_opening_segments(const struct ring_place *place)
{
	return (place->layout & (MLX5_LAYOUT_LINKED | MLX5_LAYOUT_SIGNED)) != 0;
}

/* The card never learns a wr_id. In its place a request carries what its CQE must repeat. */
static inline uint64_t mlx5_request_id(uint32_t counter, uint8_t opcode, uint32_t user_index)
{
	return (counter & MLX5_COUNTER_MASK) | (uint64_t)opcode << 16 | (uint64_t)user_index << 32;
}

static inline uint16_t mlx5_id_counter(uint64_t id)
{
	return (uint16_t)id;
}

static inline uint8_t mlx5_id_opcode(uint64_t id)
{
	return (uint8_t)(id >> 16);
}

static inline uint32_t mlx5_id_user_index(uint64_t id)
{
	return (uint32_t)(id >> 32);
}

static inline uint64_t mlx5_entry_address(const struct queue *queue, uint32_t index)
{
	return queue->place.entries +
	       ((uint64_t)(index & (queue->capacity - 1)) << queue->slot_order);
}

/* wqe.c reads work requests. */
void mlx5_read_send(const struct queue *queue, void *ring, uint32_t index, bool datagram,
		    struct send_request *request);
bool mlx5_is_signalled(const struct queue *queue, void *ring, uint32_t index);
bool mlx5_read_recv(const struct queue *queue, void *ring, uint32_t index,
		    struct recv_request *request);

/* syndromes.c names errors as the card does. */
uint8_t mlx5_syndrome(enum ibv_wc_status status);
uint32_t mlx5_vendor_error(const struct failure *failure);

/* cqe.c writes completions, and reads a CQ's arming. */
bool mlx5_write_completion(struct executor *executor, const struct queue *queue, void *ring,
			   uint32_t index, const struct ibv_wc *wc, uint64_t time_ns);
bool mlx5_end_ring(const struct queue *queue, void *ring, uint32_t index);
void mlx5_disarm_new_cq(const struct queue *queue, void *ring);
struct arming mlx5_parse_arming(uint32_t record, uint32_t events);
