#include "fuzz/choices.h"

#include "fuzz/fuzz.h"

#include <stdlib.h>
#include <string.h>

#define STEPS_MAX 100
#define SEEDS 64
#define SEED_BYTES 256

static const uint8_t *next;
static size_t left;

void choices_begin(const uint8_t *data, size_t size)
{
	next = data;
	left = size;
}

void choices_run(fuzz_step *const steps[], size_t count)
{
	for (uint32_t i = 0; left && i < STEPS_MAX; i++)
		steps[take8() % count]();
}

void choices_make_seeds(void)
{
	unsigned short random[3] = { 1, 2, 3 };

	for (uint8_t first = 0; first < SEEDS; first++) {
		uint8_t seed[SEED_BYTES] = { first };

		/* Small bytes choose what is usual. */
		for (size_t i = 1; i < sizeof(seed); i++)
			seed[i] = (uint8_t)(nrand48(random) % (nrand48(random) % 8 ? 32 : 256));
		fuzz_add_seed(seed, sizeof(seed));
	}
}

void take_bytes(void *to, size_t length)
{
	const size_t taken = MIN(length, left);

	memset(to, 0, length);
	if (!taken)
		return;
	memcpy(to, next, taken);
	next += taken;
	left -= taken;
}

uint8_t take8(void)
{
	if (!left)
		return 0;
	left--;
	return *next++;
}

uint16_t take16(void)
{
	uint16_t value;

	take_bytes(&value, sizeof(value));
	return value;
}

uint32_t take32(void)
{
	const uint32_t low = take16();

	return (uint32_t)take16() << 16 | low;
}

uint64_t take64(void)
{
	const uint64_t low = take32();

	return (uint64_t)take32() << 32 | low;
}

bool take_flag(void)
{
	return take8() & 1;
}

bool take_rarely(void)
{
	return take8() >= 0xf0;
}

static uint64_t take_edge(void)
{
	const uint8_t choice = take8();

	return (UINT64_C(2) << choice % 64) + choice / 64 - 2;
}

uint64_t take_near(uint64_t usual)
{
	switch (take8() / 16) {
	case 13:
		return usual + take8() - 128;
	case 14:
		return take_edge();
	case 15:
		return take64();
	default:
		return usual;
	}
}

size_t take_size(size_t usual, size_t most)
{
	const uint64_t size = take_near(usual);

	return MIN(size, most);
}

/* Numbers go to aligned places, in either byte order. */
static void edit(uint8_t *message, size_t length)
{
	const uint8_t how = take8();
	const size_t width = (size_t)1 << how / 8 % 4;
	const size_t place = (length > UINT8_MAX + 1U ? take16() : take8()) % length;
	const size_t start = align_down(place, width);
	const size_t room = MIN(width, length - start);
	uint64_t number;

	switch (how % 8) {
	case 0:
		message[place] ^= (uint8_t)(1 << how / 8 % 8);
		break;
	case 1:
		message[place] += (uint8_t)(how / 8 % 8 - 4);
		break;
	case 2:
		memset(message + start, how & 0x20 ? UINT8_MAX : 0, room);
		break;
	case 3:
		number = take_edge();
		for (size_t i = 0; i < room; i++)
			message[start + (how & 0x20 ? room - 1 - i : i)] =
				(uint8_t)(number >> 8 * i);
		break;
	case 4:
		take_bytes(message + place, MIN(how / 8U + 1, length - place));
		break;
	default:
		take_bytes(message + start, room);
	}
}

void tamper(void *message, size_t length)
{
	const uint8_t choice = take8();

	for (uint32_t edits = choice & 1 ? 1 + choice / 32U : 0; length && edits; edits--)
		edit(message, length);
}
