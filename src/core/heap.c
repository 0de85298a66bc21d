#include "core/heap.h"

#include "datapath/tap.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FIRST_PRIVATE_LEAVES 15
#define SMALL_PAGES_BYTES ((uint64_t)8 << 20)
/* A few small free rings of each size keep their pages, which cost more to get than to clear. */
#define RESIDENT_RINGS 4
#define RESIDENT_RING_BYTES (64U << 10)

struct ring_bin {
	uint32_t bytes;
	uint32_t count, capacity;
	uint64_t *offsets;
};

int heap_create_file(void)
{
	const int fd = memfd_create("verbfab", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -errno;
	/* Programs hold this file as their device, and must not be able to cut it short. */
	if (ftruncate(fd, (off_t)ARENA_BYTES) ||
	    fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)) {
		const int status = -errno;

		close(fd);
		return status;
	}
	return fd;
}

void heap_init(struct heap *heap, struct arena *arena, size_t root_bytes)
{
	assert(root_bytes <= ARENA_GROWTH);
	*heap = (struct heap){ .arena = arena,
			       .contexts_end = root_bytes,
			       .rings_start = ARENA_BYTES };
}

void heap_destroy(struct heap *heap)
{
	for (uint32_t i = 0; i < heap->bin_count; i++)
		free(heap->bins[i].offsets);
	free(heap->bins);
}

void heap_make_private(struct heap *heap)
{
	const uint64_t start = align_up(heap->contexts_end, (uint64_t)getpagesize());
	const uint64_t huge_start = start + SMALL_PAGES_BYTES;
	struct arena *arena = heap->arena;

	heap->is_private = true;
	arena_at(arena, (shm_ref)start);
	/* A kernel that counts all of this against its limit refuses, and the file serves on. */
	void *rest = mmap(NULL, ARENA_CONTEXT_BYTES - start, PROT_READ | PROT_WRITE,
			  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	if (rest == MAP_FAILED)
		return;
	if (mremap(rest, ARENA_CONTEXT_BYTES - start, ARENA_CONTEXT_BYTES - start,
		   MREMAP_MAYMOVE | MREMAP_FIXED, arena->contexts + start) == MAP_FAILED) {
		munmap(rest, ARENA_CONTEXT_BYTES - start);
		return;
	}
	arena->mapped_bytes = ARENA_CONTEXT_BYTES;
	madvise(arena->contexts + huge_start, ARENA_CONTEXT_BYTES - huge_start, MADV_HUGEPAGE);
}

shm_ref heap_alloc(struct heap *heap, size_t bytes)
{
	uint64_t start = align_up(heap->contexts_end, CACHE_LINE);

	assert(bytes <= ARENA_GROWTH);
	if (start % ARENA_GROWTH + bytes > ARENA_GROWTH)
		start = align_up(start, ARENA_GROWTH);
	if (start + bytes > ARENA_CONTEXT_BYTES)
		return 0;
	heap->contexts_end = start + bytes;
	return (shm_ref)start;
}

static size_t directory_bytes(uint32_t capacity, uint32_t leaf_order)
{
	return ((capacity >> leaf_order) + 1) * sizeof(shm_ref);
}

bool heap_make_table(struct heap *heap, struct table *table, uint32_t capacity, size_t entry_bytes,
		     uint32_t leaf_order)
{
	if (heap->is_private)
		capacity = (uint32_t)FIRST_PRIVATE_LEAVES << leaf_order;
	*table = (struct table){
		.directory = heap_alloc(heap, directory_bytes(capacity, leaf_order)),
		.capacity = capacity,
		.entry_bytes = (uint32_t)entry_bytes,
		.leaf_order = leaf_order,
	};
	return table->directory != 0;
}

static bool grow_table(struct heap *heap, struct table *table, uint32_t capacity)
{
	const shm_ref directory = heap_alloc(heap, directory_bytes(capacity, table->leaf_order));

	assert(heap->is_private);
	if (!directory)
		return false;
	memcpy(arena_at(heap->arena, directory), arena_at(heap->arena, table->directory),
	       directory_bytes(table->capacity, table->leaf_order));
	table->directory = directory;
	table->capacity = capacity;
	return true;
}

void *heap_fill_table(struct heap *heap, struct table *table, uint32_t index)
{
	if (index >= table->capacity && !grow_table(heap, table, 2 * index))
		return NULL;

	_Atomic shm_ref *directory = arena_at(heap->arena, table->directory);
	_Atomic shm_ref *leaf = &directory[index >> table->leaf_order];

	if (!atomic_load(leaf))
		atomic_store(leaf,
			     heap_alloc(heap, (size_t)table->entry_bytes << table->leaf_order));
	return table_find(heap->arena, table, index);
}

static struct ring_bin *find_bin(struct heap *heap, uint32_t bytes)
{
	for (uint32_t i = 0; i < heap->bin_count; i++)
		if (heap->bins[i].bytes == bytes)
			return &heap->bins[i];

	struct ring_bin *bins = reallocarray(heap->bins, heap->bin_count + 1, sizeof(*bins));

	if (!bins)
		return NULL;
	heap->bins = bins;
	bins[heap->bin_count] = (struct ring_bin){ .bytes = bytes };
	return &bins[heap->bin_count++];
}

/* Offsets run downwards, as the addresses that mmap picks do. The kernel then merges a program's
 * mappings, which would otherwise reach vm.max_map_count at half of our queue pairs. */
void *heap_alloc_ring(struct heap *heap, uint32_t bytes, uint64_t *offset)
{
	struct ring_bin *bin = find_bin(heap, bytes);
	uint64_t end = heap->rings_start;

	assert(bytes <= ARENA_MAPPING_BYTES);
	if (bin && bin->count) {
		*offset = bin->offsets[--bin->count];
		return arena_ring(heap->arena, *offset);
	}
	if ((end - 1) % ARENA_MAPPING_BYTES + 1 < bytes)
		end = align_down(end, ARENA_MAPPING_BYTES);
	if (end - bytes < TAPS_END)
		return NULL;

	void *ring = arena_ring(heap->arena, end - bytes);

	if (ring)
		*offset = heap->rings_start = end - bytes;
	return ring;
}

static bool clear_ring(struct heap *heap, const struct ring_bin *bin, uint32_t bytes,
		       uint64_t offset)
{
	if (bin && bin->count < RESIDENT_RINGS && bytes <= RESIDENT_RING_BYTES) {
		memset(arena_ring(heap->arena, offset), 0, bytes);
		return true;
	}
	return !fallocate(heap->arena->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
			  (off_t)offset, bytes);
}

/* A ring that cannot be cleared or remembered is just never used again. */
void heap_free_ring(struct heap *heap, uint32_t bytes, uint64_t offset)
{
	struct ring_bin *bin = find_bin(heap, bytes);

	if (!clear_ring(heap, bin, bytes, offset) || !bin)
		return;
	if (bin->count == bin->capacity) {
		uint64_t *offsets =
			reallocarray(bin->offsets, 2 * bin->capacity + 16, sizeof(*offsets));

		if (!offsets)
			return;
		bin->offsets = offsets;
		bin->capacity = 2 * bin->capacity + 16;
	}
	bin->offsets[bin->count++] = offset;
}
