/* core/translation.h: keeps the translations of a region's umem. */
#pragma once

#include "core/device.h"
#include "datapath/page_file.h"
#include "datapath/page_move.h"
#include "datapath/umem.h"

/* For the whole pages from `start` to `end`, in place. False if the table has no room. */
bool translations_create(struct device *device, struct umem *umem, uint64_t start, uint64_t end,
			 const struct shared_runs *shared);
void translations_free(struct device *device, const struct umem *umem);

/* Nobody may be using the umem during these two. */

/* Makes a translation begin at `address`, if one holds it. False if the table has no room. */
bool translations_cut(struct device *device, struct umem *umem, uint64_t address);
/* Changes those that lie within the move. */
void translations_move(struct device *device, const struct umem *umem,
		       const struct page_move *move);
