#include "cli/route/subnet_list.h"

#include "base/printable.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define MAX_FILE_BYTES (UINT32_C(512) << 20)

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

void subnet_list_write(FILE *file, const struct topology *topology)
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

/* One end of a link. */
struct listed_end {
	struct topology_node node;
	uint64_t port_guid, lid, number;
};

static char *skip_blanks(char *text)
{
	return text + strspn(text, " \t");
}

/* Takes the next "KEY:HEX". */
static bool take_field(char **rest, const char *key, uint64_t most, uint64_t *value)
{
	char *start = strcasestr(*rest, key);

	if (!start)
		return false;
	start += strlen(key);
	errno = 0;
	*value = strtoull(start, rest, 16);
	return *rest != start && (**rest == ' ' || **rest == '\t') && !errno && *value <= most;
}

static bool take_kind(char **rest, struct topology_node *node)
{
	char *brace = strchr(*rest, '{');

	if (!brace)
		return false;
	*rest = skip_blanks(brace + 1);
	for (int kind = NODE_ADAPTER; kind <= NODE_ROUTER; kind++)
		if (strncasecmp(*rest, kind_names[kind], 2) == 0)
			node->kind = (uint8_t)kind;
	return node->kind;
}

static bool take_description(char **rest, struct topology_node *node)
{
	char *start = strchr(*rest, '{');
	char *end = start ? strchr(start, '}') : NULL;

	while (end && strncasecmp(skip_blanks(end + 1), "LID:", strlen("LID:")) != 0)
		end = strchr(end + 1, '}');
	if (!end)
		return false;
	start++;
	memcpy(node->description, start, text_fit(start, (size_t)(end - start), DESCRIPTION_BYTES));
	*rest = end;
	return true;
}

static bool take_end(char **rest, struct listed_end *end)
{
	uint64_t port_count;

	if (!take_kind(rest, &end->node) ||
	    !take_field(rest, "Ports:", TOPOLOGY_MAX_PORTS, &port_count))
		return false;
	end->node.port_count = (uint8_t)port_count;
	return take_field(rest, "SystemGUID:", UINT64_MAX, &end->node.system_guid) &&
	       take_field(rest, "NodeGUID:", UINT64_MAX, &end->node.guid) &&
	       take_field(rest, "PortGUID:", UINT64_MAX, &end->port_guid) &&
	       take_description(rest, &end->node) &&
	       take_field(rest, "LID:", TOPOLOGY_MAX_LID, &end->lid) &&
	       take_field(rest, "PN:", port_count, &end->number) && end->number;
}

static int add_end(struct topology *topology, const struct listed_end *end, struct port_ref *at,
		   struct error *err)
{
	const uint32_t known = topology_find_guid(topology, end->node.guid);
	const int index =
		known == NO_NODE ? topology_add_node(topology, &end->node, err) : (int)known;

	if (index < 0)
		return index;
	*at = (struct port_ref){ (uint32_t)index, (uint8_t)end->number };

	const struct topology_node *node = &topology->nodes[index];

	if (node->kind != end->node.kind || node->port_count != end->node.port_count)
		return fail(err, EINVAL, "node %#" PRIx64 " had another kind or size before",
			    node->guid);

	struct topology_port *port = port_with_lid(topology, *at);

	if (port->lid && port->lid != end->lid)
		return fail(err, EINVAL, "node %#" PRIx64 " had LID 0x%04X before", node->guid,
			    port->lid);
	port->lid = (uint32_t)end->lid;
	port->guid = end->port_guid;
	return 0;
}

static int add_link(struct topology *topology, char *line, struct error *err)
{
	struct listed_end ends[2] = { 0 };
	struct port_ref a, b;

	if (!take_end(&line, &ends[0]) || !take_end(&line, &ends[1]))
		return fail(err, EINVAL,
			    "this is not a whole link, as in \"{ SW Ports:24 ... "
			    "LID:0001 PN:01 } { CA ... }\"");
	if (add_end(topology, &ends[0], &a, err) || add_end(topology, &ends[1], &b, err))
		return -err->code;

	const struct topology_port *near = topology_port(topology, a.node, a.port);

	if (near->peer_node == b.node && near->peer_port == b.port)
		return 0;
	if (near->peer_node != NO_NODE ||
	    topology_port(topology, b.node, b.port)->peer_node != NO_NODE)
		return fail(err, EINVAL, "one of these ports has another cable on an earlier line");
	topology_connect(topology, a, b, DEFAULT_LANES, SPEED_SDR);
	return 0;
}

int subnet_list_read(struct topology *topology, const char *path, struct error *err)
{
	struct text text;
	struct error cause;
	int status = text_read(&text, path, MAX_FILE_BYTES, err);

	if (status)
		return status;
	/* Any other line is a comment, or came from the terminal. */
	for (char *line; status == 0 && (line = text_next_line(&text));)
		if (line[0] != '#' && (line[0] == '{' || strcasestr(line, "NodeGUID:")) &&
		    add_link(topology, line, &cause))
			status = fail(err, cause.code, "%s:%u: %s; have OpenSM dump it again", path,
				      text.line, cause.text);
	if (status == 0 && !topology->node_count)
		status = fail(err, EINVAL, "%s lists no link; give the file that OpenSM dumped",
			      path);
	text_release(&text);
	return status;
}
