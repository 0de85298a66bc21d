#include "routing/repair/journal.h"

#include <errno.h>
#include <stdlib.h>

#define FIRST_CAPACITY 1024

int journal_write(struct journal *journal, struct routes *routes, uint32_t cell, uint8_t port)
{
	if (routes->ports[cell] == port)
		return 0;
	if (journal->count == journal->capacity) {
		const size_t capacity = MAX(2 * journal->capacity, FIRST_CAPACITY);
		struct journal_entry *entries =
			reallocarray(journal->entries, capacity, sizeof(*entries));

		if (!entries)
			return -ENOMEM;
		journal->entries = entries;
		journal->capacity = capacity;
	}
	journal->entries[journal->count++] = (struct journal_entry){ cell, routes->ports[cell] };
	routes->ports[cell] = port;
	return 0;
}

void journal_destroy(struct journal *journal)
{
	free(journal->entries);
	*journal = (struct journal){ 0 };
}
