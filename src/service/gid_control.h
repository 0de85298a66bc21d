/* service/gid_control.h: what `verbfab gid` asks of the service. */
#pragma once

#include "net/fabric.h"

#include <jansson.h>

/* The request has texts: "action" (add, del or list), and any of "node", "address", "index",
 * "device", "port", "type" and "vlan". Returns the entries that it concerned, or NULL. */
json_t *gid_control(struct fabric *fabric, const json_t *request, struct error *err);
