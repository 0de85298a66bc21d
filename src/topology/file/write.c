/* topology/file/write.c: writes a topology in the format of ibnetdiscover. */
#include "base/clock.h"
#include "base/error.h"
#include "base/printable.h"
#include "topology/file/internal.h"
#include "topology/topology.h"

#include <inttypes.h>

static const struct {
	const char *keyword, *guid_setting;
	char letter;
} kinds[] = {
	[NODE_ADAPTER] = { "Ca", "caguid", 'H' },
	[NODE_SWITCH] = { "Switch", "switchguid", 'S' },
	[NODE_ROUTER] = { "Rt", "rtguid", 'R' },
};

void node_name_by_guid(const struct topology_node *node, char name[GUID_NAME_LENGTH + 1])
{
	(void)snprintf(name, GUID_NAME_LENGTH + 1, "%c-%016" PRIx64, kinds[node->kind].letter,
		       node->guid);
}

/* Whether a node's name is the one that another node gets if its own cannot be written. */
static bool names_another(const struct topology *topology, const char *name)
{
	const uint64_t guid =
		strlen(name) == GUID_NAME_LENGTH ? topology_read_guid(name + strlen("H-")) : 0;
	const uint32_t owner = guid ? topology_find_guid(topology, guid) : NO_NODE;

	return owner != NO_NODE && topology->nodes[owner].name != name;
}

/* ibsim keeps # and @ in names for its modules. */
static void write_name(const struct topology *topology, const struct topology_node *node, FILE *out)
{
	const bool is_safe = node->name && !strpbrk(node->name, "#@\"") &&
			     is_printable(node->name) && !names_another(topology, node->name);
	char by_guid[GUID_NAME_LENGTH + 1];

	node_name_by_guid(node, by_guid);
	fprintf(out, "\"%s\"", is_safe ? node->name : by_guid);
}

static void write_description(const struct topology_node *node, const char *unsafe, FILE *out)
{
	char text[sizeof(node->description)];

	memcpy(text, node->description, sizeof(text));
	for (char *at = text; (at = strpbrk(at, unsafe));)
		*at = ' ';
	fprintf(out, "\"%s\"", make_printable(text));
}

static void write_port_number(const struct topology *topology, uint32_t node, uint32_t number,
			      FILE *out)
{
	fprintf(out, "[%u]", number);
	if (topology->nodes[node].kind != NODE_SWITCH)
		fprintf(out, "(%" PRIx64 ") ", topology_port(topology, node, number)->guid);
}

static void write_spec(const struct link_spec *spec, FILE *out)
{
	if (!spec->mbps && !spec->has_delay && !spec->mtu && spec->error_rate <= 0)
		return;
	fputs(LINK_REMARK, out);
	if (spec->mbps)
		fprintf(out, " speed=%uMbit", spec->mbps);
	if (spec->has_delay)
		fprintf(out, " delay=%.15gns", (double)spec->delay_ps / PS_PER_NS);
	if (spec->mtu)
		fprintf(out, " mtu=%u", spec->mtu);
	if (spec->error_rate > 0)
		fprintf(out, " error_rate=%g", (double)spec->error_rate);
	fputc('\n', out);
}

static void write_port(const struct topology *topology, uint32_t node, uint32_t number, FILE *out)
{
	const struct topology_port *port = topology_port(topology, node, number);
	const struct topology_node *peer = &topology->nodes[port->peer_node];
	const uint32_t peer_end = peer->kind == NODE_SWITCH ? 0 : port->peer_port;

	write_port_number(topology, node, number, out);
	fputc('\t', out);
	write_name(topology, peer, out);
	write_port_number(topology, port->peer_node, port->peer_port, out);
	fputs("\t\t# ", out);
	if (topology->nodes[node].kind != NODE_SWITCH)
		fprintf(out, "lid %u lmc %u ", port->lid, port->lmc);
	/* ibsim takes any = on this line for an option. */
	write_description(peer, "\r\n\"=", out);
	fprintf(out, " lid %u %ux%s\n", topology_port(topology, port->peer_node, peer_end)->lid,
		port->lanes, link_speed_name(port->speed));
	write_spec(&port->spec, out);
}

static void write_node(const struct topology *topology, uint32_t index, FILE *out)
{
	const struct topology_node *node = &topology->nodes[index];
	const struct topology_port *ports = topology_port(topology, index, 0);

	fprintf(out, "\nvendid=0x%x\ndevid=0x%x\nsysimgguid=0x%" PRIx64 "\n%s=0x%" PRIx64,
		node->vendor_id, node->device_id, node->system_guid, kinds[node->kind].guid_setting,
		node->guid);
	if (node->kind == NODE_SWITCH)
		fprintf(out, "(%" PRIx64 ")", ports[0].guid);
	fprintf(out, "\n%s\t%u ", kinds[node->kind].keyword, node->port_count);
	write_name(topology, node, out);
	fputs("\t\t# ", out);
	write_description(node, "\r\n", out);
	if (node->kind == NODE_SWITCH)
		fprintf(out, " %s port 0 lid %u lmc %u", node->enhanced_port0 ? "enhanced" : "base",
			ports[0].lid, ports[0].lmc);
	fputc('\n', out);
	for (uint32_t number = 1; number <= node->port_count; number++)
		if (ports[number].peer_node != NO_NODE)
			write_port(topology, index, number, out);
}

static bool has_wide_lids(const struct topology *topology)
{
	for (uint32_t i = 0; i < topology->port_count; i++)
		if (topology->ports[i].lid > TOPOLOGY_MAX_LID)
			return true;
	return false;
}

void topology_write(const struct topology *topology, FILE *out)
{
	const struct topology_counts counts = topology_count(topology);

	if (topology->is_ethernet)
		fputs(ETHERNET_REMARK "\n", out);
	fprintf(out, "#\n# Topology file: %u hosts, %u switches, %u links\n#\n", counts.adapters,
		counts.switches, counts.links);
	if (has_wide_lids(topology))
		fputs(WIDE_LIDS_REMARK "\n", out);
	for (uint32_t node = 0; node < topology->node_count; node++)
		write_node(topology, node, out);
}
