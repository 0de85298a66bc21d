/* cli/format.h: writes amounts and times as people read them. */
#pragma once

#define FORMAT_BYTES 32

/* Such as "12.3kB", where `gap` stands between the number and the rest. Both return `text`. */
const char *format_amount(char text[FORMAT_BYTES], double amount, const char *gap,
			  const char *unit);
/* The local time to the millisecond, from seconds since 1970. */
const char *format_time_of_day(char text[FORMAT_BYTES], double seconds);
