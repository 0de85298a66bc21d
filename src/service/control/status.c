/* service/control/status.c: describes a fabric: its nodes, resources, topology and log. */
#include "base/clock.h"
#include "base/netdev.h"
#include "client/control_values.h"
#include "client/directory.h"
#include "client/options.h"
#include "client/stacks.h"
#include "core/cq.h"
#include "datapath/adapter.h"
#include "datapath/explain.h"
#include "datapath/port.h"
#include "mgmt/stack.h"
#include "net/cable.h"
#include "net/capture.h"
#include "net/fabric.h"
#include "net/timeline.h"
#include "service/control/commands.h"
#include "service/service.h"
#include "topology/topology.h"

#include <arpa/inet.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static const char *const lifetime_names[] = {
	[LIFETIME_AUTOMATIC] = "automatic",
	[LIFETIME_PERSISTENT] = "persistent",
	[LIFETIME_PRIVATE] = "private",
};

static json_t *describe_use(json_int_t used, json_int_t limit)
{
	return json_pack("{sI sI}", "used", used, "limit", limit);
}

static json_t *describe_extents(const struct buddy *buddy, json_int_t unit)
{
	return describe_use(buddy->used * unit, unit << buddy->order);
}

static uint32_t count_event_queues(const struct device *device)
{
	uint64_t in_use = 0;

	list_for_each(context, &device->contexts, struct ucontext, link)
		list_for_each(cq, &context->resources[RESOURCE_CQ], struct cq_record, resource.link)
			in_use |= UINT64_C(1) << cq->comp_vector;
	return (uint32_t)__builtin_popcountll(in_use);
}

/* Describes the further tables that an adapter divides among its functions. Each port has one MAC.
 */
static json_t *describe_shares(const struct device *device)
{
	const struct hca *hca = device->hca;
	json_int_t gids = 0, gid_room = 0;
	struct gid_entry entry;

	for (const struct port *port = hca->ports; port < hca->ports + hca->port_count; port++) {
		gid_room += port->gid_count;
		for (uint32_t index = 0; index < port->gid_count; index++)
			gids += port_gid_query(port, index, &entry) == 0;
	}
	return json_pack("{so so so}", "event_queues",
			 describe_use(count_event_queues(device), device_comp_vectors(device)),
			 "source_macs",
			 describe_use(hca->port_count,
				      function_share(device->identity.function, MACHINE_MAX_PORTS)),
			 "gids", describe_use(gids, gid_room));
}

static json_t *describe_resources(const struct device *device)
{
	json_t *resources = json_object();

	for (int kind = RESOURCE_KINDS - 1; kind >= 0; kind--) {
		const struct bitmap *numbers = &device->pools[kind].numbers;

		json_object_set_new(resources, resource_kind_name((enum resource_kind)kind),
				    describe_use(numbers->used, numbers->count));
	}
	if (adapter_has_qp_type(device_adapter(device), IBV_QPT_XRC_RECV))
		json_object_set_new(resources, "xrcd",
				    describe_use(device->xrc_domains.numbers.used,
						 device->xrc_domains.numbers.count));
	if (device_adapter(device)->memory_bytes)
		json_object_set_new(resources, "dm_bytes",
				    describe_use(device->memory.used_bytes,
						 device_adapter(device)->memory_bytes));
	json_object_set_new(resources, "multicast_groups",
			    describe_use(device->group_count, device_limit(device, LIMIT_GROUPS)));
	json_object_set_new(resources, "translation_pages",
			    describe_extents(&device->translations, 1));
	json_object_set_new(resources, "responder_entries",
			    describe_extents(&device->responder, HCA_RESPONDER_UNIT));
	if (device_adapter(device)->pci_virtual_device)
		json_object_update_new(resources, describe_shares(device));
	return resources;
}

/* Spells a GUID as ibv_devinfo does. */
static json_t *describe_device_guid(uint64_t guid)
{
	return json_sprintf("%04" PRIx16 ":%04" PRIx16 ":%04" PRIx16 ":%04" PRIx16,
			    (uint16_t)(guid >> 48), (uint16_t)(guid >> 32), (uint16_t)(guid >> 16),
			    (uint16_t)guid);
}

