/* providers/usnic/dma.h: reaches a program's memory as an IOMMU lets an adapter do: by address and
 * with no key, in any page that a region of the protection domain touches. */
#pragma once

#include "core/resource.h"

#define DMA_RECENT_REGIONS 8

struct dma {
	const struct resource *pd;
	uint32_t recent[DMA_RECENT_REGIONS]; /* handles, which may be stale */
	uint32_t next_recent;
};

/* Memory that is not registered, or not for writing, is a fault of the source or target. */
enum copy_result dma_read(struct dma *dma, uint64_t address, void *data, uint32_t length);
enum copy_result dma_write(struct dma *dma, uint64_t address, const void *data, uint32_t length);
