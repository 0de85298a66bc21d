/* preload/verbs/poller.h: the thread that notices doorbells which are only a store to memory.
 * It runs while any word is watched. A forked child starts with none. */
#pragma once

#include "preload/fd/descriptors.h"

struct doorbell {
	const struct file *file;
	uint32_t handle; /* names it, with `file` */
	/* Called after the word has changed, by any thread, but by one at a time. It must not call
	 * the functions below. */
	void (*ring)(const struct doorbell *doorbell);
	void *object;
};

/* The word's page must stay mapped until it is forgotten. Returns 0 or -errno. */
int poller_watch(const uint32_t *word, const struct doorbell *doorbell);
void poller_forget(const struct file *file, uint32_t handle);
/* Rings the file's doorbells one last time. */
void poller_forget_file(const struct file *file);

/* Rings what has changed, in the calling thread, so that what follows cannot overtake it. */
void poller_catch_up(void);
/* Ends the back-off, because the program is likely to post soon. */
void poller_expect_work(void);

/* A set of watched words, and which of them have changed. It has no lock. */

struct doorbells {
	struct doorbell_block **blocks;
	uint32_t count;
};

/* Returns 0 or -ENOMEM. */
int doorbells_add(struct doorbells *set, const uint32_t *word, const struct doorbell *doorbell);
/* With no `handle`, all of the file's. */
void doorbells_remove(struct doorbells *set, const struct file *file, const uint32_t *handle);
/* False if none had changed. */
bool doorbells_ring_changed(struct doorbells *set);
