/* service/manager_control.h: starts the built-in subnet manager, and holds back the requests that
 * need every port to be active. */
#pragma once

#include "service/service.h"

/* Does nothing on a fabric without that manager. Returns 0 or -errno. */
int manager_control_start(struct service *service, struct error *err);

/* True if the manager is at work. The client is then told, later, to ask again. */
bool manager_control_defer(struct service *service, struct control_client *client);

/* Adds a "warning" to a reply if some ports could not be brought up. Returns `reply`. */
json_t *manager_control_warn(const struct service *service, json_t *reply);
/* NULL without the manager. */
json_t *manager_control_describe(const struct fabric *fabric);
