#include "topology/load.h"

#include "topology/file.h"
#include "topology/shape.h"

#include <errno.h>
#include <sys/stat.h>

static int load(struct topology *topology, const char *source, struct warnings *warnings,
		struct error *err)
{
	struct stat status = { 0 };
	const bool is_missing = stat(source, &status) && errno == ENOENT;

	if (shape_is_named(source) && (is_missing || S_ISDIR(status.st_mode)))
		return shape_generate(topology, source, err);
	if (is_missing)
		return fail(err, EINVAL,
			    "\"%s\" is neither a file nor a shape; give a file from ibnetdiscover "
			    "or ibsim, or " SHAPE_FORMS,
			    source);
	return topology_read_file(topology, source, warnings, err);
}

int topology_load(struct topology *topology, const char *file_or_shape, struct warnings *warnings,
		  struct error *err)
{
	*topology = (struct topology){ 0 };

	const int result = load(topology, file_or_shape, warnings, err);

	if (result == 0)
		return 0;
	topology_destroy(topology);
	if (result == -ENOMEM)
		return result;
	/* Whatever is wrong with the file or shape, the user has to give another. */
	if (err)
		err->code = EINVAL;
	return -EINVAL;
}
