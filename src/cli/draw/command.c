#include "cli/draw/command.h"

#include "cli/connection.h"
#include "cli/draw/formats.h"
#include "cli/draw/network.h"
#include "cli/progress.h"
#include "topology/topology.h"

#include <errno.h>

static const struct format {
	const char *name;
	void (*write)(const struct drawing *drawing, FILE *out);
} formats[] = {
	{ "svg", drawing_write_svg },
	{ "dot", drawing_write_dot },
	{ "graphviz", drawing_write_dot },
	{ "json", drawing_write_json },
};

static int read_source(const char *source, json_t **network, struct error *err)
{
	struct topology topology;
	const int status = topology_load(&topology, source, NULL, err);

	*network = network_of_topology(&topology);
	topology_destroy(&topology);
	return status;
}

static int read_fabric(const struct arguments *arguments, json_t **network, struct error *err)
{
	json_t *traffic;
	const int status = connection_query(arguments, "traffic", NULL, &traffic, err);

	if (status)
		return status;
	*network = network_of_traffic(traffic);
	json_decref(traffic);
	return 0;
}

int draw_topology(const struct arguments *arguments, struct error *err)
{
	const char *source = arguments->operands[1];
	const char *name = arguments->wants_json ? "json" : arguments->format;
	const struct format *format = formats;
	struct drawing drawing = { 0 };
	json_t *network = NULL;

	if (source && (arguments->operands[2] || arguments->fabric))
		return fail(err, EINVAL,
			    "`topo draw` takes one file, shape or --fabric; save what it prints "
			    "with `> FILE`");
	while (name && strcasecmp(format->name, name) != 0)
		if (++format == formats + ARRAY_SIZE(formats))
			return fail(err, EINVAL, "there is no format \"%.100s\"; give svg or dot",
				    name);

	progress_stage("drawing the topology");

	int status =
		source ? read_source(source, &network, err) : read_fabric(arguments, &network, err);

	if (status == 0)
		status = drawing_init(&drawing, network, err);
	progress_end();
	if (status == 0)
		format->write(&drawing, stdout);
	drawing_destroy(&drawing);
	json_decref(network);
	return status;
}
