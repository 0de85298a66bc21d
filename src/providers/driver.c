#include "providers/driver.h"

#include "providers/adapters.h"

#include <errno.h>
#include <string.h>

#define DECLARE(name) extern const struct driver name##_driver;
#define ROW(name) &name##_driver,

EACH_ADAPTER(DECLARE)

static const struct driver *const drivers[ADAPTER_KINDS] = { EACH_ADAPTER(ROW) };

const struct driver *driver_of(const struct device *device)
{
	return drivers[device->identity.adapter];
}

int udata_read(const struct udata *udata, void *input, size_t bytes, size_t least)
{
	if (udata->in_bytes < least)
		return -EINVAL;
	memset(input, 0, bytes);
	if (udata->in_bytes)
		memcpy(input, udata->in, MIN(bytes, udata->in_bytes));
	return 0;
}
