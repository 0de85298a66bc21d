/* base/shortage.h: what to do when descriptors, memory or disk have run out. */
#pragma once

#include "base/error.h"

/* NULL unless the errno says that one of them has. */
const char *shortage_remedy(int code);

/* Whoever reports a failed call suspects the path or its permissions. If the text gives a shortage
 * as the cause, this puts in the right remedy and code. `last_errno` is what a %m stood for. */
void shortage_advise(struct error *err, int last_errno);
