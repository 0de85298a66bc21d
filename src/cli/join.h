/* cli/join.h: holds a fabric and one of its nodes, for a program that is about to run there. */
#pragma once

#include "cli/connection.h"

/* Starts the fabric if need be. With --node, --adapter and its --functions are that node's, and are
 * taken out of the fabric options. */
int join_fabric(struct connection *connection, const struct arguments *arguments, json_t **reply,
		struct error *err);
