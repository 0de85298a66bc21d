/* cli/commands/route/opensm_dump.c: writes OpenSM's list of links and its forwarding
 * tables. */
#include "base/error.h"
#include "base/printable.h"
#include "cli/commands/route/route.h"
#include "proto/ib/packet.h"
#include "routing/check.h"
#include "routing/check/links.h"
#include "routing/routing.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static const char *const kind_names[] = {
	[NODE_ADAPTER] = "CA",
	[NODE_SWITCH] = "SW",
	[NODE_ROUTER] = "Rt",
};

static const char *const lane_rates[LINK_SPEEDS] = {
	[SPEED_SDR] = "2.5",	 [SPEED_DDR] = "5",   [SPEED_QDR] = "10",
	[SPEED_FDR10] = "FDR10", [SPEED_FDR] = "14",  [SPEED_EDR] = "25",
	[SPEED_HDR] = "50",	 [SPEED_NDR] = "100", [SPEED_XDR] = "200",
};

static struct topology_port *port_with_lid(const struct topology *topology, struct port_ref at)
{
	return topology_port(topology, at.node,
			     topology->nodes[at.node].kind == NODE_SWITCH ? 0 : at.port);
}

static void write_end(FILE *file, const struct topology *topology, struct port_ref at)
{
	const struct topology_node *node = &topology->nodes[at.node];
	const struct topology_port *port = port_with_lid(topology, at);
	char description[sizeof(node->description)];

	memcpy(description, node->description, sizeof(description));
	fprintf(file,
		"{ %s Ports:%02X SystemGUID:%016" PRIx64 " NodeGUID:%016" PRIx64
		" PortGUID:%016" PRIx64 " VenID:%06X DevID:%04X Rev:00000000 {",
		kind_names[node->kind], node->port_count, node->system_guid, node->guid, port->guid,
		node->vendor_id, node->device_id);
	/* The format has no way to quote a brace. */
	for (const char *letter = make_printable(description); *letter; letter++)
		fputc(*letter == '{' ? '(' : *letter == '}' ? ')' : *letter, file);
	fprintf(file, "} LID:%04X PN:%02X } ", port->lid, at.port);
}

static void subnet_list_write(FILE *file, const struct topology *topology)
{
	for (uint32_t node = 0; node < topology->node_count; node++) {
		for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++) {
			const struct topology_port *port = topology_port(topology, node, number);

			if (port->peer_node == NO_NODE)
				continue;
			write_end(file, topology, (struct port_ref){ node, (uint8_t)number });
			write_end(file, topology,
				  (struct port_ref){ port->peer_node, port->peer_port });
			fprintf(file, "PHY=%ux LOG=ACT SPD=%s\n", port->lanes,
				lane_rates[port->speed]);
		}
	}
}

#define PATH_BYTES (2 * PATH_MAX)
#define DRAFT_SUFFIX ".draft"
#define CANNOT_WRITE "cannot write %s: %m; give --dump another folder"

#define BROADCAST_MLID LID_MULTICAST_FIRST
#define READABLE_PORTS 64

struct dump {
	const struct topology *topology;
	const struct routing *routing;
	struct links links;
	struct sink_tree tree;
	struct end_port *ends;
	uint32_t end_count, top_lid;
	const struct end_port **owners; /* by LID */
	struct port_ref *members;	/* of the broadcast group */
	struct port_set *broadcast;	/* by switch */
};

static void write_links(FILE *file, struct dump *dump)
{
	subnet_list_write(file, dump->topology);
}

static void write_entry(FILE *file, const struct dump *dump, uint32_t s, uint32_t lid)
{
	const struct routes *routes = &dump->routing->routes;
	const struct end_port *owner = dump->owners[lid];
	const uint8_t port = routes_port(routes, s, lid);

	if (!owner || port == ROUTE_NONE) {
		fprintf(file, "0x%04X : UNREACHABLE\n", lid);
		return;
	}

	struct lost_route route = { { routes->node_of_switch[s], 0 }, owner->port, .lid = lid };
	const uint32_t hops = route_trace(&route, dump->topology, routes);

	if (route.end != END_ARRIVES) {
		fprintf(file, "0x%04X : %03u  : HOPS UNKNOWN\n", lid, port);
		return;
	}

	const uint32_t fewest =
		dump->tree.distances[owner->last_switch] + (owner->last_port ? 1U : 0U);

	fprintf(file, "0x%04X : %03u  : %02u   : %s\n", lid, port, hops,
		hops == fewest ? "yes" : "No");
}

static uint64_t switch_guid(const struct dump *dump, uint32_t s)
{
	return dump->topology->nodes[dump->routing->routes.node_of_switch[s]].guid;
}

/* The list of links cannot name a switch without cables, so the tables must not either. */
static bool is_listed(const struct dump *dump, uint32_t s)
{
	const uint32_t node = dump->routing->routes.node_of_switch[s];

	for (uint32_t port = 1; port <= dump->topology->nodes[node].port_count; port++)
		if (topology_port(dump->topology, node, port)->peer_node != NO_NODE)
			return true;
	return false;
}

