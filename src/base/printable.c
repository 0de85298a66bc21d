#include "base/printable.h"

#include "base/util.h"

#include <stdint.h>
#include <string.h>

#define LAST_CODE 0x10ffff
#define FIRST_SURROGATE 0xd800
#define LAST_SURROGATE 0xdfff

static const struct {
	uint32_t first, last;
} unprintable[] = {
	{ 0x00, 0x1f },	    /* C0 controls */
	{ 0x7f, 0x9f },	    /* DEL and C1 controls */
	{ 0x61c, 0x61c },   /* Arabic letter mark */
	{ 0x200e, 0x200f }, /* marks of direction */
	{ 0x2028, 0x202e }, /* separators, embeddings and overrides */
	{ 0x2066, 0x2069 }, /* isolates */
	{ 0xfffe, 0xffff },
};

struct character character_at(const char *text)
{
	static const uint32_t least_code[] = { 0, 0, 0x80, 0x800, 0x10000 };
	static const struct character stray = { .length = 1 };
	const uint8_t *bytes = (const uint8_t *)text;
	const size_t ones = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
	struct character result = { ones ?: 1, true, true };
	uint32_t code = bytes[0] & (0x7fU >> ones);

	if (ones == 1 || ones >= ARRAY_SIZE(least_code))
		return stray;
	for (size_t i = 1; i < ones; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return stray;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least_code[ones] || code > LAST_CODE ||
	    (code >= FIRST_SURROGATE && code <= LAST_SURROGATE))
		return stray;
	for (size_t i = 0; i < ARRAY_SIZE(unprintable) && code >= unprintable[i].first; i++)
		result.is_printable = code > unprintable[i].last;
	return result;
}

bool is_printable(const char *text)
{
	for (struct character next; *text; text += next.length) {
		next = character_at(text);
		if (!next.is_printable)
			return false;
	}
	return true;
}

static char *mend(char *text, bool keeps_controls)
{
	const char *in = text;
	char *out = text;

	for (struct character next; *in; in += next.length) {
		next = character_at(in);
		if (keeps_controls ? next.is_utf8 : next.is_printable)
			out = (char *)memmove(out, in, next.length) + next.length;
		else
			*out++ = '?';
	}
	*out = '\0';
	return text;
}

char *make_printable(char *text)
{
	return mend(text, false);
}

char *make_utf8(char *text)
{
	return mend(text, true);
}
