/* datapath/srq.h: a receive queue, whether it is shared or belongs to one queue pair. */
#pragma once

#include "datapath/queue.h"

struct srq {
	alignas(CACHE_LINE) struct guarded_queue guarded;
	_Atomic uint32_t limit; /* 0 while not armed */
	uint32_t pd;
	_Atomic uint32_t xrc_domain; /* 0 unless XRC targets may deliver to it */
	shm_ref cq;		     /* for what they deliver */
	struct service_flags service_flags;
	uint64_t user_handle;
};

enum claim_result {
	CLAIM_DONE,
	CLAIM_EMPTY,
	CLAIM_BUSY
};

/* Moves the oldest request out of the queue, and `stage` from PHASE_IDLE to PHASE_CLAIMED. */
enum claim_result srq_claim(struct executor *executor, struct srq *srq, struct stage *stage,
			    struct recv_request *request);
/* The part of that which follows its record. It can be repeated. */
void srq_finish_claim(struct executor *executor, struct queue *queue, void *ring,
		      struct stage *stage, uint32_t cursor);
