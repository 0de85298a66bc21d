#include "cli/format.h"

#include "base/util.h"

#include <stdio.h>
#include <time.h>

const char *format_amount(char text[FORMAT_BYTES], double amount, const char *gap, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	size_t step = 0;

	for (; amount >= 999.5 && step + 1 < ARRAY_SIZE(prefixes); step++)
		amount /= 1000;
	(void)snprintf(text, FORMAT_BYTES, "%.*f%s%s%s", step > 0, amount, gap, prefixes[step],
		       unit);
	return text;
}

const char *format_time_of_day(char text[FORMAT_BYTES], double seconds)
{
	const time_t whole = (time_t)seconds;
	struct tm local = { 0 };

	localtime_r(&whole, &local);
	(void)snprintf(text, FORMAT_BYTES, "%02d:%02d:%02d.%03d", local.tm_hour, local.tm_min,
		       local.tm_sec, (int)((seconds - (double)whole) * 1000));
	return text;
}
