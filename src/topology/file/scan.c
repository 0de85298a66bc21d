#include "topology/file/scan.h"

static uint32_t digit_value(char character)
{
	if (scan_is_digit(character))
		return (uint32_t)(character - '0');
	return scan_is_letter(character) ? (uint32_t)((character | 0x20) - 'a') + 10 : UINT32_MAX;
}

bool scan_number(char **at, uint32_t base, uint64_t *number)
{
	scan_peek(at);

	char *next = *at;
	uint64_t value = 0;

	if (next[0] == '0' && (next[1] | 0x20) == 'x') {
		base = 16;
		next += 2;
	}
	if (digit_value(*next) >= base)
		return false;
	for (uint32_t digit; (digit = digit_value(*next)) < base; next++)
		if (__builtin_mul_overflow(value, base, &value) ||
		    __builtin_add_overflow(value, digit, &value))
			return false;
	*number = value;
	*at = next;
	return true;
}

char *scan_quoted(char **at)
{
	if (scan_peek(at) != '"')
		return NULL;

	char *start = *at + 1, *end = strchr(start, '"');

	if (!end)
		return NULL;
	*end = '\0';
	*at = end + 1;
	return start;
}
