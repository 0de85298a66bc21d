/* mgmt/sm/policy/written.h: remembers a digest of each block that a switch has taken, so that a
 * stage can make all of its blocks again and send only those that differ. */
#pragma once

#include "mgmt/sm/sm.h"

struct written_blocks {
	struct switch_digests *switches; /* by node */
	uint32_t node_count;
	uint64_t generation; /* of the model, when all blocks were last in place */
};

void written_release(struct written_blocks *written);

/* Whether there are routes, and the blocks that follow from them may be out of date. */
bool written_may_differ(const struct written_blocks *written, const struct sm *sm);
/* In these two, the request's `context` numbers the block within its switch. */
bool written_must_send(struct written_blocks *written, const struct sm *sm,
		       const struct sm_request *request);
void written_confirm(struct written_blocks *written, const struct sm_request *request);
/* At the stage's end. */
void written_settle(struct written_blocks *written, const struct sm *sm);

/* Moves the cursor to the first routed switch within reach, at or after its node. */
bool seek_routed_switch(const struct sm *sm, struct sm_cursor *cursor);
