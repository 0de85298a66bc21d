/* simulation/network.c: makes the fabric, has it routed, and gives it its fault rules. */
#include "fault/faults.h"
#include "mgmt/builtin_sm.h"
#include "net/subnet/tables.h"
#include "simulation/internal.h"

#include <malloc.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

/* These are codes of the local ACK time-out. The first is the shortest whose retries outlast the
 * manager's wait for a dead switch, and the second is NCCL's. */
#define LOSSY_ACK_TIMEOUT 15
#define LOSSLESS_ACK_TIMEOUT 20
#define LONGEST_ACK_TIMEOUT 31

#define HUGE_HEAP_NODES 2048
#define HEAP_BYTES_FOR_A_NODE ((size_t)16 << 10)
#define DEFAULT_MMAP_MAX 65536

static_assert(ROUTE_BLOCK_LIDS == LINEAR_BLOCK, "a block of routes is one of a switch's table");

static void manager_progressed(void *owner)
{
	simulation_timeline(owner)->stopping = true;
}

static bool loses_packets(const struct simulation *simulation)
{
	const struct simulation_plan *plan = &simulation->plan;
	const struct topology *topology = &simulation_subnet(simulation)->topology;

	for (uint32_t i = 0; i < topology->port_count; i++)
		if (topology->ports[i].spec.error_rate > 0)
			return true;
	for (size_t i = 0; i < plan->rule_count; i++) {
		struct rule rule;

		if (rule_parse(plan->rules[i], &rule, NULL) || rule_may_lose_packets(&rule))
			return true;
	}
	return buffers_may_drop(&plan->options->network.buffers);
}

static uint8_t choose_ack_timeout(const struct simulation *simulation)
{
	const uint64_t given_ps = simulation->plan.options->network.ack_timeout_ps;
	uint8_t code = 1;

	if (!given_ps)
		return loses_packets(simulation) ? LOSSY_ACK_TIMEOUT : LOSSLESS_ACK_TIMEOUT;
	while (code < LONGEST_ACK_TIMEOUT && ack_timeout_ns(code) * PS_PER_NS < given_ps)
		code++;
	return code;
}

/* The hosts of a large fabric take more than the TLB covers in small pages. So this grows malloc's
 * heap in one go, and asks for huge ones. What stays unused costs nothing. */
static void prepare_heap(uint32_t node_count)
{
	if (node_count < HUGE_HEAP_NODES || !mallopt(M_TRIM_THRESHOLD, -1) ||
	    !mallopt(M_MMAP_MAX, 0))
		return;

	const uintptr_t start = align_up((uintptr_t)sbrk(0), (uint64_t)getpagesize());
	void *volatile room = malloc(node_count * HEAP_BYTES_FOR_A_NODE);
	const uintptr_t end = (uintptr_t)sbrk(0);

	free(room);
	mallopt(M_MMAP_MAX, DEFAULT_MMAP_MAX);
	if (end > start)
		madvise((void *)start, end - start, MADV_HUGEPAGE);
}

int network_create(struct simulation *simulation, struct error *err)
{
	const struct simulation_plan *plan = &simulation->plan;
	const int status = loop_init(&simulation->loop);

	if (status)
		return fail(err, -status, "cannot make the fabric: %s", strerror(-status));
	simulation->has_loop = simulation->loop.is_simulated = true;
	simulation->loop.timers.now_ns = NS_PER_S;
	simulation->stack = stack_create(&simulation->loop, plan->options, err);
	if (!simulation->stack)
		return -err->code;
	prepare_heap(simulation_subnet(simulation)->topology.node_count);
	simulation->ack_timeout = choose_ack_timeout(simulation);
	if (plan->has_manager)
		return stack_start_manager(simulation->stack, manager_progressed, simulation, err);
	return lids_assign(&simulation_subnet(simulation)->topology, 0, err);
}

/* Runs until the manager, if there is one, has done its work, and the network is silent. */
static int settle(struct simulation *simulation, struct error *err)
{
	struct timeline *timeline = simulation_timeline(simulation);
	const struct builtin *manager = simulation->stack->sm;

	do
		timeline_run_until(timeline, timeline_now_ps(timeline) + PS_PER_MS);
	while (timeline->stopping || (manager && !builtin_is_ready(manager)));
	if (manager && builtin_trouble(manager))
		return fail(err, EINVAL, "the subnet manager cannot bring the fabric up: %s",
			    builtin_trouble(manager));
	return 0;
}

static uint64_t reverse_nibbles(uint64_t word)
{
	const uint64_t low = UINT64_C(0x0f0f0f0f0f0f0f0f);

	word = __builtin_bswap64(word);
	return (word & low) << 4 | (word >> 4 & low);
}

static int install_lanes(struct subnet_node *node, const uint64_t *tables)
{
	int status = 0;

	for (uint32_t out = 1; out <= node->port_count; out++)
		for (uint32_t in = 0; status == 0 && in <= node->port_count; in++)
			status = port_write_sl_to_vl(
				&node->ports[out], (uint8_t)in,
				reverse_nibbles(tables[lane_table_index(
					subnet_node_facts(node), (uint8_t)in, (uint8_t)out)]));
	return status;
}

