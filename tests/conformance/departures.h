/* departures.h: where known devices depart from the InfiniBand specification.
 * Each says what the device does instead of what the case expects, or NULL if it conforms. */
#pragma once

/* The rxe driver of Linux 6.1. */
const char *soft_roce_departure(const char *case_name);
/* The hns provider on verbfab. */
const char *hns_departure(const char *case_name);