static json_t *describe_drops(const struct device *device)
{
	json_int_t malformed = 0, bad_crc = 0, unknown_qp = 0, overflow = 0, undeliverable = 0;

	for (uint8_t port = 1; port <= device->hca->port_count; port++) {
		const uint64_t *hw_counters = hca_port(device->hca, port)->hw_counters;
		const uint64_t *counters = device_port_counters(device, port)->values;

		malformed += (json_int_t)hw_counters[HW_MALFORMED];
		bad_crc += (json_int_t)hw_counters[HW_BAD_CRC];
		unknown_qp += (json_int_t)hw_counters[HW_UNKNOWN_QP];
		overflow += (json_int_t)counters[COUNTER_BUFFER_OVERRUNS];
		undeliverable += (json_int_t)counters[COUNTER_XMIT_DISCARDS];
	}
	return json_pack("{sI sI sI sI sI}", "malformed", malformed, "bad_crc", bad_crc,
			 "unknown_qp", unknown_qp, "overflow", overflow, "undeliverable",
			 undeliverable);
}

/* Returns NULL unless the adapter is divided into functions. */
static json_t *describe_function(const struct device *device)
{
	const struct function function = device->identity.function;

	if (!function.virtual_count)
		return NULL;
	return json_pack("{si ss si}", "number", function.number, "physical",
			 device_functions(device)[0]->identity.name, "service_levels",
			 device->identity.service_levels);
}

static json_t *describe_device(const struct device *device, bool with_resources)
{
	return json_pack("{ss so so* so* so*}", "name", device->identity.name, "guid",
			 describe_device_guid(device->identity.guid), "function",
			 describe_function(device), "resources",
			 with_resources ? describe_resources(device) : NULL, "dropped",
			 with_resources ? describe_drops(device) : NULL);
}

static json_t *describe_node(const struct node *node, bool with_resources)
{
	json_t *devices = json_array();
	const struct wire_address known = { .gid = node_public_gid(node, 0) };
	char address[WIRE_ADDRESS_TEXT_SIZE];

	for (uint32_t i = 0; i < node->device_count; i++)
		json_array_append_new(devices, describe_device(node->devices[i], with_resources));
	wire_address_format(&known, address);

	json_t *guid = json_object_get(json_array_get(devices, 0), "guid");

	return json_pack("{so sO? ss ss sI so}", "name", describe_text(node->name), "guid", guid,
			 "address", address, "interface", node->interface, "programs",
			 (json_int_t)node->program_count, "devices", devices);
}

static json_t *list_nodes(const struct fabric *fabric, bool with_resources)
{
	json_t *nodes = json_array();

	for (uint32_t i = 0; i < fabric->node_count; i++)
		json_array_append_new(nodes, describe_node(fabric->nodes[i], with_resources));
	return nodes;
}

/* Describes the LID of the node's first port that has one, or 0. Ethernet has none to show. */
static json_t *first_lid(const struct subnet_node *place)
{
	if (!fabric_is_managed(place->subnet->fabric))
		return NULL;
	for (uint32_t number = 0; number <= place->port_count; number++)
		if (place->ports[number].lid)
			return json_integer(place->ports[number].lid);
	return json_integer(0);
}

/* An Ethernet switch has no RDMA device, and no address that programs could use. */
static bool can_have_device(const struct subnet_node *place)
{
	return place->kind != NODE_SWITCH || fabric_is_managed(place->subnet->fabric);
}

static json_t *describe_adapter(const struct subnet_node *place)
{
	const struct topology_node *facts = subnet_node_facts(place);
	char name[IBV_SYSFS_NAME_MAX];

	subnet_node_device_name(place, name);
	return json_pack("{ss? so so so so*}", "name", can_have_device(place) ? name : NULL, "guid",
			 describe_device_guid(facts->guid), "node",
			 describe_text(facts->name ?: facts->description), "description",
			 describe_text(facts->description), "lid", first_lid(place));
}