static int install_routes(struct simulation *simulation, uint32_t row)
{
	const struct routes *routes = &simulation->routes;
	uint64_t *const *lane_tables = simulation->lanes.plan.lane_tables;
	struct subnet_node *node =
		&simulation_subnet(simulation)->nodes[routes->node_of_switch[row]];
	int status = lane_tables && lane_tables[row] ? install_lanes(node, lane_tables[row]) : 0;

	for (uint32_t lid = 0; status == 0 && lid < routes->lid_count; lid += LINEAR_BLOCK)
		status = switch_write_linear(node, (routes->first_lid + lid) / LINEAR_BLOCK,
					     routes_row(routes, row) + lid);
	node->tables->linear_top = routes->first_lid + routes->lid_count - 1;
	switch_changed(node);
	return status;
}

/* The manager has brought the ports up. It leaves, so that the dump's LIDs and tables stay. */
static int install_tables(struct simulation *simulation, struct error *err)
{
	struct subnet *subnet = simulation_subnet(simulation);
	int status = dumps_read(simulation->plan.tables, simulation->plan.table_count,
				&subnet->topology, &simulation->routes, &simulation->lanes, err);

	if (status)
		return status;
	if (simulation->lanes.available > 1 && !simulation->lanes.plan.path_levels)
		log_warning("the dump's routes may use %u lanes, but it gives no route's service "
			    "level, so flows may deadlock where the real ones would not; add "
			    "ibdiagnet's .psl file to --tables",
			    simulation->lanes.available);
	builtin_stop(simulation->stack->sm);
	simulation->stack->sm = NULL;
	for (struct subnet_port *port = subnet->ports;
	     port < subnet->ports + subnet->topology.port_count; port++) {
		port->lid = subnet_port_facts(port)->lid;
		port->lmc = subnet_port_facts(port)->lmc;
		port->sm_lid = 0;
		subnet_port_changed(port);
	}
	for (uint32_t row = 0; status == 0 && row < simulation->routes.switch_count; row++)
		status = install_routes(simulation, row);
	return status ? simulation_out_of_memory(err) : 0;
}

static bool has_times(const struct rule *rule)
{
	return rule->after_ns || rule_has(rule, KEY_FOR) || rule_has(rule, KEY_DOWN);
}

static int add_rules(struct simulation *simulation, bool those_with_times, struct error *err)
{
	for (size_t i = 0; i < simulation->plan.rule_count; i++) {
		struct rule rule;

		if (rule_parse(simulation->plan.rules[i], &rule, err) ||
		    (has_times(&rule) == those_with_times &&
		     !faults_add(simulation->stack->faults, &rule, simulation->seed, err)))
			return -err->code;
	}
	return 0;
}

static uint32_t count_active_ports(const struct subnet *subnet)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < subnet->topology.port_count; i++)
		count += subnet->ports[i].state == IBV_PORT_ACTIVE;
	return count;
}

/* A link that is dead or slow throughout has been routed for by time 0. */
static int add_standing_rules(struct simulation *simulation, struct error *err)
{
	const uint32_t active = count_active_ports(simulation_subnet(simulation));
	const int status = add_rules(simulation, false, err);

	if (status || count_active_ports(simulation_subnet(simulation)) == active)
		return status;
	builtin_sweep(simulation->stack->sm);
	return settle(simulation, err);
}

int network_bring_up(struct simulation *simulation, struct error *err)
{
	struct timeline *timeline = simulation_timeline(simulation);
	int status = settle(simulation, err) ?: add_standing_rules(simulation, err);

	if (status == 0 && simulation->plan.table_count)
		status = install_tables(simulation, err);
	/* Rules count in the nanoseconds of the loop's timers. */
	simulation->epoch_ps = (timeline_now_ps(timeline) / PS_PER_NS + 1) * PS_PER_NS;
	while (status == 0 && timeline_now_ps(timeline) < simulation->epoch_ps)
		timeline_run_until(timeline, simulation->epoch_ps);
	return status ?: add_rules(simulation, true, err);
}

void network_destroy(struct simulation *simulation)
{
	dumped_lanes_destroy(&simulation->lanes);
	routes_destroy(&simulation->routes);
	if (simulation->stack)
		stack_destroy(simulation->stack);
	if (simulation->has_loop)
		loop_destroy(&simulation->loop);
}

uint8_t network_level(const struct simulation *simulation, const struct stripe *stripe,
		      uint8_t priority)
{
	uint16_t *const *rows = simulation->lanes.plan.path_levels;

	if (!rows)
		return priority;

	const uint16_t *row = rows[simulation_port(simulation, stripe->source) -
				   simulation_subnet(simulation)->ports];
	const uint32_t column = simulation_port(simulation, stripe->destination)->lid -
				simulation->routes.first_lid;

	return row && column < simulation->routes.lid_count && row[column]
		       ? (uint8_t)__builtin_ctz(row[column])
		       : 0;
}
