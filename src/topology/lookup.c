/* topology/lookup.c: finds the node, or the port, that a user's text means. */
#include "base/spelling.h"
#include "topology/topology.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#define NAME_BYTES 256
#define GUID_DIGITS 16

struct query {
	const char *text;
	size_t length;
	uint64_t guid; /* 0 if the text is none */
};

typedef bool matcher(const struct topology *topology, uint32_t node, const struct query *query);

uint64_t topology_read_guid(const char *text)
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

static bool has_display_name(const struct topology *topology, uint32_t node,
			     const struct query *query)
{
	return strcmp(topology->nodes[node].display_name, query->text) == 0;
}

static bool has_name_in_any_case(const struct topology *topology, uint32_t node,
				 const struct query *query)
{
	return strcasecmp(topology_display_name(topology, node), query->text) == 0;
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

static bool leads_host(const struct topology *topology, uint32_t node, const struct query *query)
{
	const char *name = topology->nodes[node].host_name;

	return topology->nodes[node].host == node && name && strcmp(name, query->text) == 0;
}

/* Slurm says "node01" where the adapter says "node01.cluster", or the other way round. */
static bool has_name_but_for_domain(const struct topology *topology, uint32_t node,
				    const struct query *query)
{
	const struct topology_node *facts = &topology->nodes[node];

	return facts->host == node &&
	       host_names_agree(facts->host_name ?: topology_display_name(topology, node),
				query->text);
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
	int found = -ENOENT;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		if (!matches(topology, node, query))
			continue;
		if (found >= 0)
			return fail(err, ENOTUNIQ,
				    "\"%s\" fits several nodes, such as %s and %s; give one of "
				    "those names, or the GUID",
				    query->text, topology_display_name(topology, (uint32_t)found),
				    topology_display_name(topology, node));
		found = (int)node;
	}
	return found;
}

static matcher *const in_order[] = { has_display_name,	   has_description,
				     has_node_guid,	   has_port_guid,
				     leads_host,	   has_host_name,
				     has_name_in_any_case, has_name_but_for_domain };

bool topology_node_fits(const struct topology *topology, uint32_t node, const char *text)
{
	const struct query query = { text, strlen(text), topology_read_guid(text) };

	for (size_t i = 0; i < ARRAY_SIZE(in_order); i++)
		if (in_order[i](topology, node, &query))
			return true;
	return topology_find_name(topology, text) == node;
}

/* Names that differ only in case or domain have the same hash. */
static uint64_t hash_label(const char *label)
{
	uint64_t hash = 0;

	for (; *label && !(*label == '.' && isalpha((unsigned char)label[1])); label++)
		hash = hash_add(hash, (uint64_t)tolower((unsigned char)*label));
	return hash;
}

static void index_label(struct topology *topology, const char *label, uint32_t node)
{
	uint64_t at = hash_label(label) % topology->label_slots;

	while (topology->by_label[at] && topology->by_label[at] != node + 1)
		at = (at + 1) % topology->label_slots;
	topology->by_label[at] = node + 1;
}

bool topology_index_labels(struct topology *topology)
{
	free(topology->by_label);
	topology->label_slots = 4 * topology->node_count + 1;
	topology->by_label = calloc(topology->label_slots, sizeof(*topology->by_label));
	for (uint32_t node = 0; topology->by_label && node < topology->node_count; node++) {
		index_label(topology, topology_display_name(topology, node), node);
		if (topology->nodes[node].host == node && topology->nodes[node].host_name)
			index_label(topology, topology->nodes[node].host_name, node);
	}
	return topology->by_label;
}

/* A list of a job's hosts must not cost a scan for each. NO_NODE unless just one node fits. */
static uint32_t find_label(const struct topology *topology, const struct query *query)
{
	uint32_t found = NO_NODE;

	for (uint64_t at = hash_label(query->text) % topology->label_slots; topology->by_label[at];
	     at = (at + 1) % topology->label_slots) {
		const uint32_t node = topology->by_label[at] - 1;

		if (node == found || !(has_name_in_any_case(topology, node, query) ||
				       has_name_but_for_domain(topology, node, query)))
			continue;
		if (found != NO_NODE)
			return NO_NODE;
		found = node;
	}
	return found;
}

