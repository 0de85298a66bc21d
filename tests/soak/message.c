#include "message.h"

#include <string.h>

#define POISON 0xa5
#define SHORT_BYTES 100

static uint64_t mix(uint64_t value)
{
	value *= UINT64_C(0x9e3779b97f4a7c15);
	return value ^ value >> 29;
}

static uint64_t key_of(const struct label *label)
{
	return mix(mix(mix(label->life) + label->round) + label->lane * 64 + label->side * 16 +
		   label->step);
}

uint32_t message_length(const struct label *label)
{
	const uint64_t key = key_of(label);
	uint32_t limit = label->step == STEP_DATAGRAM ? DATAGRAM_MAX_BYTES : MESSAGE_MAX_BYTES;

	if (key >> 40 & 1 || board->only_short_messages)
		limit = SHORT_BYTES;
	return (uint32_t)(sizeof(*label) + key % (limit - sizeof(*label)));
}

uint32_t message_write(void *message, const struct label *label)
{
	const uint32_t length = message_length(label);
	uint64_t word = key_of(label);
	uint32_t at = sizeof(*label);

	memcpy(message, label, sizeof(*label));
	for (; at + sizeof(word) <= length; at += sizeof(word), word = mix(word))
		memcpy((uint8_t *)message + at, &word, sizeof(word));
	memcpy((uint8_t *)message + at, &word, length - at);
	return length;
}

void message_check(const void *message, const struct label *label)
{
	uint8_t expected[MESSAGE_MAX_BYTES];

	EXPECT(!memcmp(message, expected, message_write(expected, label)),
	       "a wrong byte in lane %u, life %u, round %u, step %u", label->lane, label->life,
	       label->round, label->step);
}

struct label message_read(const void *message, uint32_t length)
{
	struct label label;

	memcpy(&label, message, sizeof(label));
	EXPECT(label.lane < LANES && length == message_length(&label),
	       "a wrong byte in the label of a message of %u bytes", length);
	message_check(message, &label);
	return label;
}

void poison(void *memory, size_t bytes)
{
	memset(memory, POISON, bytes);
}

void poison_check(const void *memory, size_t bytes)
{
	const uint8_t *first = memory;

	EXPECT(*first == POISON && !memcmp(first, first + 1, bytes - 1), "a late byte");
}
