#include "fabric/wire.h"

bool wire_reaches(const struct wire *wire UNUSED, const union ibv_gid *sgid UNUSED,
		  const union ibv_gid *dgid UNUSED)
{
	return false;
}

uint32_t wire_send(struct wire *wire UNUSED, const struct packet *packets UNUSED, uint32_t count)
{
	return count;
}
