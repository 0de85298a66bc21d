/* datapath/memory.h: moves bytes between the memories of any processes on the fabric. */
#pragma once

#include "datapath/executor.h"
#include "datapath/umem.h"

#define SPANS_MAX (HCA_MAX_SGE + 1) /* a scatter list, and a GRH */

/* Bytes in one process. With `process` 0 they are our own and known to be mapped. */
struct span {
	const struct umem *umem; /* NULL for bytes that are reached by their address */
	uint64_t address;
	uint32_t length;
	uint32_t process;
};

struct spans {
	uint32_t count;
	struct span at[SPANS_MAX];
};

enum copy_order {
	COPY_ANY_ORDER,
	COPY_TAIL_LAST, /* programs poll a message's last bytes, so write those last, and once */
};

enum copy_result {
	COPY_DONE,
	COPY_BUSY, /* nothing is wrong; try again, or let the service */
	COPY_GONE, /* one of the processes has died */
	COPY_SOURCE_FAULT,
	COPY_TARGET_FAULT,
};

static inline struct span span_of_own(const void *data, uint32_t length)
{
	return (struct span){ .address = (uintptr_t)data, .length = length };
}

/* Such a span's address is an iova of an indirect key, and its process that which made the key. */
static inline bool span_is_indirect(const struct span *span)
{
	return span->umem &&
	       atomic_load_explicit(&span->umem->state, memory_order_relaxed) == UMEM_INDIRECT;
}

static inline void spans_add_own(struct spans *spans, const void *data, uint32_t length)
{
	spans->at[spans->count++] = span_of_own(data, length);
}

/* The same, but bytes that follow the last span's make that one longer. */
static inline void spans_append_own(struct spans *spans, const void *data, uint32_t length)
{
	struct span *last = spans->count ? &spans->at[spans->count - 1] : NULL;

	if (last && !last->process && last->address + last->length == (uintptr_t)data)
		last->length += length;
	else
		spans_add_own(spans, data, length);
}

/* Both lists hold at least `length` bytes. */
enum copy_result memory_copy(struct executor *executor, const struct span *to,
			     const struct span *from, uint32_t length, enum copy_order order);

/* Part of a message, on its way from packets to memory whose keys are held. */
struct arrived_data {
	const struct spans *target;
	const struct span *data;
	uint32_t offset, length; /* in the message */
	uint32_t mtu;
	bool last;
};

/* It takes the place of memory_copy on the packet path, and may place the bytes later. */
struct placer {
	enum copy_result (*place)(struct placer *placer, const struct arrived_data *arrival);
};

/* Copies the bytes that complete a write or an atomic, which must not arrive twice. If the
 * poster is relieved meanwhile, the service finds out whether they have. `length` is not 0. */
enum copy_result memory_land(struct executor *executor, const struct span *to,
			     const struct span *from, uint32_t length, enum landing kind);

/* Where a write's two ends lie in this process's mappings. Either may be NULL. */
struct mapped_ends {
	uint8_t *to;
	const uint8_t *from;
};

/* The same as memory_land, for a poster's write whose two ends are mapped. */
enum copy_result memory_land_mapped(struct executor *executor, struct mapped_ends ends,
				    uint32_t length);

/* Adds a write to the scratch's batch, where it waits for memory_list_copy. False unless one call
 * can make it together with those before it. Each span has `length` bytes, or is indirect. */
bool memory_list_add(struct executor *executor, const struct span *to, const struct span *from,
		     uint32_t length);
/* Makes that call, and returns how many bytes it has copied. */
uint64_t memory_list_copy(struct executor *executor);
