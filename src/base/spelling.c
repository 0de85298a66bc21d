#include "base/spelling.h"

#include "base/util.h"

#include <ctype.h>
#include <string.h>

#define COMPARED_BYTES 64

size_t edit_distance(const char *typed, const char *name)
{
	const size_t length = strnlen(name, COMPARED_BYTES);
	size_t row[COMPARED_BYTES + 1];

	for (size_t i = 0; i <= length; i++)
		row[i] = i;
	while (*typed && row[0] < COMPARED_BYTES) {
		const int letter = tolower((unsigned char)*typed++);
		size_t diagonal = row[0]++;

		for (size_t i = 1; i <= length; i++) {
			const size_t replaced =
				diagonal + (letter != tolower((unsigned char)name[i - 1]));

			diagonal = row[i];
			row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
		}
	}
	return row[length];
}
