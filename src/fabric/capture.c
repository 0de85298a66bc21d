#include "fabric/capture.h"

#include "base/util.h"

bool capture_is_active(const struct capture *capture UNUSED)
{
	return false;
}

void capture_packets(struct capture *capture UNUSED, const struct packet *packets UNUSED,
		     uint32_t count UNUSED)
{
}
