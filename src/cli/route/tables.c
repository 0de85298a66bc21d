#include "cli/route/tables.h"

#include "base/text.h"
#include "cli/route/dump.h"
#include "cli/route/subnet_list.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

#define LFTS_FILE "opensm-lfts.dump"
#define MAX_FILE_BYTES (UINT64_C(8) << 30)
#define MAX_ENTRY_BYTES 256 /* a line with a description, in UTF-16 */
#define SPARE_BYTES (16 << 20)

struct reader {
	const struct topology *topology;
	struct routes *routes;
	bool *has_table; /* by switch */
	uint8_t *row;	 /* of the switch in hand, or NULL */
};

static void warn_of_differences(const struct topology *topology, const struct topology *listed,
				const char *path)
{
	uint32_t differing = 0;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		const uint32_t twin = topology_find_guid(listed, topology->nodes[node].guid);

		for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++) {
			const struct topology_port *port = topology_port(topology, node, number);
			const struct topology_port *other =
				twin != NO_NODE && number <= listed->nodes[twin].port_count
					? topology_port(listed, twin, number)
					: NULL;

			if (!other || other->peer_node == NO_NODE)
				differing += port->peer_node != NO_NODE;
			else
				differing += port->peer_node == NO_NODE ||
					     port->peer_port != other->peer_port ||
					     topology->nodes[port->peer_node].guid !=
						     listed->nodes[other->peer_node].guid;
		}
	}
	if (differing)
		log_warning("warning: %u ports are cabled otherwise in %s; the topology's cables "
			    "count, and hosts that are not listed are left out",
			    differing, path);
}

static int adopt_lids(struct topology *topology, const struct topology *listed, const char *path,
		      struct error *err)
{
	for (uint32_t i = 0; i < topology->port_count; i++)
		topology->ports[i].lid = topology->ports[i].lmc = 0;
	for (uint32_t twin = 0; twin < listed->node_count; twin++) {
		const struct topology_node *wanted = &listed->nodes[twin];
		const uint32_t node = topology_find_guid(topology, wanted->guid);

		if (node == NO_NODE || topology->nodes[node].kind != wanted->kind)
			return fail(err, EINVAL,
				    "%s has the node %#" PRIx64 " (\"%s\"), and the topology has "
				    "not; give the dump's own topology, or none",
				    path, wanted->guid, wanted->description);

		const uint32_t last = MIN(wanted->port_count, topology->nodes[node].port_count);

		for (uint32_t number = 0; number <= last; number++)
			topology_port(topology, node, number)->lid =
				topology_port(listed, twin, number)->lid;
	}
	warn_of_differences(topology, listed, path);
	return 0;
}

static int read_lids(struct topology *topology, const char *path, struct error *err)
{
	if (!topology->node_count)
		return subnet_list_read(topology, path, err);

	struct topology listed = { 0 };
	int status = subnet_list_read(&listed, path, err);

	if (status == 0)
		status = adopt_lids(topology, &listed, path, err);
	topology_destroy(&listed);
	return status;
}

/* "dump_ucast_routes: Switch 0xGUID", or "Unicast lids [0-9] of switch Lid 1 guid 0xGUID". */
static const char *find_switch_guid(const char *line)
{
	const char *word = strcasestr(line, "dump_ucast_routes:") ? "Switch"
			   : strcasestr(line, "Unicast")	  ? "guid"
								  : NULL;
	const char *found = word ? strcasestr(line, word) : NULL;

	return found ? found + strlen(word) : NULL;
}

static int start_table(struct reader *reader, const char *guid_text, struct error *err)
{
	const uint64_t guid = strtoull(guid_text, NULL, 16);
	const uint32_t node = topology_find_guid(reader->topology, guid);
	const uint32_t s = node == NO_NODE ? NO_NODE : reader->routes->switch_of_node[node];

	if (s == NO_NODE)
		return fail(err, EINVAL, "the subnet has no switch %#" PRIx64, guid);
	if (reader->has_table[s])
		return fail(err, EINVAL, "this is a second table for switch %#" PRIx64, guid);
	reader->has_table[s] = true;
	reader->row = routes_row(reader->routes, s);
	return 0;
}

/* "0xLID : PORT : ...", "0xLID : UNREACHABLE" or "0xLID PORT # ...". */
static int take_entry(struct reader *reader, const char *line, struct error *err)
{
	char *rest;
	const unsigned long lid = strtoul(line, &rest, 16);
	const char *word = rest + strspn(rest, " \t:");
	unsigned long port = ROUTE_NONE;

	if (!reader->row)
		return fail(err, EINVAL, "this entry comes before the name of any switch");
	if (strcasecmp(word, "UNREACHABLE") != 0) {
		port = strtoul(word, &rest, 10);
		if (!isdigit((unsigned char)*word) || !strchr(" \t:#", *rest))
			port = ULONG_MAX;
	}
	if (lid > TOPOLOGY_MAX_LID || port > ROUTE_NONE)
		return fail(err, EINVAL, "\"%.60s\" is not a unicast LID and a port", line);
	if (lid - reader->routes->first_lid < reader->routes->lid_count)
		reader->row[lid - reader->routes->first_lid] = (uint8_t)port;
	return 0;
}

