#include "transport/packet/path.h"

uint32_t packet_path_receive(struct device *device UNUSED, uint8_t port UNUSED,
			     const struct packet *packets UNUSED, uint32_t count)
{
	return count;
}
