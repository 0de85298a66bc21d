/* service/describe.h: a fabric's state as the JSON that `status` and `nodes` print. */
#pragma once

#include "service/service.h"

json_t *describe_service(const struct service *service);
json_t *describe_nodes(const struct fabric *fabric);
