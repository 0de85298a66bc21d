#include "topology/load.h"

#include "topology/shape.h"

int topology_load(struct topology *topology, const char *file_or_shape,
		  UNUSED struct warnings *warnings, struct error *err)
{
	*topology = (struct topology){ 0 };

	const int result = shape_generate(topology, file_or_shape, err);

	if (result)
		topology_destroy(topology);
	return result;
}