/* Describes a host as describe_node would, without making its devices. */
static json_t *describe_host(const struct subnet_node *first)
{
	const struct topology_node *facts = subnet_node_facts(first);
	const struct in_addr address = node_address_of(first->host_number);
	char text[INET_ADDRSTRLEN];
	json_t *devices = json_array();
	int ports = 0;

	for (const struct subnet_node *place = first; place; place = subnet_node_next(place)) {
		json_array_append_new(devices, describe_adapter(place));
		for (uint32_t i = 1; place->device && i < node_functions(place->device->node); i++)
			json_array_append_new(
				devices,
				describe_device(device_functions(place->device)[i], false));
		ports += place->port_count;
	}
	return json_pack(
		"{so so ss? ss? sI so ss so si so*}", "name",
		describe_text(subnet_host_name(first)), "guid", describe_device_guid(facts->guid),
		"address",
		can_have_device(first) ? inet_ntop(AF_INET, &address, text, sizeof(text)) : NULL,
		"interface", can_have_device(first) ? NETDEV_NAME : NULL, "programs",
		(json_int_t)(first->device ? first->device->node->program_count : 0), "devices",
		devices, "kind", describe_node_kind(first->kind), "description",
		describe_text(facts->description), "ports", ports, "lid", first_lid(first));
}

static json_t *list_places(const struct subnet *subnet)
{
	json_t *nodes = json_array();

	for (uint32_t i = 0; i < subnet->topology.node_count; i++)
		if (subnet->topology.nodes[i].host == i)
			json_array_append_new(nodes, describe_host(&subnet->nodes[i]));
	return nodes;
}

json_t *describe_nodes(const struct fabric *fabric)
{
	return json_pack("{so}", "nodes",
			 fabric_has_subnet(fabric) ? list_places(fabric->subnet)
						   : list_nodes(fabric, false));
}

static json_t *describe_subnet(const struct subnet *subnet)
{
	int links = 0, up = 0, active = 0;

	for (uint32_t i = 0; i < subnet->topology.port_count; i++) {
		const struct subnet_port *port = &subnet->ports[i];

		if (!port->peer || port->peer < port)
			continue;
		links++;
		up += port->phys_state == PORT_PHYS_LINK_UP;
		active += port->state == IBV_PORT_ACTIVE && port->peer->state == IBV_PORT_ACTIVE;
	}
	return json_pack("{si si si si si}", "nodes", subnet->topology.node_count, "switches",
			 subnet->switch_count, "links", links, "links_up", up, "links_active",
			 active);
}

static json_t *list_captures(const struct fabric *fabric)
{
	json_t *captures = json_array();

	list_for_each(file, capture_files(fabric->capture), struct capture_file, link)
		json_array_append_new(captures,
				      json_pack("{so sI ss?}", "file", describe_text(file->name),
						"bytes", (json_int_t)file->written_bytes, "stopped",
						file->stopped));
	return captures;
}

json_t *describe_service(const struct service *service)
{
	json_t *status = json_object();

	json_object_set_new(status, "fabric",
			    json_string(directory_fabric_name(service->directory)));
	json_object_set_new(status, "pid", json_integer(getpid()));
	json_object_set_new(status, "version", json_string(VERBFAB_VERSION));
	json_object_set_new(status, "directory", describe_text(service->directory));
	json_object_set_new(status, "lifetime", json_string(lifetime_names[service->lifetime]));
	json_object_set_new(status, "options", fabric_options_describe(&service->fabric->options));
	if (service->scheduler)
		json_object_set_new(
			status, "simulated_ns",
			json_integer((json_int_t)(timeline_now_ps(service->fabric->timeline) /
						  PS_PER_NS)));
	json_object_set_new(status, "captures", list_captures(service->fabric));
	json_object_set_new(status, "runs", json_integer(service_run_count(service)));
	json_object_set_new(status, "programs", json_integer(programs_count(service->programs)));
	if (fabric_has_subnet(service->fabric))
		json_object_set_new(status, "subnet", describe_subnet(service->fabric->subnet));
	if (stack_of(service->fabric)->sm)
		json_object_set_new(status, "manager", manager_control_describe(service->fabric));
	json_object_set_new(status, "nodes", list_nodes(service->fabric, true));
	return status;
}

static struct topology_port present_facts(const struct subnet_port *port)
{
	struct topology_port facts = *subnet_port_facts(port);

	facts.lid = fabric_is_managed(port->node->subnet->fabric) ? port->lid : 0;
	facts.lmc = port->lmc;
	facts.lanes = port->lanes;
	facts.speed = port->speed;
	if (port->state == IBV_PORT_DOWN)
		facts.peer_node = NO_NODE;
	if (facts.spec.mbps)
		facts.spec.mbps = subnet_port_mbps(port);
	return facts;
}

static json_t *dump_text(const struct topology *topology)
{
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return NULL;
	topology_write(topology, out);

	json_t *result = fclose(out) ? NULL : json_pack("{ss%}", "text", text, length);

	free(text);
	return result;
}