static int take_line(struct reader *reader, const char *line, struct error *err)
{
	if (strncasecmp(line, "0x", 2) == 0)
		return take_entry(reader, line, err);

	const char *guid = line[0] == '#' ? NULL : find_switch_guid(line);

	/* The rest are headings, totals and comments. An entry that is lost among them shows as a
	 * route that does not arrive. */
	return guid ? start_table(reader, guid, err) : 0;
}

static int check_complete(const struct reader *reader, const char *path, struct error *err)
{
	for (uint32_t s = 0; s < reader->routes->switch_count; s++) {
		const uint32_t node = reader->routes->node_of_switch[s];

		if (!reader->has_table[s] && topology_port(reader->topology, node, 0)->lid)
			return fail(err, EINVAL,
				    "%s has no table for switch %#" PRIx64
				    ", so it may be cut off; have OpenSM dump it again",
				    path, reader->topology->nodes[node].guid);
	}
	return 0;
}

/* The limit follows the subnet's size, so that a wrong file is refused before it is read. */
static size_t most_bytes(const struct routes *routes)
{
	const uint64_t lids = routes->first_lid + routes->lid_count + (1U << TOPOLOGY_MAX_LMC);

	return MIN(SPARE_BYTES + routes->switch_count * lids * MAX_ENTRY_BYTES, MAX_FILE_BYTES);
}

static int read_entries(struct reader *reader, const char *path, struct error *err)
{
	struct text text;
	struct error cause;
	int status = text_read(&text, path, most_bytes(reader->routes), err);

	if (status)
		return status;
	for (const char *line; status == 0 && (line = text_next_line(&text));)
		if (take_line(reader, line, &cause))
			status = fail(err, EINVAL, "%s:%u: %s; give the files of one whole dump",
				      path, text.line, cause.text);
	text_release(&text);
	return status ? status : check_complete(reader, path, err);
}

/* The dump does not say. A port has the further LIDs that are nobody's base and that its switch
 * delivers to it. */
static void infer_lmc(struct topology_port *port, const struct routes *routes, const bool *is_base)
{
	const uint32_t s =
		port->peer_node == NO_NODE ? NO_NODE : routes->switch_of_node[port->peer_node];
	uint32_t count = 1;

	if (!port->lid || s == NO_NODE)
		return;
	while (count < 1U << TOPOLOGY_MAX_LMC && !is_base[port->lid + count] &&
	       routes_port(routes, s, port->lid + count) == port->peer_port)
		count++;
	while (2U << port->lmc <= count && port->lid % (2U << port->lmc) == 0)
		port->lmc++;
}

static void infer_lmcs(struct topology *topology, const struct routes *routes)
{
	bool is_base[TOPOLOGY_MAX_LID + (1 << TOPOLOGY_MAX_LMC) + 1] = { 0 };

	for (uint32_t i = 0; i < topology->port_count; i++)
		is_base[topology->ports[i].lid] = true;
	for (uint32_t i = 0; i < topology->port_count; i++)
		infer_lmc(&topology->ports[i], routes, is_base);
}

static bool find_file(char path[PATH_MAX], const char *folder, const char *name)
{
	return snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX &&
	       access(path, F_OK) == 0;
}

int tables_read(const char *folder, struct topology *topology, struct routes *routes,
		struct error *err)
{
	char list[PATH_MAX], tables[PATH_MAX];

	if (!find_file(list, folder, SUBNET_LIST_FILE) ||
	    (!find_file(tables, folder, UNICAST_FILE) && !find_file(tables, folder, LFTS_FILE)))
		return fail(err, EINVAL,
			    "\"%s\" is no folder with " SUBNET_LIST_FILE " and either " UNICAST_FILE
			    " or " LFTS_FILE "; `opensm -D 0x43 --dump_files_dir DIR` writes them",
			    folder);

	int status = read_lids(topology, list, err);

	if (status)
		return status;

	struct reader reader = { topology, routes, .has_table = calloc(topology->node_count, 1) };

	status = reader.has_table ? routes_init(routes, topology) : -ENOMEM;
	status = status ? routing_explain(status, err) : read_entries(&reader, tables, err);
	if (status == 0)
		infer_lmcs(topology, routes);
	free(reader.has_table);
	return status;
}
