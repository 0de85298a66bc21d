/* topology/file/record.h: reads a node's record: its first line, and its port lines. */
#pragma once

#include "topology/file/reader.h"

/* These return 1 if `line` is of their kind, 0 if it is not, or -errno. */
int record_read_node(struct reader *reader, char *line);
int record_read_port(struct reader *reader, char *line);