static json_t *dump_port(const struct topology *topology, uint32_t node, uint32_t number)
{
	const struct topology_port *port = topology_port(topology, node, number);
	json_t *link = NULL;

	if (port->peer_node != NO_NODE)
		link = json_pack("{ss? si si ss}", "node", topology->nodes[port->peer_node].name,
				 "port", port->peer_port, "lanes", port->lanes, "speed",
				 link_speed_name(port->speed));
	return json_pack("{si so si si so?}", "number", (int)number, "guid",
			 describe_guid(port->guid), "lid", (int)port->lid, "lmc", port->lmc, "link",
			 link);
}

static json_t *dump_node(const struct topology *topology, uint32_t index)
{
	const struct topology_node *node = &topology->nodes[index];
	json_t *ports = json_array();

	for (uint32_t number = node->kind != NODE_SWITCH; number <= node->port_count; number++)
		json_array_append_new(ports, dump_port(topology, index, number));
	return json_pack("{ss? ss ss so so si si so}", "name", node->name, "kind",
			 describe_node_kind(node->kind), "description", node->description, "guid",
			 describe_guid(node->guid), "system_guid", describe_guid(node->system_guid),
			 "vendor_id", (int)node->vendor_id, "device_id", node->device_id, "ports",
			 ports);
}

static json_t *dump_nodes(const struct topology *topology)
{
	json_t *nodes = json_array();

	for (uint32_t node = 0; node < topology->node_count; node++)
		json_array_append_new(nodes, dump_node(topology, node));
	return json_pack("{so}", "nodes", nodes);
}

struct topology present_topology(const struct subnet *subnet)
{
	struct topology present = subnet->topology;

	present.is_ethernet = subnet->fabric->link_layer->port.has_ip_gids;
	present.ports = calloc(present.port_count, sizeof(*present.ports));
	for (uint32_t index = 0; present.ports && index < present.port_count; index++)
		present.ports[index] = present_facts(&subnet->ports[index]);
	return present;
}

json_t *dump_subnet(const struct subnet *subnet, bool as_text)
{
	const struct topology present = present_topology(subnet);

	if (!present.ports)
		return NULL;

	json_t *result = as_text ? dump_text(&present) : dump_nodes(&present);

	free(present.ports);
	return result;
}

static json_t *describe_entry(const struct registry *registry, const struct explanation *entry)
{
	const struct device *device =
		entry->device < registry->device_count ? registry->devices[entry->device] : NULL;
	const uint64_t now_ns = registry_read_clock_ns(registry);
	/* A thread of a timed fabric may be ahead of the clock. */
	const double age_s = (double)(int64_t)(now_ns - entry->time_ns) / NS_PER_S;

	return json_pack("{sf sf ss ss? so? ss? so? so? so sb}", "time",
			 (double)registry_time_of_day_ns(registry) / NS_PER_S - age_s, "age_s",
			 MAX(age_s, 0.0), "kind", explain_kind_name(entry->kind), "id",
			 finding_id(entry->finding), "node",
			 device && device->node ? describe_text(device->node->name) : NULL,
			 "device", device ? device->identity.name : NULL, "pid",
			 entry->pid ? json_integer(entry->pid) : NULL, "qpn",
			 entry->qpn ? json_integer(entry->qpn) : NULL, "text",
			 describe_text(entry->text), "suppressed", entry->is_suppressed);
}

/* The stacks of a whole log would hold the service up. */
#define ENTRIES_WITH_STACKS 128

json_t *log_control_describe(struct registry *registry, const char *id, bool with_stacks)
{
	const uint64_t first = explain_first(&registry->view), end = explain_end(&registry->view);
	json_t *entries = json_array();
	struct explanation entry;

	for (uint64_t number = first; number < end && !(id && json_array_size(entries)); number++) {
		if (!explain_read(&registry->view, number, &entry) ||
		    (id && strcmp(id, finding_id(entry.finding) ?: "") != 0))
			continue;

		json_t *described = describe_entry(registry, &entry);

		if (with_stacks && end - number <= ENTRIES_WITH_STACKS)
			json_object_set_new(described, "stacks",
					    describe_stacks(&registry->view, &entry.stacks));
		json_array_append_new(entries, described);
	}
	return json_pack("{so sI}", "entries", entries, "lost", (json_int_t)first);
}
