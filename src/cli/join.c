#include "cli/join.h"

#include "proto/service/environment.h"
#include "service/machine_options.h"
#include "service/options.h"

#include <stdlib.h>

static json_t *parent_node(const struct connection *connection)
{
	const char *index = getenv(ENV_NODE_INDEX);

	return connection->is_enclosing && index ? json_integer(strtol(index, NULL, 10)) : NULL;
}

/* Removes it from the fabric's options, and returns its last value or NULL. */
static json_t *take_option(json_t *options, const char *name)
{
	json_t *value = NULL;

	for (size_t i = json_array_size(options); i-- > 0;) {
		const char *text = fabric_option_text(options, i, name);

		if (!text)
			continue;
		value = value ?: json_string(text);
		json_array_remove(options, i);
	}
	return value;
}

int join_fabric(struct connection *connection, const struct arguments *arguments, json_t **reply,
		struct error *err)
{
	json_t *options = arguments->fabric_options;
	json_t *adapter = arguments->node ? take_option(options, ADAPTER_OPTION) : NULL;
	json_t *functions = adapter ? take_option(options, FUNCTIONS_OPTION) : NULL;
	json_t *request = json_pack("{sO ss* so* so* so*}", "options", options, "node",
				    arguments->node, "adapter", adapter, "functions", functions,
				    "parent_node", parent_node(connection));

	return connection_call_or_start(connection, "join", request, reply, err);
}
