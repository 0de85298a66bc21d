#include "net/machine.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNTED_DIGITS 9

static void round_limit(struct limits *limits, int which, uint64_t least)
{
	limits->lowered[which] = MAX(power_of_two_below(limit_value(limits, which)), least);
}

struct limits machine_limits(const struct machine *machine)
{
	const uint32_t least = adapter_models[machine->adapter].least_ring;
	struct limits limits = machine->limits;

	if (least) {
		round_limit(&limits, LIMIT_QP_WR, least);
		round_limit(&limits, LIMIT_CQE, least);
		round_limit(&limits, LIMIT_SRQ_WR, 1);
		round_limit(&limits, LIMIT_SGE, 1);
		round_limit(&limits, LIMIT_SRQ_SGE, 1);
	}
	return limits;
}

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
