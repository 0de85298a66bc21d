#include "net/fabric.h"

#include "core/transport/engine.h"
#include "net/capture.h"
#include "net/timeline.h"
#include "net/transit.h"

#include <stdlib.h>

bool fabric_options_need_switches(const struct fabric_options *options)
{
	const struct network_options *network = &options->network;

	/* The wire's switches are real ones, and only the adapters' settings apply to it. */
	if (!wire_address_is_set(options->wires) &&
	    (network->has_file || network->congestion == CONGESTION_DCQCN))
		return true;
	return options->topology[0] || network->is_timed || network->link_mbps ||
	       network->has_link_delay;
}

/* Whether the link layer that the options imply routes by LIDs. */
static bool options_want_lids(const struct fabric_options *options)
{
	const enum congestion_control congestion = options->network.congestion;

	if (congestion == CONGESTION_IB || congestion == CONGESTION_DCQCN)
		return congestion == CONGESTION_IB;
	return options->topology[0] && !options->has_ethernet_topology;
}

const struct link_layer *fabric_options_link_layer(const struct fabric_options *options)
{
	size_t i = 0;

	while (i + 1 < ARRAY_SIZE(link_layers) &&
	       link_layers[i]->port.has_lids != options_want_lids(options))
		i++;

	const struct link_layer *chosen = options->link_layer ?: link_layers[i];

	return chosen->switched && fabric_options_need_switches(options) ? chosen->switched
									 : chosen;
}

/* Even where no switch marks, a RoCE port answers the marks and obeys the CNPs that come to it. */
static struct congestion_port default_congestion(const struct fabric *fabric)
{
	const struct network_options *options = &fabric->options.network;
	const enum congestion_control chosen = options->congestion;
	struct congestion_port port = {
		.dcqcn = dcqcn_parameters_of(&options->dcqcn, options->is_timed, DCQCN_FAST_MBPS)
	};

	if (chosen != CONGESTION_NONE && fabric->link_layer->port.has_ip_gids) {
		port.algorithm = &dcqcn_algorithm;
		port.sends_ect = chosen == CONGESTION_DCQCN;
	}
	return port;
}

static void deliver_waiting(void *fabric)
{
	fabric_operations(fabric)->drain(fabric);
}

int fabric_init(struct fabric *fabric, struct loop *loop, const struct fabric_options *options,
		const struct adapter *const *adapters, struct error *err)
{
	*fabric = (struct fabric){ .options = *options,
				   .link_layer = fabric_options_link_layer(options) };

	const struct link_addressing *addressing = fabric->link_layer->addressing;
	struct registry_hooks hooks = fabric_operations(fabric)->hooks;

	hooks.owner = fabric;
	hooks.adapters = adapters;
	hooks.qp_work = engine_attend_qp;
	hooks.transmit = fabric_operations(fabric)->transmit;
	hooks.resolve_gid = addressing->resolve_gid;
	hooks.find_dlid = addressing->find_dlid;
	hooks.transmit_frame = addressing->transmit_frame;
	hooks.claim_udp_port = addressing->claim_udp_port;
	hooks.join_group = addressing->join_group;
	hooks.deliver_waiting = deliver_waiting;
	hooks.capture_carried = capture_carried;
	hooks.route = fabric_route;
	hooks.report_route = fabric_report_route;
	fabric->registry = registry_create(loop, &hooks);
	if (!fabric->registry)
		return fail(err, errno,
			    "cannot make the fabric's shared memory: %m; it is a sparse file that "
			    "needs `ulimit -f unlimited` and 5 GiB of `ulimit -v`");
	fabric->registry->congestion = default_congestion(fabric);
	fabric->registry->is_timed = fabric->registry->view.root->is_timed =
		options->network.is_timed;
	fabric->registry->time_of_day_offset_ns = clock_read_ns(CLOCK_REALTIME) - clock_now_ns();
	fabric->timeline = timeline_create(&loop->timers, options->network.is_timed);
	fabric->capture = fabric->timeline ? capture_create(loop, fabric) : NULL;

	const int status = fabric->capture ? fabric_operations(fabric)->start(fabric, err)
					   : fail(err, ENOMEM, "out of memory for the fabric");

	if (status)
		fabric_destroy(fabric);
	return status;
}

void fabric_destroy(struct fabric *fabric)
{
	for (uint32_t index = 0; index < fabric->node_count; index++) {
		struct node *node = fabric->nodes[index];

		for (uint32_t i = 0; i < node->device_count; i++)
			device_destroy(node->devices[i]);
		free(node);
	}
	free(fabric->nodes);
	if (fabric->capture) {
		fabric_operations(fabric)->stop(fabric);
		capture_destroy(fabric->capture);
	}
	if (fabric->timeline)
		timeline_destroy(fabric->timeline);
	registry_destroy(fabric->registry);
}
