/* soft_roce.h: where the rxe driver of Linux 6.1 departs from the InfiniBand specification. */
#pragma once

/* What the driver does instead of what the case expects, or NULL if it conforms. */
const char *soft_roce_departure(const char *case_name);
