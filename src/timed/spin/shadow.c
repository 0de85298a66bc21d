#include "timed/spin/shadow.h"

#include "base/util.h"
#include "timed/witness.h"

#include <sys/syscall.h>
#include <sys/uio.h>

void shadow_reset(struct shadow *shadow)
{
	memset(shadow, 0, offsetof(struct shadow, words));
	shadow->tid = (int32_t)unseen_trap(SYS_gettid, 0, 0, 0, 0, 0, 0);
}

const struct shadow_block *shadow_block(struct shadow *shadow, uint64_t address)
{
	address = align_down(address, SHADOW_BLOCK_BYTES);

	uint64_t place = hash_add(0, address);
	uint16_t *entry;

	while (*(entry = &shadow->block_table[place++ % ARRAY_SIZE(shadow->block_table)]))
		if (shadow->blocks[*entry - 1].address == address)
			return &shadow->blocks[*entry - 1];
	if (shadow->block_count == SHADOW_BLOCKS)
		return NULL;

	struct shadow_block *block = &shadow->blocks[shadow->block_count];
	const struct iovec to = { block->bytes, SHADOW_BLOCK_BYTES };
	const struct iovec from = { (void *)address, SHADOW_BLOCK_BYTES };

	if (unseen_trap(SYS_process_vm_readv, shadow->tid, (long)&to, 1, (long)&from, 1, 0) !=
	    SHADOW_BLOCK_BYTES)
		return NULL;
	block->address = address;
	*entry = (uint16_t)++shadow->block_count;
	return block;
}

static struct shadow_word *word_at(struct shadow *shadow, uint64_t address)
{
	address = align_down(address, sizeof(uint64_t));

	uint64_t place = hash_add(0, address);
	uint16_t *entry;

	while (*(entry = &shadow->word_table[place++ % ARRAY_SIZE(shadow->word_table)]))
		if (shadow->words[*entry - 1].address == address)
			return &shadow->words[*entry - 1];

	const struct shadow_block *block = shadow_block(shadow, address);
	uint64_t bits;

	if (!block || shadow->word_count == SHADOW_WORDS)
		return NULL;
	memcpy(&bits, &block->bytes[address - block->address], sizeof(bits));

	struct shadow_word *word = &shadow->words[shadow->word_count];

	*word = (struct shadow_word){ .address = address };
	word->original = word->bits = word->last_round_bits = bits;
	memset(word->taints, TAINT_MEMORY, sizeof(word->taints));
	*entry = (uint16_t)++shadow->word_count;
	return word;
}

/* The bytes of an access that lie in one word. */
struct part {
	struct shadow_word *word; /* NULL if it cannot be read */
	uint32_t offset, size;
};

static struct part part_at(struct shadow *shadow, uint64_t address, uint32_t most)
{
	const uint32_t offset = address % sizeof(uint64_t);

	return (struct part){ word_at(shadow, address), offset, MIN(most, 8 - offset) };
}

static uint8_t bit_for_each_byte(struct part part)
{
	return (uint8_t)(((1U << part.size) - 1) << part.offset);
}

bool shadow_load(struct shadow *shadow, uint64_t address, uint32_t size, struct value *value)
{
	*value = (struct value){ 0 };
	for (uint32_t done = 0; done < size;) {
		const struct part part = part_at(shadow, address + done, size - done);
		struct shadow_word *word = part.word;

		if (!word)
			return false;
		value->bits |= (word->bits >> 8 * part.offset & size_mask(part.size)) << 8 * done;
		for (uint32_t i = 0; i < part.size; i++)
			value->taint |= word->taints[part.offset + i];
		word->is_input |= (bit_for_each_byte(part) & ~word->written) != 0;
		done += part.size;
	}
	return true;
}

static void store_part(struct shadow *shadow, struct part part, struct value value)
{
	struct shadow_word *word = part.word;
	const uint64_t mask = size_mask(part.size) << 8 * part.offset;
	const uint64_t bits = (word->bits & ~mask) | (value.bits << 8 * part.offset & mask);

	word->changes += bits != word->bits;
	shadow->digest += (bits - word->bits) * (hash_add(0, word->address) | 1);
	word->bits = bits;
	word->written |= bit_for_each_byte(part);
	memset(&word->taints[part.offset], value.taint, part.size);
}

bool shadow_store(struct shadow *shadow, uint64_t address, uint32_t size, struct value value)
{
	for (uint32_t done = 0; done < size;) {
		const struct part part = part_at(shadow, address + done, size - done);

		if (!part.word)
			return false;
		store_part(shadow, part, (struct value){ value.bits >> 8 * done, value.taint });
		done += part.size;
	}
	return true;
}

void shadow_mark_varying(struct shadow *shadow, bool forgets)
{
	for (uint32_t i = 0; i < shadow->word_count; i++) {
		struct shadow_word *word = &shadow->words[i];
		const uint64_t difference = word->bits ^ word->last_round_bits;

		for (uint32_t byte = 0; byte < sizeof(word->taints); byte++)
			word->taints[byte] = taint_after_round(
				word->taints[byte], difference >> 8 * byte & 0xff, forgets);
		word->last_round_bits = word->bits;
	}
}
