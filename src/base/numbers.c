/* base/numbers.c: reads numbers, sizes, times and bandwidths. */
#include "base/numbers.h"

#include "base/clock.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

const char *read_whole(const char *text, uint64_t *value)
{
	char *end;

	if (!isdigit((unsigned char)*text))
		return NULL;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	return errno ? NULL : end;
}

static const char *skip_letter(const char *text, char letter)
{
	return text + (tolower((unsigned char)*text) == letter);
}

/* Multiplies the value by the unit, if there is one. NULL if that overflows. */
static const char *read_size_unit(const char *text, uint64_t *value)
{
	static const char prefixes[] = "kmg";
	const char *prefix = *text ? strchr(prefixes, tolower((unsigned char)*text)) : NULL;

	if (!prefix)
		return skip_letter(text, 'b');
	if (__builtin_mul_overflow(*value, UINT64_C(1024) << 10 * (prefix - prefixes), value))
		return NULL;
	return skip_letter(skip_letter(text + 1, 'i'), 'b');
}

const char *read_size(const char *text, uint64_t *value)
{
	const char *rest = read_whole(text, value);

	return rest ? read_size_unit(rest, value) : NULL;
}

const char *read_real(const char *text, double *value)
{
	char *end;

	if (!strspn(text, "0123456789."))
		return NULL;
	*value = strtod(text, &end);
	return end == text || strncasecmp(text, "0x", 2) == 0 ? NULL : end;
}

/* Returns the unit that follows the number, or NULL if there is no number. */
static const char *read_amount(const char *text, double *amount)
{
	const char *rest = read_real(text, amount);

	return rest ? rest + strspn(rest, " \t") : NULL;
}

bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *value)
{
	const char *rest = read_whole(text, value);

	return rest && !*rest && *value >= least && *value <= most;
}

bool parse_size(const char *text, double *bytes)
{
	const char *unit = read_amount(text, bytes);
	uint64_t factor = 1;
	const char *rest = unit ? read_size_unit(unit, &factor) : NULL;

	if (!rest || *rest)
		return false;
	*bytes *= (double)factor;
	return true;
}

bool parse_share(const char *text, double *share)
{
	const char *rest = read_amount(text, share);

	if (rest && *rest == '%') {
		*share /= 100;
		rest++;
	}
	return rest && !*rest && *share <= 1;
}

bool parse_time(const char *text, double *ns)
{
	static const struct {
		const char *name;
		double ns;
	} units[] = {
		{ "ps", 1.0 / PS_PER_NS },  { "ns", 1 },
		{ "us", NS_PER_US },	    { "µs", NS_PER_US },
		{ "μs", NS_PER_US },	    { "ms", NS_PER_MS },
		{ "s", NS_PER_S },	    { "m", 60.0 * NS_PER_S },
		{ "min", 60.0 * NS_PER_S }, { "h", 3600.0 * NS_PER_S },
	};
	const char *unit = read_amount(text, ns);

	for (size_t i = 0; unit && i < ARRAY_SIZE(units); i++)
		if (strcasecmp(unit, units[i].name) == 0 || (!*unit && *ns <= 0)) {
			*ns *= units[i].ns;
			return true;
		}
	return false;
}

/* Returns 0 for an unknown unit. */
static double bits_of_unit(const char *unit)
{
	static const char prefixes[] = "kKmMgGtT";
	static const char *const bits[] = { "bit", "bits", "bit/s", "bits/s", "b", "b/s", "bps" };
	const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
	double factor = 1;

	for (ptrdiff_t i = 0; prefix && i <= (prefix - prefixes) / 2; i++)
		factor *= 1000;
	unit += prefix != NULL;
	if (strcmp(unit, "B") == 0 || strcmp(unit, "B/s") == 0 || strcmp(unit, "Bps") == 0)
		return factor * CHAR_BIT;
	for (size_t i = 0; i < ARRAY_SIZE(bits); i++)
		if (strcasecmp(unit, bits[i]) == 0)
			return factor;
	return 0;
}

bool parse_bandwidth(const char *text, double *bits_per_s)
{
	const char *unit = read_amount(text, bits_per_s);
	const double factor = unit ? bits_of_unit(unit) : 0;

	if (factor > 0)
		*bits_per_s *= factor;
	return factor > 0;
}
