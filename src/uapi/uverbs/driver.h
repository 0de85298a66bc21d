/* uapi/uverbs/driver.h: the part of each response that is for the adapter's provider. */
#pragma once

#include "hca/control/qp.h"
#include "uapi/uverbs/command.h"

/* Also after a resize. */
int driver_respond_cq(struct command *command, const struct cq_record *record);
int driver_respond_srq(struct command *command, const struct srq_record *record);
int driver_respond_srq_resized(struct command *command, const struct srq_record *record);
int driver_respond_qp(struct command *command, const struct qp_record *record);
int driver_respond_ah(struct command *command, const struct resource *ah);
