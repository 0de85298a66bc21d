/* routing/repair/journal.h: changes table entries so that the changes can be taken back. */
#pragma once

#include "routing/routes.h"

struct journal_entry {
	uint32_t cell; /* an index into the tables' `ports` */
	uint8_t port;  /* what it held */
};

struct journal {
	struct journal_entry *entries;
	size_t count, capacity;
};

/* Returns 0 or -ENOMEM. */
int journal_write(struct journal *journal, struct routes *routes, uint32_t cell, uint8_t port);

void journal_destroy(struct journal *journal);
