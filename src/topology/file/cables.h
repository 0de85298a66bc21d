/* topology/file/cables.h: turns what the port lines claim into cables, if they agree. */
#pragma once

#include "topology/file/reader.h"

/* All return 0 or -errno. */
int cables_check_port(struct reader *reader, struct place place, uint32_t node, uint64_t number);

/* ibsim's name for a port, by which other modules reach it as "MODULE@NAME". */
int cables_add_alias(struct reader *reader, const char *name, struct port_ref port);

int cables_connect(struct reader *reader);
