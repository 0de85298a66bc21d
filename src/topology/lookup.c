#include "topology/lookup.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define GUID_DIGITS 16

struct query {
	const char *text;
	size_t length;
	uint64_t guid; /* 0 if the text is none */
};

typedef bool matcher(const struct topology *topology, uint32_t node, const struct query *query);

/* Takes 0x2c903000e0b72, 0002c903000e0b72 and 0002:c903:000e:0b72. */
static uint64_t read_guid(const char *text)
{
	const bool has_marker = has_prefix(text, "0x") || has_prefix(text, "0X");
	char digits[GUID_DIGITS + 1] = "";
	size_t count = 0;

	for (text += has_marker ? 2 : 0; *text; text++) {
		if (*text == ':')
			continue;
		if (count == GUID_DIGITS || !isxdigit((unsigned char)*text))
			return 0;
		digits[count++] = *text;
	}
	return strtoull(digits, NULL, 16);
}

static bool has_description(const struct topology *topology, uint32_t node,
			    const struct query *query)
{
	return strcmp(topology->nodes[node].description, query->text) == 0;
}

/* A host calls its adapter "HOST DEVICE", and a managed switch itself "MF0;HOST:MODEL". */
static bool has_host_name(const struct topology *topology, uint32_t node, const struct query *query)
{
	const char *host = topology->nodes[node].description;

	if (has_prefix(host, "MF0;"))
		host += strlen("MF0;");
	return strncmp(host, query->text, query->length) == 0 && strchr(" :", host[query->length]);
}

static bool has_node_guid(const struct topology *topology, uint32_t node, const struct query *query)
{
	return topology->nodes[node].guid == query->guid;
}

static bool has_port_guid(const struct topology *topology, uint32_t node, const struct query *query)
{
	for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++)
		if (topology_port(topology, node, number)->guid == query->guid)
			return true;
	return false;
}

static int find_only(const struct topology *topology, matcher *matches, const struct query *query,
		     struct error *err)
{
	const struct topology_node *nodes = topology->nodes;
	int found = -ENOENT;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		if (!matches(topology, node, query))
			continue;
		if (found >= 0)
			return fail(err, ENOTUNIQ,
				    "\"%s\" fits several nodes, such as 0x%016" PRIx64
				    " (\"%s\") and 0x%016" PRIx64 " (\"%s\"); give the GUID",
				    query->text, nodes[found].guid, nodes[found].description,
				    nodes[node].guid, nodes[node].description);
		found = (int)node;
	}
	return found;
}

static matcher *const in_order[] = { has_description, has_node_guid, has_port_guid, has_host_name };

bool topology_node_fits(const struct topology *topology, uint32_t node, const char *text)
{
	const struct query query = { text, strlen(text), read_guid(text) };

	for (size_t i = 0; i < ARRAY_SIZE(in_order); i++)
		if (in_order[i](topology, node, &query))
			return true;
	return topology_find_name(topology, text) == node;
}

int topology_lookup(const struct topology *topology, const char *text, struct error *err)
{
	const struct query query = { text, strlen(text), read_guid(text) };
	const uint32_t named = topology_find_name(topology, text);

	if (named != NO_NODE)
		return (int)named;
	for (size_t i = 0; query.length && i < ARRAY_SIZE(in_order); i++) {
		const int found = find_only(topology, in_order[i], &query, err);

		if (found != -ENOENT)
			return found;
	}
	return fail(err, ENOENT,
		    "the topology has no node \"%s\"; give a name, description or GUID that "
		    "`verbfab nodes` shows",
		    text);
}
