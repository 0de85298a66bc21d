#include "check/forks.h"

#include "datapath/explain.h"
#include "datapath/key.h"

#include <unistd.h>

static const struct key_entry *region_at(struct view *view, struct hca *hca, uint32_t parent,
					 uint64_t address)
{
	const uint64_t page_bytes = (uint64_t)getpagesize(), page = align_down(address, page_bytes);

	for (uint32_t index = KEY_FIRST_REGION; index < KEY_FIRST_MW; index++) {
		const struct key_entry *entry = key_find(view, hca, index << KEY_TAG_BITS);

		if (entry && entry->kind == KEY_REGION && entry->range.umem.process == parent &&
		    !entry->range.umem.on_demand && entry->range.address < page + page_bytes &&
		    page < entry->range.address + entry->range.length)
			return entry;
	}
	return NULL;
}

void diagnose_missing_page(struct view *view, uint32_t parent, stack_id forked_at, uint64_t address,
			   const char *what)
{
	for (size_t device = 0; device < ARRAY_SIZE(view->root->devices); device++) {
		struct hca *hca =
			view->root->devices[device] ? view_hca(view, (uint16_t)device) : NULL;
		const struct key_entry *entry = hca ? region_at(view, hca, parent, address) : NULL;

		if (!entry)
			continue;

		const struct stacks stacks = {
			.of = { [STACK_REGISTERED] = entry->registered, [STACK_FORKED] = forked_at }
		};

		explain_with_stacks(
			view, FINDING_FORK_LOSES_PAGES, &stacks,
			(struct explain_subject){ .hca = hca, .pid = entry->pid },
			"a forked child crashes on %s at %#jx, %s the %ju registered bytes at "
			"%#jx: after ibv_fork_init or RDMAV_FORK_SAFE, a child lacks every page "
			"that a region touches; register whole pages that the child does not use, "
			"or start it with posix_spawn",
			what, (uintmax_t)address,
			address - entry->range.address < entry->range.length ? "among"
									     : "in a page with",
			(uintmax_t)entry->range.length, (uintmax_t)entry->range.address);
		return;
	}
}
