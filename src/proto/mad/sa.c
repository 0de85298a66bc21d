#include "proto/mad/sa.h"

#include "base/util.h"

static const uint32_t mbps_of_code[] = {
	[2] = 2500,    [3] = 10000,   [4] = 30000,   [5] = 5000,    [6] = 20000,    [7] = 40000,
	[8] = 60000,   [9] = 80000,   [10] = 120000, [11] = 14000,  [12] = 56000,   [13] = 112000,
	[14] = 168000, [15] = 25000,  [16] = 100000, [17] = 200000, [18] = 300000,  [19] = 28000,
	[20] = 50000,  [21] = 400000, [22] = 600000, [23] = 800000, [24] = 1200000,
};

uint32_t sa_rate_mbps(uint8_t code)
{
	return code < ARRAY_SIZE(mbps_of_code) ? mbps_of_code[code] : 0;
}

uint8_t sa_rate_code(uint32_t mbps)
{
	uint8_t best = 0;

	for (size_t code = 0; code < ARRAY_SIZE(mbps_of_code); code++)
		if (mbps_of_code[code] <= mbps && mbps_of_code[code] > mbps_of_code[best])
			best = (uint8_t)code;
	return best;
}
