#include "datapath/arena.h"

#include "base/error.h"
#include "base/sys.h"

#include <errno.h>
#include <stdlib.h>

static void *map_shared(void *at, int fd, uint64_t offset, uint64_t bytes)
{
	void *memory = sys_mmap(at, bytes, PROT_READ | PROT_WRITE,
				MAP_SHARED | MAP_NORESERVE | (at ? MAP_FIXED : 0), fd, offset);

	if (memory == MAP_FAILED)
		return NULL;
	/* A core dump would fill in every hole. */
	sys_madvise(memory, bytes, MADV_DONTDUMP);
	return memory;
}

static void do_nothing(void)
{
}

int arena_open(struct arena *arena, int fd)
{
	arena->fd = fd;
	arena->hold_fd = arena->release_fd = do_nothing;
	arena->mapped_bytes = 0;
	arena->contexts = sys_mmap(NULL, ARENA_CONTEXT_BYTES, PROT_NONE,
				   MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (arena->contexts == MAP_FAILED)
		return -errno;
	arena->mappings = calloc(ARENA_MAPPINGS, sizeof(*arena->mappings));
	if (!arena->mappings) {
		sys_munmap(arena->contexts, ARENA_CONTEXT_BYTES);
		return -ENOMEM;
	}
	return 0;
}

void arena_close(struct arena *arena)
{
	for (uint32_t i = 0; arena->mappings && i < ARENA_MAPPINGS; i++)
		if (arena->mappings[i])
			sys_munmap(arena->mappings[i], ARENA_MAPPING_BYTES);
	free(arena->mappings);
	sys_munmap(arena->contexts, ARENA_CONTEXT_BYTES);
}

/* Threads may race here: mapping the same pages twice in one place is harmless. */
void arena_grow(struct arena *arena, shm_ref ref)
{
	const uint64_t end = align_up((uint64_t)ref + 1, ARENA_GROWTH);
	uint64_t start = atomic_load(&arena->mapped_bytes);

	arena->hold_fd();
	if (start < end && !map_shared(arena->contexts + start, arena->fd, start, end - start)) {
		log_warning("cannot map the fabric's memory: %m; raise vm.max_map_count");
		abort();
	}
	arena->release_fd();
	while (start < end && !atomic_compare_exchange_weak(&arena->mapped_bytes, &start, end))
		continue;
}

uint8_t *arena_add_mapping(struct arena *arena, uint64_t index)
{
	arena->hold_fd();

	uint8_t *mapping = arena_map_once(&arena->mappings[index], arena->fd,
					  index * ARENA_MAPPING_BYTES, ARENA_MAPPING_BYTES);

	arena->release_fd();
	return mapping;
}

void *arena_map(struct arena *arena, void *at, size_t bytes, int protection, int flags,
		uint64_t offset)
{
	arena->hold_fd();

	void *memory = sys_mmap(at, bytes, protection, flags, arena->fd, offset);

	arena->release_fd();
	return memory;
}

uint8_t *arena_map_once(_Atomic(uint8_t *) *slot, int fd, uint64_t offset, uint64_t bytes)
{
	uint8_t *mapping = map_shared(NULL, fd, offset, bytes);
	uint8_t *first = NULL;

	if (!mapping || atomic_compare_exchange_strong(slot, &first, mapping))
		return mapping;
	sys_munmap(mapping, bytes);
	return first;
}
