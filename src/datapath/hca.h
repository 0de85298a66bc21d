/* datapath/hca.h: one adapter as every process sees it: its ports and its tables of contexts. */
#pragma once

#include "datapath/arena.h"
#include "datapath/port.h"

#include <endian.h>

#define HCA_LABEL_BYTES 144
#define HCA_QP_SLOTS (HCA_RESERVED_QPNS + HCA_MAX_QP)

/* In the order in which a context's leftovers can be destroyed. */
enum resource_kind {
	RESOURCE_AH,
	RESOURCE_QP,
	RESOURCE_MW,
	RESOURCE_MR,
	RESOURCE_SRQ,
	RESOURCE_CQ,
	RESOURCE_PD,
	RESOURCE_KINDS,
};

/* Each enum resource_kind is also the limit on how many there are of that kind. */
enum {
	LIMIT_QP_WR = RESOURCE_KINDS,
	LIMIT_SGE,
	LIMIT_INLINE,
	LIMIT_CQE,
	LIMIT_SRQ_WR,
	LIMIT_SRQ_SGE,
	LIMIT_RESPONDER_DEPTH,
	LIMIT_REQUESTER_DEPTH,
	LIMIT_GROUPS,
	LIMIT_GROUP_MEMBERS,
	LIMIT_REGION_BYTES,
	LIMIT_LOCKED_BYTES, /* of each process */
	LIMITS
};

struct hca {
	uint16_t index; /* in the fabric */
	uint8_t port_count;
	uint32_t adapter;		/* its index in `view->adapters` */
	_Atomic uint64_t memory_offset; /* of its device memory among the rings; 0 until needed */
	struct table qps, cqs, srqs, ahs;
	struct table check_states; /* beside each queue pair; see check/check.h */
	struct table keys;	   /* the protection table: regions and memory windows */
	struct table translations; /* where regions' pages are */
	struct table responder;	   /* saved reads and atomics */
	/* Words with a bit for each queue pair that may have counted what its port has not. */
	struct table active_qps;
	_Atomic shm_ref vector_buckets; /* see datapath/path.h; 0 until it has learnt a vector */
	_Atomic shm_ref udp_ports; /* of an adapter for plain frames, once it has a queue pair */
	_Atomic uint64_t next_hold_ns;	 /* when --check next holds one of its send queues */
	_Atomic uint64_t clock_register; /* see hca_show_time */
	char label[HCA_LABEL_BYTES];	 /* its node and its name, for explanations */
	struct port ports[];
};

/* Ports count from 1. NULL if there is no such port. */
static inline struct port *hca_port(struct hca *hca, uint32_t number)
{
	return number - 1 < hca->port_count ? &hca->ports[number - 1] : NULL;
}

/* Programs may map the adapter's clock, which is big-endian and never goes back. */
static inline void hca_show_time(struct hca *hca, uint64_t now_ns)
{
	uint64_t shown = atomic_load(&hca->clock_register);

	while (be64toh(shown) < now_ns &&
	       !atomic_compare_exchange_weak(&hca->clock_register, &shown, htobe64(now_ns)))
		continue;
}
