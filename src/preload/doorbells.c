#include "preload/doorbells.h"

#include <stdlib.h>
#include <string.h>

/* Providers pack their doorbells into pages, so one comparison serves many queues. */
#define BLOCK_WORDS 64

struct doorbell_block {
	const uint32_t *words;
	uint64_t watched;			/* a bit for each word */
	uint32_t lowest_handle, highest_handle; /* they spare a removal most blocks */
	uint32_t seen[BLOCK_WORDS];
	struct doorbell doorbells[BLOCK_WORDS];
};

static struct doorbell_block *block_for(struct doorbells *set, const uint32_t *words)
{
	for (uint32_t i = set->count; i--;)
		if (set->blocks[i]->words == words)
			return set->blocks[i];

	struct doorbell_block **blocks = reallocarray(set->blocks, set->count + 1, sizeof(void *));
	struct doorbell_block *block = blocks ? calloc(1, sizeof(*block)) : NULL;

	if (blocks)
		set->blocks = blocks;
	if (block) {
		block->words = words;
		block->lowest_handle = UINT32_MAX;
		blocks[set->count++] = block;
	}
	return block;
}

int doorbells_add(struct doorbells *set, const uint32_t *word, const struct doorbell *doorbell)
{
	const size_t index = (uintptr_t)word / sizeof(*word) % BLOCK_WORDS;
	struct doorbell_block *block = block_for(set, word - index);

	if (!block)
		return -ENOMEM;
	block->watched |= UINT64_C(1) << index;
	block->lowest_handle = MIN(block->lowest_handle, doorbell->handle);
	block->highest_handle = MAX(block->highest_handle, doorbell->handle);
	block->seen[index] = *word;
	block->doorbells[index] = *doorbell;
	return 0;
}

void doorbells_remove(struct doorbells *set, const struct file *file, const uint32_t *handle)
{
	for (uint32_t i = set->count; i--;) {
		struct doorbell_block *block = set->blocks[i];

		if (handle && (*handle < block->lowest_handle || *handle > block->highest_handle))
			continue;
		for (uint32_t index = 0; index < BLOCK_WORDS; index++)
			if (block->doorbells[index].file == file &&
			    (!handle || block->doorbells[index].handle == *handle))
				block->watched &= ~(UINT64_C(1) << index);
		if (!block->watched) {
			free(block);
			set->blocks[i] = set->blocks[--set->count];
		}
	}
}

void doorbells_clear(struct doorbells *set)
{
	while (set->count)
		free(set->blocks[--set->count]);
}

static bool ring_block(struct doorbell_block *block)
{
	bool rang = false;

	for (uint32_t index = 0; index < BLOCK_WORDS; index++) {
		const uint32_t value = __atomic_load_n(&block->words[index], __ATOMIC_ACQUIRE);

		if (value == block->seen[index])
			continue;
		block->seen[index] = value;
		if (block->watched >> index & 1) {
			block->doorbells[index].ring(&block->doorbells[index]);
			rang = true;
		}
	}
	return rang;
}

bool doorbells_ring_changed(struct doorbells *set)
{
	bool rang = false;

	for (uint32_t i = 0; i < set->count; i++) {
		struct doorbell_block *block = set->blocks[i];

		if (memcmp(block->words, block->seen, sizeof(block->seen)) != 0)
			rang |= ring_block(block);
	}
	return rang;
}
