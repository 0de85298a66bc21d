/* service/commands.h: the table of commands that the control socket takes. */
#pragma once

#include "service/control.h"

void commands_dispatch(struct control_client *client, json_t *request);
