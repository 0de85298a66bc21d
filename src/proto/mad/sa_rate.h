/* proto/mad/sa_rate.h: the codes for a path's rate (IBA 15.2.5.16), which are not in order of size.
 */
#pragma once

#include <stdint.h>

/* 0 for an unknown code. */
uint32_t sa_rate_mbps(uint8_t code);
/* The fastest that is not above `mbps`, or 0 if all are. */
uint8_t sa_rate_code(uint32_t mbps);
