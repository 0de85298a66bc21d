/* routing/check/credits.h: records which link waits for which, and finds a cycle among them. */
#pragma once

#include "routing/check.h"
#include "routing/check/links.h"

/* For each link, a bit for each port from 1 up of the switch that it leads to. */
struct waits {
	const struct links *links;
	uint32_t words_per_link;
	uint64_t *words;
};

/* Returns 0 or -ENOMEM. */
int waits_init(struct waits *waits, const struct links *links);
void waits_destroy(struct waits *waits);

static inline void waits_add(struct waits *waits, uint32_t link, uint8_t next_port)
{
	const uint32_t bit = next_port - 1U;

	waits->words[(size_t)link * waits->words_per_link + bit / 64] |= UINT64_C(1) << bit % 64;
}

void waits_merge(struct waits *waits, const struct waits *more);

/* Returns 0, whether there is a loop or not, or -ENOMEM. */
int waits_find_loop(const struct waits *waits, struct credit_loop *loop);
