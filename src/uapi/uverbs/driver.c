#include "uapi/uverbs/driver.h"

#include <errno.h>

static const struct uverbs_driver *const drivers[ADAPTER_KINDS] = {
	[ADAPTER_RXE] = &rxe_driver,
	[ADAPTER_HNS] = &hns_driver,
	[ADAPTER_USNIC] = &usnic_driver,
};

const struct uverbs_driver *driver_of(const struct command *command)
{
	return drivers[command->file->file.device->identity.kind];
}

int driver_read(const struct command *command, void *input, size_t bytes, size_t least)
{
	if (command->driver_in_bytes < least)
		return -EINVAL;
	memset(input, 0, bytes);
	if (command->driver_in_bytes)
		memcpy(input, command->driver_in, MIN(bytes, command->driver_in_bytes));
	return 0;
}
