#include "providers/program.h"

#include "providers/adapters.h"

#define DECLARE(name) extern const struct program_part name##_program;
#define ROW(name) &name##_program,

EACH_ADAPTER(DECLARE)

static const struct program_part *const parts[ADAPTER_KINDS] = { EACH_ADAPTER(ROW) };

const struct program_part *program_part_of(const struct hca *hca)
{
	return parts[hca->adapter];
}

void *map_refuse(void)
{
	errno = EINVAL;
	return MAP_FAILED;
}

void *map_arena(const struct open_device *device, const struct map_request *map, uint64_t offset)
{
	return arena_map(&device->view->arena, map->address, map->length, map->protection,
			 map->flags, offset);
}
