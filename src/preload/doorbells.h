/* preload/doorbells.h: a set of watched words, and which of them have changed. It has no lock. */
#pragma once

#include "preload/poller.h"

struct doorbells {
	struct doorbell_block **blocks;
	uint32_t count;
};

/* Returns 0 or -ENOMEM. */
int doorbells_add(struct doorbells *set, const uint32_t *word, const struct doorbell *doorbell);
/* With no `handle`, all of the file's. */
void doorbells_remove(struct doorbells *set, const struct file *file, const uint32_t *handle);
void doorbells_clear(struct doorbells *set);
/* False if none had changed. */
bool doorbells_ring_changed(struct doorbells *set);
