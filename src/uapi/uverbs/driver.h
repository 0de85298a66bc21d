/* uapi/uverbs/driver.h: the part of each command and response that is for the adapter's provider.
 */
#pragma once

#include "core/qp.h"
#include "uapi/uverbs/command.h"

/* A hook that is NULL has nothing to do. */
struct uverbs_driver {
	/* These read where the program has put the rings of what it is about to create. */
	int (*place_cq)(struct command *command, struct ring_place *place);
	int (*place_srq)(struct command *command, struct ring_place *place);
	int (*place_qp)(struct command *command, struct qp_request *request);
	/* These add their part to a command that has succeeded. */
	int (*context)(struct command *command);
	int (*pd)(struct command *command, const struct resource *pd);
	int (*cq)(struct command *command, const struct cq_record *record); /* also once resized */
	int (*srq)(struct command *command, const struct srq_record *record);
	int (*srq_resized)(struct command *command, const struct srq_record *record);
	int (*qp)(struct command *command, const struct qp_record *record);
	int (*ah)(struct command *command, const struct resource *ah);
	/* Before a change of state: sets what the provider leaves out, and returns its mask. */
	uint32_t (*imply_attributes)(const struct qp_record *record, struct ibv_qp_attr *attr);
};

extern const struct uverbs_driver rxe_driver, hns_driver, usnic_driver;

const struct uverbs_driver *driver_of(const struct command *command);

#define DRIVER_CALL(command, hook, ...)                                                            \
	(driver_of(command)->hook ? driver_of(command)->hook(command, ##__VA_ARGS__) : 0)

/* Reads the provider's input, of which an older one sends less: the rest is zero. Returns -EINVAL
 * if there are fewer than `least` bytes. */
int driver_read(const struct command *command, void *input, size_t bytes, size_t least);