static void write_unicast(FILE *file, struct dump *dump)
{
	for (uint32_t s = 0; s < dump->routing->routes.switch_count && !ferror(file); s++) {
		if (!is_listed(dump, s))
			continue;
		fprintf(file, "dump_ucast_routes: Switch 0x%016" PRIx64 "\n", switch_guid(dump, s));
		fputs("LID    : Port : Hops : Optimal\n", file);
		sink_tree_measure(&dump->tree, s);
		for (uint32_t lid = 1; lid <= dump->top_lid; lid++)
			write_entry(file, dump, s, lid);
	}
}

/* ibdmchk refuses a multicast port above 63. A subnet without groups is just as valid. */
static bool broadcast_is_readable(const struct dump *dump)
{
	for (uint32_t s = 0; s < dump->routing->routes.switch_count; s++)
		for (uint8_t port = READABLE_PORTS; port <= TOPOLOGY_MAX_PORTS; port++)
			if (port_set_has(&dump->broadcast[s], port))
				return false;
	return true;
}

static void write_multicast(FILE *file, struct dump *dump)
{
	if (!broadcast_is_readable(dump))
		return;
	for (uint32_t s = 0; s < dump->routing->routes.switch_count; s++) {
		bool has_ports = false;

		for (uint8_t port = 0; port < READABLE_PORTS; port++) {
			if (!port_set_has(&dump->broadcast[s], port))
				continue;
			if (!has_ports)
				fprintf(file,
					"\nSwitch 0x%016" PRIx64 "\nLID    : Out Port(s)\n0x%04X :",
					switch_guid(dump, s), BROADCAST_MLID);
			has_ports = true;
			fprintf(file, " 0x%03X ", port);
		}
		if (has_ports)
			fputc('\n', file);
	}
}

static int dump_init(struct dump *dump)
{
	const struct routes *routes = &dump->routing->routes;
	size_t member_count = 0;

	if (links_init(&dump->links, dump->topology, routes) ||
	    sink_tree_init(&dump->tree, &dump->links))
		return -ENOMEM;
	dump->ends = links_end_ports(&dump->links, &dump->end_count);
	dump->owners = calloc(routes->first_lid + routes->lid_count + 1, sizeof(struct end_port *));
	dump->members = calloc(dump->end_count + 1, sizeof(*dump->members));
	dump->broadcast = calloc(routes->switch_count + 1, sizeof(*dump->broadcast));
	if (!dump->ends || !dump->owners || !dump->members || !dump->broadcast)
		return -ENOMEM;
	for (const struct end_port *end = dump->ends; end < dump->ends + dump->end_count; end++) {
		for (uint32_t offset = 0; offset < end->lid_count; offset++)
			dump->owners[end->lid + offset] = end;
		dump->top_lid = MAX(dump->top_lid, end->lid + end->lid_count - 1);
		if (end->is_host)
			dump->members[member_count++] = end->port;
	}
	return multicast_tree(dump->routing, dump->topology, BROADCAST_MLID, dump->members,
			      member_count, dump->broadcast);
}

static void dump_destroy(struct dump *dump)
{
	free(dump->broadcast);
	free(dump->members);
	free(dump->owners);
	free(dump->ends);
	sink_tree_destroy(&dump->tree);
	links_destroy(&dump->links);
}

static const struct dump_file {
	const char *name;
	void (*write)(FILE *file, struct dump *dump);
} dump_files[] = {
	{ SUBNET_LIST_FILE, write_links },
	{ UNICAST_FILE, write_unicast },
	{ "opensm.mcfdbs", write_multicast },
};

static void name_file(char path[PATH_BYTES], const char *folder, const struct dump_file *kind,
		      const char *suffix)
{
	(void)snprintf(path, PATH_BYTES, "%s/%s%s", folder, kind->name, suffix);
}

/* Drafts take their places only once all are whole, so a full disk spoils no earlier dump. */
static int settle_drafts(const char *folder, int status, struct error *err)
{
	char draft[PATH_BYTES], path[PATH_BYTES];

	for (size_t i = 0; i < ARRAY_SIZE(dump_files); i++) {
		name_file(draft, folder, &dump_files[i], DRAFT_SUFFIX);
		name_file(path, folder, &dump_files[i], "");
		if (status == 0 && rename(draft, path))
			status = fail(err, EIO, CANNOT_WRITE, path);
		if (status)
			(void)remove(draft);
	}
	return status;
}

static int write_draft(struct dump *dump, const char *folder, const struct dump_file *kind,
		       struct error *err)
{
	char path[PATH_BYTES];

	name_file(path, folder, kind, DRAFT_SUFFIX);

	FILE *file = fopen(path, "we");

	if (file) {
		kind->write(file, dump);

		const bool failed = ferror(file);

		if (fclose(file) == 0 && !failed)
			return 0;
	}
	return fail(err, EIO, CANNOT_WRITE, path);
}

int dump_write(const char *folder, const struct topology *topology, const struct routing *routing,
	       struct error *err)
{
	struct dump dump = { .topology = topology, .routing = routing };

	if (mkdir(folder, 0777) && errno != EEXIST)
		return fail(err, EIO, "cannot make %s: %m; give --dump another folder", folder);

	int status = dump_init(&dump) ? routing_out_of_memory(err) : 0;

	for (size_t i = 0; status == 0 && i < ARRAY_SIZE(dump_files); i++)
		status = write_draft(&dump, folder, &dump_files[i], err);
	dump_destroy(&dump);
	return settle_drafts(folder, status, err);
}
