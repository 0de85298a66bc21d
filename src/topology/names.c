/* topology/names.c: gives each node the name that people use for it. That is one word, and no other
 * node's. */
#include "base/printable.h"
#include "topology/topology.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define NAME_SIZE (DESCRIPTION_BYTES + 1)
#define HEX_DIGITS "0123456789abcdefABCDEF"
#define STEM_BYTES 40

/* Each writes a name for the node, or leaves it empty. */
typedef void namer(const struct topology *topology, uint32_t node, char name[NAME_SIZE]);

static bool is_vendors_default(const char *description)
{
	return strstr(description, "Mellanox Technologies") ||
	       strstr(description, "Aggregation Node") || strcmp(description, "Unknown") == 0;
}

/* A managed switch calls itself "MF0;HOST:MODEL/U1", or in a chassis "MF0;HOST:MODEL/L01/U1".
 * Returns what follows the model, or NULL for any other description. */
static const char *read_managed(const char *description, char name[NAME_SIZE])
{
	if (!has_prefix(description, "MF0;"))
		return NULL;
	description += strlen("MF0;");

	const char *model = strchrnul(description, ':');

	(void)snprintf(name, NAME_SIZE, "%.*s", (int)(model - description), description);
	return strchrnul(model, '/');
}

static void append(char name[NAME_SIZE], const char *text, size_t length)
{
	const size_t used = strlen(name);

	(void)snprintf(name + used, NAME_SIZE - used, "%.*s", (int)length, text);
}

static void by_host(const struct topology *topology, uint32_t node, char name[NAME_SIZE])
{
	const char *place = read_managed(topology->nodes[node].description, name);
	char device[NAME_SIZE];

	if (place && *place)
		append(name, place, (size_t)(strrchr(place, '/') - place));
	else if (!place && topology_read_host(topology, node, name, device) &&
		 topology->nodes[topology->nodes[node].host].host_name)
		name[0] = '\0';
}

static void by_part(const struct topology *topology, uint32_t node, char name[NAME_SIZE])
{
	const char *place = read_managed(topology->nodes[node].description, name);
	char device[NAME_SIZE];

	if (place) {
		append(name, place, strlen(place));
	} else if (topology_read_host(topology, node, name, device)) {
		append(name, "/", 1);
		append(name, device, strlen(device));
	}
}

static void by_description(const struct topology *topology, uint32_t node, char name[NAME_SIZE])
{
	if (!is_vendors_default(topology->nodes[node].description))
		memcpy(name, topology->nodes[node].description, NAME_SIZE);
}

/* ibnetdiscover's own identifiers, such as "S-0002c90300001234", say nothing to people. */
static void by_identifier(const struct topology *topology, uint32_t node, char name[NAME_SIZE])
{
	const char *given = topology->nodes[node].name;

	if (given && !(strlen(given) == strlen("S-0002c90300001234") && given[1] == '-' &&
		       !given[2 + strspn(given + 2, HEX_DIGITS)]))
		append(name, given, strlen(given));
}

static void by_switch(const struct topology *topology, uint32_t node, char name[NAME_SIZE])
{
	const struct topology_node *facts = &topology->nodes[node];
	const uint32_t peer =
		facts->port_count ? topology_port(topology, node, 1)->peer_node : NO_NODE;

	if (peer != NO_NODE && strstr(facts->description, "Aggregation Node") &&
	    topology->nodes[peer].display_name[0])
		(void)snprintf(name, NAME_SIZE, "%.61s/AN", topology->nodes[peer].display_name);
}

static void add_guid(const struct topology *topology, uint32_t node, int digits,
		     char name[NAME_SIZE])
{
	const struct topology_node *facts = &topology->nodes[node];
	char stem[NAME_SIZE] = "";

	if (!read_managed(facts->description, stem) && !is_vendors_default(facts->description))
		append(stem, facts->description, strcspn(facts->description, " "));
	(void)snprintf(name, NAME_SIZE, "%.*s-%0*" PRIx64, STEM_BYTES,
		       stem[0]			    ? stem
		       : facts->kind == NODE_SWITCH ? "switch"
		       : facts->kind == NODE_ROUTER ? "router"
						    : "host",
		       digits, facts->guid & UINT64_MAX >> (64 - 4 * digits));
}

