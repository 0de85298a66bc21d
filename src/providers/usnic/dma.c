#include "providers/usnic/dma.h"

#include "core/region.h"
#include "datapath/key.h"

#include <unistd.h>

/* How many bytes from `address` on lie in the region's pages. `region` may be NULL. */
static uint64_t reach(const struct dma *dma, const struct key_record *region, uint64_t address,
		      uint32_t access)
{
	if (!region || region->resource.pd != dma->pd || !region->entry->valid_key ||
	    access & ~region->entry->access || !region->entry->range.length)
		return 0;

	const struct key_range *range = &region->entry->range;
	const uint64_t page = (uint64_t)getpagesize();
	const uint64_t end = align_up(range->address + range->length, page);

	return address >= align_down(range->address, page) && address < end ? end - address : 0;
}

static const struct key_record *find_region(struct dma *dma, uint64_t address, uint32_t access)
{
	struct ucontext *context = dma->pd->context;

	for (size_t i = 0; i < ARRAY_SIZE(dma->recent); i++) {
		const struct key_record *region =
			resource_find(context, RESOURCE_MR, dma->recent[i]);

		if (reach(dma, region, address, access))
			return region;
	}
	list_for_each(region, &context->resources[RESOURCE_MR], struct key_record, resource.link) {
		if (reach(dma, region, address, access)) {
			dma->recent[dma->next_recent++ % DMA_RECENT_REGIONS] =
				region->resource.number;
			return region;
		}
	}
	return NULL;
}

/* Only the service deregisters, so no key needs holding. */
static enum copy_result transfer(struct dma *dma, uint64_t address, const uint8_t *data,
				 uint32_t length, uint32_t access)
{
	struct executor *executor = &resource_view(dma->pd)->executor;
	enum copy_result result = COPY_DONE;
	struct spans theirs;

	while (length && result == COPY_DONE) {
		const struct key_record *region = find_region(dma, address, access);

		if (!region)
			return access ? COPY_TARGET_FAULT : COPY_SOURCE_FAULT;

		const struct key_range *range = &region->entry->range;
		const uint32_t part = (uint32_t)MIN(length, reach(dma, region, address, access));
		const struct span ours = span_of_own(data, part);

		theirs.count = 0;
		key_translate(region->entry, range->iova + (address - range->address), part,
			      &theirs);
		result = access ? memory_copy(executor, theirs.at, &ours, part, COPY_ANY_ORDER)
				: memory_copy(executor, &ours, theirs.at, part, COPY_ANY_ORDER);
		address += part;
		data += part;
		length -= part;
	}
	return result;
}

enum copy_result dma_read(struct dma *dma, uint64_t address, void *data, uint32_t length)
{
	return transfer(dma, address, data, length, 0);
}

enum copy_result dma_write(struct dma *dma, uint64_t address, const void *data, uint32_t length)
{
	return transfer(dma, address, data, length, IBV_ACCESS_LOCAL_WRITE);
}
