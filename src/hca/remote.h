/* hca/remote.h: copies between our memory and one other process's, in few system calls. */
#pragma once

#include "hca/memory.h"

#define REMOTE_BATCH_MAX 66 /* a burst of packets, and its tail */

/* Pieces are copied in order. */
struct remote_batch {
	struct lease *lease;
	bool writing;
	uint32_t count;
	struct remote_piece {
		void *local;
		uint64_t remote;
		uint32_t length;
		bool on_demand;
	} pieces[REMOTE_BATCH_MAX];
};

/* Copies the pieces and empties the batch. Memory that is not mapped gives a fault, on either
 * side, and never a signal. */
enum copy_result remote_flush(struct view *view, struct remote_batch *batch);
