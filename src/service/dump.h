/* service/dump.h: the live subnet, with its present LIDs and the links that are up. */
#pragma once

#include "net/subnet/subnet.h"

#include <jansson.h>

/* {"text": FILE} or {"nodes": [...]}. NULL without memory. */
json_t *dump_subnet(const struct subnet *subnet, bool as_text);
