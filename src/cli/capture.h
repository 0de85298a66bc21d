/* cli/capture.h: opens the file of --capture and hands it to the service, so that its name means
 * what it means in the user's shell. */
#pragma once

#include "cli/connection.h"

/* Call it before reaching the fabric. It empties nothing. Without --capture, both do nothing. */
int capture_option_open(struct connection *connection, const struct arguments *arguments,
			struct error *err);
/* The capture lasts while the connection holds the fabric, or else until the fabric ends. */
int capture_option_start(struct connection *connection, const struct arguments *arguments,
			 struct error *err);
