#include "fabric/machine.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNTED_DIGITS 9

void machine_name_device(const struct machine *machine, uint32_t index,
			 char name[IBV_SYSFS_NAME_MAX])
{
	const char *first = machine_first_name(machine);
	int stem = (int)strlen(first);
	int digits = 0;

	for (; stem && digits < COUNTED_DIGITS && isdigit((unsigned char)first[stem - 1]); stem--)
		digits++;
	/* A precision of 0 prints nothing for 0, so a first name without a number stays so. */
	(void)snprintf(name, IBV_SYSFS_NAME_MAX, "%.*s%.*lu", stem, first, digits,
		       strtoul(first + stem, NULL, 10) + index);
}
