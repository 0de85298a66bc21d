/* service/programs/letterboxes.h: lends letterboxes to connections, and keeps the loop awake for a
 * caller's next command. Commands come in bursts, and closer than the service could sleep. */
#pragma once

#include "base/list.h"
#include "base/loop.h"
#include "proto/service/letterbox.h"
#include "proto/service/protocol.h"

struct letterboxes {
	struct loop *loop;
	struct letterbox *all;
	bool is_lent[LETTERBOXES];
	uint32_t lent_count;
	uint16_t last_ticket;
	struct list expected; /* the loans whose request slots are open */
};

/* Embed it in a connection. */
struct letterbox_loan {
	struct letterbox *letterbox; /* NULL until the first reply, or while none is free */
	uint16_t ticket;
	struct list link;
	uint64_t expected_until_ns;
	struct spin_record spins;
	struct timer pickup;
};

void letterboxes_init(struct letterboxes *letterboxes, struct loop *loop, struct letterbox *all);
/* Call it before each wait of the loop. */
void letterboxes_look(struct letterboxes *letterboxes);

/* `pickup` gets a request that lies in the letterbox. It follows a look at the descriptors, so that
 * the request overtakes nothing that its caller has sent or closed before. */
void letterbox_loan_init(struct letterbox_loan *loan, void (*pickup)(struct timer *timer));
void letterbox_loan_end(struct letterboxes *letterboxes, struct letterbox_loan *loan);
/* Precedes each reply, and fills in its `letterbox` and `served_on`. */
void letterbox_loan_renew(struct letterboxes *letterboxes, struct letterbox_loan *loan,
			  const struct request *request, struct reply *reply);