static void by_end_of_guid(const struct topology *topology, uint32_t node, char name[NAME_SIZE])
{
	add_guid(topology, node, 6, name);
}

static void by_end_of_switch_guid(const struct topology *topology, uint32_t node,
				  char name[NAME_SIZE])
{
	if (topology->nodes[node].kind == NODE_SWITCH)
		by_end_of_guid(topology, node, name);
}

static void by_guid(const struct topology *topology, uint32_t node, char name[NAME_SIZE])
{
	add_guid(topology, node, 16, name);
}

/* A name must stand as one word in a rule, whose file takes # for a comment. */
static void make_one_word(char *name)
{
	char *end = name;

	for (const char *at = name; *at; at++)
		if (!isspace((unsigned char)*at) && *at != '#')
			*end++ = *at;
		else if (end > name && end[-1] != '_')
			*end++ = '_';
	end[end > name && end[-1] == '_' ? -1 : 0] = '\0';
}

/* A name that a node has, or would like. */
struct claim {
	const char *name;
	uint32_t node;
	bool is_new;
};

static int by_name(const void *left, const void *right)
{
	return strcmp(((const struct claim *)left)->name, ((const struct claim *)right)->name);
}

/* Lists the names that are taken, and those that `propose` has for the nodes that lack one. */
static size_t list_claims(struct topology *topology, namer *propose, struct claim *claims,
			  bool *has_new)
{
	size_t count = 0;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		struct topology_node *facts = &topology->nodes[node];
		const bool is_new = !facts->display_name[0];
		char name[NAME_SIZE] = "";

		if (is_new) {
			propose(topology, node, name);
			make_one_word(make_utf8(name));
			memcpy(facts->display_name, name, sizeof(name));
			*has_new |= name[0] != '\0';
		}
		if (facts->display_name[0])
			claims[count++] = (struct claim){ facts->display_name, node, is_new };
		if (facts->host_name)
			claims[count++] = (struct claim){ facts->host_name, node, false };
	}
	return count;
}

/* A new name is dropped if it could mean another node. */
static void settle_claims(struct topology *topology, struct claim *claims, size_t count)
{
	qsort(claims, count, sizeof(*claims), by_name);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && by_name(&claims[first], &claims[end]) == 0)
			end++;

		const uint32_t owner = topology_find_name(topology, claims[first].name);

		for (size_t i = first; i < end; i++)
			if (claims[i].is_new && owner != claims[i].node &&
			    (end - first > 1 || owner != NO_NODE))
				topology->nodes[claims[i].node].display_name[0] = '\0';
	}
}

int topology_name_nodes(struct topology *topology, struct error *err)
{
	/* An aggregation node is named after its switch, which may get its own name only late. */
	static namer *const namers[] = {
		by_host,   by_part,	   by_description, by_identifier, by_end_of_switch_guid,
		by_switch, by_end_of_guid, by_guid
	};
	struct claim *claims = calloc(2 * (size_t)topology->node_count + 1, sizeof(*claims));
	const bool has_memory = claims;

	for (uint32_t node = 0; node < topology->node_count; node++)
		topology->nodes[node].display_name[0] = '\0';
	for (size_t i = 0; has_memory && i < ARRAY_SIZE(namers); i++) {
		bool has_new = false;
		const size_t count = list_claims(topology, namers[i], claims, &has_new);

		if (has_new)
			settle_claims(topology, claims, count);
	}
	free(claims);
	if (!has_memory || !topology_index_labels(topology))
		return fail(err, ENOMEM, "out of memory for the topology; make the fabric smaller");
	return 0;
}

const char *topology_display_name(const struct topology *topology, uint32_t node)
{
	const struct topology_node *facts = &topology->nodes[node];

	return facts->display_name[0] ? facts->display_name : facts->name ?: facts->description;
}
