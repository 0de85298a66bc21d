/* traffic/traffic.c: makes a job's flows, and adds up what they put on each link. */
#include "base/numbers.h"
#include "routing/check.h"
#include "traffic/internal.h"

#include <errno.h>
#include <sys/stat.h>

int traffic_out_of_memory(struct error *err)
{
	return fail(err, ENOMEM, "out of memory for the traffic; give fewer flows");
}

static struct flow listed_flow(const struct workload *traffic, uint32_t index)
{
	return traffic->flows[index];
}

int flows_append(struct workload *traffic, struct flow flow, struct error *err)
{
	struct flow *flows = array_cover(traffic->flows, &traffic->flow_capacity,
					 traffic->flow_count + 1, sizeof(*flows));

	if (!flows)
		return traffic_out_of_memory(err);
	traffic->flows = flows;
	flows[traffic->flow_count++] = flow;
	return 0;
}

int flows_read_size(const char *text, uint64_t *bytes, struct error *err)
{
	const char *rest = read_size(text, bytes);
	double real = 0;

	/* A data frame writes a whole number as 4096.0. */
	if (rest && (!*rest || strcmp(rest, ".0") == 0) && *bytes <= TRAFFIC_MAX_FLOW_BYTES)
		return 0;
	/* Without a unit or an exponent, the point of 2.000 may separate thousands. */
	if (!strpbrk(text, "kKmMgGeE") || !parse_size(text, &real) ||
	    real > (double)TRAFFIC_MAX_FLOW_BYTES)
		return fail(err, EINVAL, "\"%.60s\" is no size up to 1024G; give one such as 64k",
			    text);
	*bytes = (uint64_t)(real + 0.5);
	return 0;
}

static bool has_too_many_bytes(const struct workload *traffic)
{
	uint64_t left = TRAFFIC_MAX_BYTES;

	if (!traffic->flows)
		return traffic->flow_bytes > left / MAX(traffic->flow_count, 1);
	for (uint32_t i = 0; i < traffic->flow_count; i++)
		if (__builtin_sub_overflow(left, traffic->flows[i].bytes, &left))
			return true;
	return false;
}

static int load(struct workload *traffic, const char *file_or_pattern,
		const struct topology *topology, bool is_timed, struct error *err)
{
	struct stat file;
	int status;

	*traffic = (struct workload){
		.topology = topology,
		.steps = 1,
		.flow_at = listed_flow,
		.is_timed = is_timed,
		.member_of_place = calloc(topology->port_count + 1, 2 * sizeof(uint32_t)),
	};
	if (!traffic->member_of_place || !members_list_hosts(traffic))
		return traffic_out_of_memory(err);
	if (stat(file_or_pattern, &file) == 0 && !S_ISDIR(file.st_mode))
		status = flow_file_read(traffic, file_or_pattern, err);
	else if (pattern_is_named(file_or_pattern))
		status = pattern_make(traffic, file_or_pattern, err);
	else
		status = fail(err, EINVAL,
			      "\"%.100s\" is neither a file nor a pattern; give " TRAFFIC_PATTERNS
			      ", as in all-to-all:node[01-04]",
			      file_or_pattern);
	if (status == 0 && has_too_many_bytes(traffic))
		return fail(err, EINVAL, "the flows have over 4 EiB in all; give smaller sizes");
	return status;
}

int traffic_load(struct workload *traffic, const char *file_or_pattern,
		 const struct topology *topology, struct error *err)
{
	return load(traffic, file_or_pattern, topology, false, err);
}

int traffic_load_timed(struct workload *traffic, const char *file_or_pattern,
		       const struct topology *topology, struct error *err)
{
	return load(traffic, file_or_pattern, topology, true, err);
}

void traffic_destroy(struct workload *traffic)
{
	free(traffic->hosts);
	free(traffic->triggers);
	free(traffic->timings);
	free(traffic->member_of_place);
	free(traffic->flows);
	free(traffic->rails);
	free(traffic->members);
}

static bool send_stripe(struct traffic_loads *loads, const struct topology *topology,
			const struct routes *routes, const struct stripe *stripe,
			struct port_ref *path)
{
	const struct port_ref to = stripe->destination;
	struct lost_route route = { stripe->source, to,
				    .lid = topology_port(topology, to.node, to.port)->lid };
	const uint32_t cables = route_trace_path(&route, topology, routes, path);

	if (route.end != END_ARRIVES)
		return false;
	for (uint32_t i = 0; i < cables; i++) {
		struct link_use *link =
			&loads->links[topology->nodes[path[i].node].first_port + path[i].port];

		link->flows++;
		link->bytes += stripe->bytes;
	}
	loads->bytes += stripe->bytes;
	return true;
}

int traffic_route(struct traffic_loads *loads, const struct workload *traffic,
		  const struct routes *routes)
{
	const struct topology *topology = traffic->topology;
	struct port_ref *path = calloc(route_path_room(routes), sizeof(*path));
	struct stripe stripes[HOST_MAX_PORTS];

	*loads = (struct traffic_loads){ .links = calloc(topology->port_count + 1,
							 sizeof(*loads->links)) };

	const int status = path && loads->links ? 0 : -ENOMEM;

	for (uint32_t i = 0; status == 0 && i < traffic->flow_count; i++) {
		const uint32_t count = traffic_stripe(traffic, traffic_flow(traffic, i), stripes);
		uint32_t arrived = 0;

		for (uint32_t k = 0; k < count; k++)
			arrived += send_stripe(loads, topology, routes, &stripes[k], path);
		loads->lost_flows += !count || arrived < count;
	}
	free(path);
	return status;
}

uint64_t traffic_most_flows(const struct traffic_loads *loads, const struct topology *topology)
{
	uint64_t most = 0;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		if (topology->nodes[node].kind != NODE_SWITCH)
			continue;
		for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++) {
			const struct topology_port *port = topology_port(topology, node, number);

			if (port->peer_node != NO_NODE &&
			    topology->nodes[port->peer_node].kind == NODE_SWITCH)
				most = MAX(most, loads->links[port - topology->ports].flows);
		}
	}
	return most;
}
