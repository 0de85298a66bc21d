/* preload/shortage.h: says on stderr what has run out, since libibverbs hides many an errno. */
#pragma once

/* Warns once in a process of -EMFILE, its own limit, and once of -ENFILE, the service's. Returns
 * `status`. */
int shortage_noted(int status);
/* Warns once in a process. */
void shortage_of_service_memory(void);
