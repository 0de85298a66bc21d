/* uapi/ucma/reasons.h: explains rdma_cm's failed commands and its error events. */
#pragma once

#include "uapi/ucma/command.h"

/* `number` is the command's, and `status` -errno. */
void ucma_explain_failure(const struct ucma_command *command, uint32_t number, int status);
/* Says nothing of an event that is no error. */
void ucma_explain_event(const struct user_id *id, const struct cm_id_event *event);
