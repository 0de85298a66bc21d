/* service/control/traffic.c: a snapshot of what nodes, ports, links and queue pairs have
 * carried. */
#include "client/control_values.h"
#include "client/directory.h"
#include "core/qp.h"
#include "mgmt/pma/pma.h"
#include "service/control/commands.h"
#include "service/service.h"
#include "topology/topology.h"

#include <stdlib.h>

struct candidate {
	const struct qp_summary *summary;
	uint64_t growth; /* since the snapshot before */
};

static const char *type_name(enum ibv_qp_type type)
{
	if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
		return "XRC";
	if (type == QPT_DCI || type == QPT_DCT)
		return type == QPT_DCI ? "DCI" : "DCT";
	return type == IBV_QPT_RC ? "RC" : type == IBV_QPT_UC ? "UC" : "UD";
}

static void set_count(json_t *row, const char *key, uint64_t count)
{
	json_object_set_new_nocheck(row, key, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

/* Adds the counts to `row`, and returns it. */
static json_t *traffic_add_counts(json_t *row, const struct usage *usage)
{
	set_count(row, "sent_bytes", usage->sent.bytes);
	set_count(row, "received_bytes", usage->received.bytes);
	set_count(row, "sent_packets", usage->sent.packets);
	set_count(row, "received_packets", usage->received.packets);
	set_count(row, "errors", usage->errors);
	set_count(row, "retransmissions", usage->retransmissions);
	return row;
}

static json_t *describe_owner(const struct device *device)
{
	return describe_text(device->place ? subnet_node_name(device->place) : device->node->name);
}

static json_t *describe_qp(const struct qp_summary *qp)
{
	json_t *row =
		json_pack("{so ss si si ss ss si so* so* so*}", "node", describe_owner(qp->device),
			  "device", qp->device->identity.name, "port", qp->port, "qpn", qp->qpn,
			  "type", type_name(qp->type), "state", qp_state_word(qp->state), "pid",
			  qp->pid, "peer_node", qp->peer ? describe_owner(qp->peer) : NULL,
			  "peer_qpn", qp->peer_qpn ? json_integer(qp->peer_qpn) : NULL, "ended",
			  qp->ended_s > 0 ? json_real(qp->ended_s) : NULL);

	return traffic_add_counts(row, &qp->usage);
}

static uint64_t activity(const struct usage *usage)
{
	return usage_bytes(usage) + usage->errors + usage->retransmissions;
}

static int errors_then_busiest(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	const uint64_t total_a = activity(&a->summary->usage);
	const uint64_t total_b = activity(&b->summary->usage);

	if (!a->summary->usage.errors != !b->summary->usage.errors)
		return a->summary->usage.errors ? -1 : 1;
	if (a->growth != b->growth)
		return a->growth < b->growth ? 1 : -1;
	return (total_a < total_b) - (total_a > total_b);
}

static size_t find_candidates(const struct device *device, bool active_only,
			      struct candidate *candidates)
{
	const struct pool *qps = &device->pools[RESOURCE_QP];
	size_t count = 0;

	for (uint32_t i = 0; i < qps->capacity; i++) {
		struct qp_record *record = pool_find(qps, qps->numbers.first + i);

		if (!record)
			continue;
		qp_summarize(record);

		const uint64_t total = activity(&record->summary.usage);

		if (total || !active_only)
			candidates[count++] = (struct candidate){ &record->summary,
								  total - record->activity_seen };
		record->activity_seen = total;
	}
	return count;
}

static void traffic_add_qps(json_t *snapshot, const struct registry *registry, bool active_only,
			    size_t most)
{
	size_t capacity = 1, count = 0;

	for (uint32_t i = 0; i < registry->device_count; i++)
		capacity += registry->devices[i]->pools[RESOURCE_QP].numbers.used;

	struct candidate *candidates = calloc(capacity, sizeof(*candidates));
	json_t *rows = json_array();

	for (uint32_t i = 0; candidates && i < registry->device_count; i++)
		count += find_candidates(registry->devices[i], active_only, candidates + count);
	if (count > most)
		qsort(candidates, count, sizeof(*candidates), errors_then_busiest);
	for (size_t i = 0; i < MIN(count, most); i++)
		json_array_append_new(rows, describe_qp(candidates[i].summary));
	set_count(snapshot, "qps_left_out",
		  (candidates ? count : capacity - 1) - json_array_size(rows));
	json_object_set_new(snapshot, "qps", rows);
	free(candidates);
}

static void traffic_add_ended_qps(json_t *snapshot, const struct registry *registry)
{
	const struct ended_qps *ended = &registry->ended_qps;
	const uint64_t first = ended->count - MIN(ended->count, ENDED_QPS_KEPT);
	json_t *rows = json_array();

	for (uint64_t i = first; i < ended->count; i++)
		json_array_append_new(rows, describe_qp(&ended->kept[i % ENDED_QPS_KEPT]));
	json_object_set_new(snapshot, "ended_qps", rows);
	set_count(snapshot, "ended_qps_left_out", first);
}

struct snapshot {
	bool active_only;
	json_t *nodes, *ports, *links;
	struct link_rate *usual_rates; /* see topology_find_slow_links; may be NULL */
};

/* An adapter's errors that no port counter has. */
static const struct {
	const char *name;
	uint32_t counter;
} adapter_errors[] = {
	{ "QPErrors", HW_QP_ERROR },
	{ "UnknownQPPackets", HW_UNKNOWN_QP },
	{ "MalformedPackets", HW_MALFORMED },
};

#define ERROR_COUNTERS (PORT_COUNTERS + ARRAY_SIZE(adapter_errors))

static const char *const buffer_counter_names[BUFFER_COUNTERS] = {
	[BUFFER_PAUSES_SENT] = "pauses_sent",
	[BUFFER_PAUSES_RECEIVED] = "pauses_received",
	[BUFFER_ECN_MARKS] = "ecn_marks",
	[BUFFER_PFC_STORMS] = "pfc_storms",
};

/* A reading holds the counts of one port, or the sum of a node's ports. */
struct reading {
	struct usage usage;
	bool is_active;
	uint64_t xmit_wait;
	uint64_t buffer[BUFFER_COUNTERS];
	uint64_t errors[ERROR_COUNTERS]; /* by port counter, and then as `adapter_errors` */
};

static bool counts_errors(enum port_counter counter)
{
	switch (counter) {
	case COUNTER_XMIT_BYTES:
	case COUNTER_RCV_BYTES:
	case COUNTER_XMIT_PACKETS:
	case COUNTER_RCV_PACKETS:
	case COUNTER_UNICAST_XMIT_PACKETS:
	case COUNTER_UNICAST_RCV_PACKETS:
	case COUNTER_MULTICAST_XMIT_PACKETS:
	case COUNTER_MULTICAST_RCV_PACKETS:
	case COUNTER_XMIT_WAIT:
		return false;
	default:
		return true;
	}
}

/* `port` is the device's, and NULL where there is no device. */
static struct reading read_port(const struct port_counters *counters, const struct port *port)
{
	const uint64_t *values = counters->values;
	struct reading reading = {
		.usage.sent = { values[COUNTER_XMIT_PACKETS], values[COUNTER_XMIT_BYTES] },
		.usage.received = { values[COUNTER_RCV_PACKETS], values[COUNTER_RCV_BYTES] },
		.usage.retransmissions = port ? port->hw_counters[HW_RETRANSMISSION] : 0,
		.xmit_wait = values[COUNTER_XMIT_WAIT],
	};

	memcpy(reading.buffer, counters->buffer, sizeof(reading.buffer));
	for (enum port_counter counter = 0; counter < PORT_COUNTERS; counter++)
		reading.errors[counter] = counts_errors(counter) ? values[counter] : 0;
	for (size_t i = 0; port && i < ARRAY_SIZE(adapter_errors); i++)
		reading.errors[PORT_COUNTERS + i] = port->hw_counters[adapter_errors[i].counter];
	for (size_t i = 0; i < ERROR_COUNTERS; i++)
		reading.usage.errors += reading.errors[i];
	reading.is_active = counters->has_carried_data || reading.usage.errors ||
			    reading.usage.retransmissions || reading.xmit_wait;
	return reading;
}

/* This avoids subnet_port_counters, which would give every idle port memory. */
static struct reading read_subnet_port(const struct subnet_port *port)
{
	const struct device *device = port->node->device;
	const uint8_t number = subnet_device_port(port);

	if (device && subnet_port_is_end(port))
		return read_port(device_port_counters(device, number),
				 hca_port(device->hca, number));
	return port->counters ? read_port(port->counters, NULL) : (struct reading){ 0 };
}

static bool is_wanted(const struct snapshot *snapshot, const struct reading *reading)
{
	return reading->is_active || !snapshot->active_only;
}

static void add_reading(struct reading *sum, const struct reading *part)
{
	usage_add(&sum->usage, &part->usage);
	sum->is_active |= part->is_active;
	sum->xmit_wait += part->xmit_wait;
	for (size_t i = 0; i < BUFFER_COUNTERS; i++)
		sum->buffer[i] += part->buffer[i];
	for (size_t i = 0; i < ERROR_COUNTERS; i++)
		sum->errors[i] += part->errors[i];
}

static json_t *describe_errors(const struct reading *reading)
{
	json_t *errors = json_object();

	for (uint32_t i = 0; i < ERROR_COUNTERS; i++)
		if (reading->errors[i])
			set_count(errors,
				  i < PORT_COUNTERS ? port_counter_name(i)
						    : adapter_errors[i - PORT_COUNTERS].name,
				  reading->errors[i]);
	return errors;
}

static void add_row(json_t *rows, json_t *row, const struct reading *reading)
{
	set_count(row, "xmit_wait", reading->xmit_wait);
	for (size_t i = 0; i < BUFFER_COUNTERS; i++)
		if (reading->buffer[i])
			set_count(row, buffer_counter_names[i], reading->buffer[i]);
	if (reading->usage.errors)
		json_object_set_new(row, "errors_by_counter", describe_errors(reading));
	json_array_append_new(rows, traffic_add_counts(row, &reading->usage));
}

static void add_device_ports(struct snapshot *snapshot, const struct device *device,
			     struct reading *sum)
{
	for (uint8_t i = 0; i < device->hca->port_count; i++) {
		const struct port *port = &device->hca->ports[i];
		const struct reading reading =
			read_port(device_port_counters(device, port->number), port);

		add_reading(sum, &reading);
		if (is_wanted(snapshot, &reading))
			add_row(snapshot->ports,
				json_pack("{so ss si ss}", "node",
					  describe_text(device->node->name), "device",
					  device->identity.name, "port", port->number, "state",
					  describe_port_state(port->state)),
				&reading);
	}
}

static void add_host(struct snapshot *snapshot, const struct node *node)
{
	struct reading sum = { 0 };

	for (uint32_t i = 0; i < node->device_count; i++)
		add_device_ports(snapshot, node->devices[i], &sum);
	if (is_wanted(snapshot, &sum))
		add_row(snapshot->nodes,
			json_pack("{so ss}", "name", describe_text(node->name), "kind",
				  describe_node_kind(NODE_ADAPTER)),
			&sum);
}

static json_t *describe_ends(const struct subnet_port *port, const char *state)
{
	const struct subnet_port *peer = port->peer;

	return json_pack("{so si ss so* so*}", "node", describe_text(subnet_node_name(port->node)),
			 "port", port->number, "state", state, "peer_node",
			 peer ? describe_text(subnet_node_name(peer->node)) : NULL, "peer_port",
			 peer ? json_integer(peer->number) : NULL);
}

static void add_link(struct snapshot *snapshot, const struct subnet_port *port, struct reading link)
{
	struct reading far = read_subnet_port(port->peer);
	const bool is_up = port->phys_state == PORT_PHYS_LINK_UP;
	const struct link_rate usual =
		snapshot->usual_rates ? snapshot->usual_rates[port - port->node->subnet->ports]
				      : (struct link_rate){ 0 };
	char name[LINK_RATE_NAME_SIZE];

	/* The near end has counted the traffic already. */
	far.usage.sent = far.usage.received = (struct traffic){ 0 };
	add_reading(&link, &far);
	if (!is_wanted(snapshot, &link))
		return;

	json_t *row = describe_ends(port, is_up ? "up" : "down");

	json_object_set_new(row, "lanes", json_integer(port->lanes));
	json_object_set_new(row, "speed", json_string(link_speed_name(port->speed)));
	json_object_set_new(row, "rate",
			    json_string(subnet_port_rate_name(
				    port, (struct link_rate){ port->lanes, port->speed }, name)));
	if (usual.lanes)
		json_object_set_new(row, "slower_than",
				    json_string(subnet_port_rate_name(port, usual, name)));
	add_row(snapshot->links, row, &link);
}

static void add_subnet_port(struct snapshot *snapshot, const struct subnet_port *port,
			    struct reading *sum)
{
	const struct reading reading = read_subnet_port(port);

	add_reading(sum, &reading);
	if (port->peer && port < port->peer)
		add_link(snapshot, port, reading);
	if (!is_wanted(snapshot, &reading))
		return;

	json_t *row = describe_ends(port, describe_port_state(port->state));

	if (port->lid && fabric_is_managed(port->node->subnet->fabric))
		json_object_set_new(row, "lid", json_integer(port->lid));
	add_row(snapshot->ports, row, &reading);
}

static void add_subnet_node(struct snapshot *snapshot, const struct subnet_node *node)
{
	struct reading sum = { 0 };

	for (uint32_t number = node->kind != NODE_SWITCH; number <= node->port_count; number++)
		add_subnet_port(snapshot, &node->ports[number], &sum);
	if (is_wanted(snapshot, &sum))
		add_row(snapshot->nodes,
			describe_topology_node(&node->subnet->topology, node->index), &sum);
}

static void add_subnet(struct snapshot *snapshot, const struct subnet *subnet)
{
	const struct topology present = present_topology(subnet);

	snapshot->usual_rates = present.ports ? topology_find_slow_links(&present) : NULL;
	for (uint32_t i = 0; i < present.node_count; i++)
		add_subnet_node(snapshot, &subnet->nodes[i]);
	if (!snapshot->active_only)
		describe_chassis(snapshot->nodes, &subnet->topology);
	free(snapshot->usual_rates);
	free(present.ports);
}

json_t *describe_traffic(const struct service *service, const json_t *request)
{
	const struct fabric *fabric = service->fabric;
	const json_t *most = json_object_get(request, "max_qps");
	struct snapshot snapshot = { json_is_true(json_object_get(request, "active_only")),
				     json_array(), json_array(), json_array(), NULL };

	registry_update_counters(fabric->registry);

	json_t *result =
		json_pack("{so sI sI sb so so so}", "fabric",
			  describe_text(directory_fabric_name(service->directory)), "clock_ns",
			  (json_int_t)registry_read_clock_ns(fabric->registry), "time",
			  (json_int_t)(registry_time_of_day_ns(fabric->registry) / NS_PER_S),
			  "timed", fabric->registry->is_timed, "nodes", snapshot.nodes, "ports",
			  snapshot.ports, "links", snapshot.links);

	if (!result)
		return NULL;
	if (fabric->options.topology[0])
		json_object_set_new(result, "topology", describe_text(fabric->options.topology));
	if (fabric_has_subnet(fabric))
		add_subnet(&snapshot, fabric->subnet);
	for (uint32_t i = 0; !fabric_has_subnet(fabric) && i < fabric->node_count; i++)
		add_host(&snapshot, fabric->nodes[i]);
	traffic_add_qps(result, fabric->registry, snapshot.active_only,
			most ? (size_t)json_integer_value(most) : SIZE_MAX);
	if (json_is_true(json_object_get(request, "ended")))
		traffic_add_ended_qps(result, fabric->registry);
	return result;
}
