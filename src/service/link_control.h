/* service/link_control.h: what `verbfab link` asks of the service. */
#pragma once

#include "net/fabric.h"

#include <jansson.h>

/* The request has "port", which is NODE or NODE:PORT, and "up". Returns the links, or NULL. */
json_t *link_control_set(struct fabric *fabric, const json_t *request, struct error *err);
