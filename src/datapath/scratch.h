/* datapath/scratch.h: the large variables of a work request. They lie in the worker's slot, because
 * a program may post from a very small stack. */
#pragma once

#include "datapath/request.h"

#include <assert.h>

#define BATCH_PIECES (JOURNAL_CALL_PIECES - 1) /* one is for the guard page */

/* Pieces to be copied in order, between our memory and that of one other process. */
struct remote_batch {
	uint32_t process;
	uint32_t count;
	bool writing;
	bool on_demand; /* some of the other's pages are not pinned */
	struct iovec local[BATCH_PIECES];
	uint64_t remote[BATCH_PIECES];
};

struct scratch {
	struct send_request request;
	struct spans data;   /* the requester's */
	struct spans target; /* the responder's */
	struct remote_batch batch;
	union {
		struct recv_request receive;		  /* while it is being claimed */
		struct iovec remote[JOURNAL_CALL_PIECES]; /* for one system call */
	};
};

static_assert(sizeof(struct scratch) <= JOURNAL_SCRATCH_BYTES, "it lies in the slot");

static inline struct scratch *journal_scratch(struct journal *journal)
{
	return (struct scratch *)journal->scratch;
}