static const char *nearest_name(const struct topology *topology, const char *text)
{
	const char *nearest = "";
	size_t least = SIZE_MAX;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		const char *host = strchr(text, '/') ? NULL : topology->nodes[node].host_name;
		const char *name = host ?: topology_display_name(topology, node);
		const size_t distance = edit_distance(text, name);

		if (distance < least) {
			least = distance;
			nearest = name;
		}
	}
	return nearest;
}

typedef int node_finder(const struct topology *topology, const char *text, struct error *err);

/* Takes constant time, and leaves `err` alone. */
static int find_indexed(const struct topology *topology, const char *text, struct error *err UNUSED)
{
	uint32_t named = topology_find_name(topology, text);

	if (named == NO_NODE && topology->by_label)
		named = find_label(topology, &(struct query){ .text = text });
	return named == NO_NODE ? -ENOENT : (int)named;
}

int topology_lookup(const struct topology *topology, const char *text, struct error *err)
{
	const struct query query = { text, strlen(text), topology_read_guid(text) };
	const int named = find_indexed(topology, text, err);

	if (named >= 0)
		return named;
	for (size_t i = 0; query.length && i < ARRAY_SIZE(in_order); i++) {
		const int found = find_only(topology, in_order[i], &query, err);

		if (found != -ENOENT)
			return found;
	}
	return fail(err, ENOENT,
		    "the topology has no node \"%s\"; the nearest name is %s, and a description or "
		    "GUID will do too",
		    text, err ? nearest_name(topology, text) : "");
}

/* Reads NODE or HOST/DEVICE. A device has the name in its description, or else letters and its
 * place among the host's, as a fabric would call it. */
static int find_node(const struct topology *topology, node_finder *find, const char *text,
		     struct error *err)
{
	const int whole = find(topology, text, err);
	const char *slash = strrchr(text, '/');
	char host[NAME_BYTES], digits[sizeof("4294967295")];

	if (whole != -ENOENT || !slash)
		return whole;
	(void)snprintf(host, sizeof(host), "%.*s", (int)(slash - text), text);

	const int first = find(topology, host, NULL);
	const char *device = slash + 1;

	for (uint32_t node = first < 0 ? NO_NODE : topology->nodes[first].host, index = 0;
	     node != NO_NODE; node = topology->nodes[node].next_in_host) {
		(void)snprintf(digits, sizeof(digits), "%u", index++);
		if (topology_is_device_name(topology, node, device) ||
		    strcmp(device + strspn(device, "abcdefghijklmnopqrstuvwxyz"), digits) == 0)
			return (int)node;
	}
	return whole;
}

static int find_place(const struct topology *topology, node_finder *find, const char *text,
		      struct topology_place *place, struct error *err)
{
	const char *colon = strrchr(text, ':');
	const bool ends_in_port = colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
	/* A description may end like a port. */
	int node = find_node(topology, find, text, err);
	char name[NAME_BYTES];

	if (node >= 0) {
		*place = (struct topology_place){
			(uint32_t)node, 0, topology->nodes[node].port_count,
			topology_is_host_name(topology, (uint32_t)node, text)
		};
		return 0;
	}
	if (ends_in_port) {
		(void)snprintf(name, sizeof(name), "%.*s", (int)(colon - text), text);
		node = find_node(topology, find, name, err);
	}
	if (node < 0)
		return -EINVAL;

	unsigned long port = strtoul(colon + 1, NULL, 10);

	/* A host's ports are numbered through its adapters. */
	while (topology_is_host_name(topology, (uint32_t)node, name) &&
	       port > topology->nodes[node].port_count &&
	       topology->nodes[node].next_in_host != NO_NODE) {
		port -= topology->nodes[node].port_count;
		node = (int)topology->nodes[node].next_in_host;
	}

	if (port < 1 || port > topology->nodes[node].port_count)
		return fail(err, EINVAL, "\"%s\" has no port %s; give one from 1 to %u", name,
			    colon + 1, topology->nodes[node].port_count);
	*place = (struct topology_place){ (uint32_t)node, (uint32_t)port, (uint32_t)port, false };
	return 0;
}

/* The indexes go first, or each name with a port or a device would cost a scan for its whole text.
 */
int topology_find_place(const struct topology *topology, const char *text,
			struct topology_place *place, struct error *err)
{
	if (find_place(topology, find_indexed, text, place, NULL) == 0 ||
	    find_place(topology, topology_lookup, text, place, err) == 0)
		return 0;
	return -(err->code = EINVAL);
}
