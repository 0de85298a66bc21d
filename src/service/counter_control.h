/* service/counter_control.h: what `verbfab counter` asks of the service. */
#pragma once

#include "net/fabric.h"

#include <jansson.h>

/* Data counters are kept in bytes, and any counter must have room to rise. */
#define COUNTER_VALUE_MAX (INT64_C(1) << 61)

/* The request has "port", which is NODE:PORT, "counter" and "value". NULL on failure. */
json_t *counter_control_set(struct fabric *fabric, const json_t *request, struct error *err);
