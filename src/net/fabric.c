#include "net/fabric.h"

#include "core/registry.h"
#include "core/transport/engine.h"
#include "mgmt/mad/layer.h"
#include "mgmt/mad/mad.h"
#include "mgmt/pma/pma.h"
#include "mgmt/sma/sma.h"
#include "net/capture.h"
#include "net/eth/eth.h"
#include "net/link.h"
#include "net/route.h"
#include "net/subnet/subnet.h"
#include "net/wire/wire.h"
#include "providers/adapters.h"
#include "topology/topology.h"

#include <errno.h>
#include <stdlib.h>

#define WARNINGS_SHOWN 10

static struct route route_for_registry(void *owner, const struct device *from,
				       const struct path *path)
{
	return fabric_route(owner, from, path);
}

static uint32_t transmit_for_registry(void *owner, struct device *from, uint8_t port,
				      const struct packet *packets, uint32_t count)
{
	const struct fabric *fabric = owner;

	return link_transmit(fabric->link, from, port, packets, count);
}

static void report_violation(struct device *device, uint8_t number, enum packet_key kind,
			     const struct key_violation *violation)
{
	struct subnet_port *port = subnet_port_of(device, number);

	if (port)
		sma_report_violation(port, kind, violation);
}

static bool open_wire(struct fabric *fabric, struct loop *loop, struct error *err)
{
	if (!wire_address_is_set(&fabric->options.wire))
		return true;
	fabric->wire = wire_create(fabric, loop, err);
	return fabric->wire != NULL;
}

static bool make_subnet(struct fabric *fabric, struct error *err)
{
	const struct fabric_options *options = &fabric->options;
	struct warnings warnings = { .limit = WARNINGS_SHOWN };
	struct topology topology = { 0 };

	if (!fabric_options_use_infiniband(options))
		return true;
	if (options->topology[0] ? topology_load(&topology, options->topology, &warnings, err)
				 : star_make_topology(&topology, err))
		return false;
	if (warnings.count > warnings.limit)
		log_warning("%u more warnings; `verbfab topo check` shows them",
			    warnings.count - warnings.limit);
	performance_agent_start(fabric);
	fabric->subnet = subnet_create(fabric, &topology, options->forwarding);
	if (fabric->subnet && !sma_start(fabric->subnet, &fabric->registry->loop->timers))
		return true;
	fail(err, ENOMEM, "out of memory for the subnet");
	return false;
}

struct fabric *fabric_create(struct loop *loop, const struct fabric_options *options,
			     struct error *err)
{
	struct fabric *fabric = calloc(1, sizeof(*fabric));
	const struct registry_hooks hooks = {
		.owner = fabric,
		.adapters = adapters,
		.route = route_for_registry,
		.resolve_gid = fabric_resolve_gid,
		.qp_work = engine_attend_qp,
		.transmit = transmit_for_registry,
		.transmit_frame = frames_transmit,
		.lay_trail = fabric_lay_trail,
		.key_violated = report_violation,
		.report_route = fabric_report_route,
		.claim_udp_port = frames_claim_port,
	};

	if (fabric)
		fabric->registry = registry_create(loop, &hooks);
	if (!fabric || !fabric->registry) {
		fail(err, errno,
		     "cannot make the fabric's shared memory: %m; it is a sparse file that needs "
		     "`ulimit -f unlimited` and 5 GiB of `ulimit -v`");
		free(fabric);
		return NULL;
	}
	fabric->options = *options;
	fabric->link = link_create(fabric);
	fabric->capture = capture_create(loop, fabric);
	fabric->mad = mad_layer_create(fabric);
	fabric->gsi = gsi_create(fabric);
	if (!fabric->link || !fabric->capture || !fabric->mad || !fabric->gsi)
		fail(err, ENOMEM, "out of memory for the fabric");
	else if (open_wire(fabric, loop, err) && make_subnet(fabric, err) &&
		 fabric_add_default_node(fabric, err))
		return fabric;
	fabric_destroy(fabric);
	return NULL;
}

void fabric_destroy(struct fabric *fabric)
{
	if (fabric->subnet)
		sma_stop(fabric->subnet);
	for (uint32_t index = 0; index < fabric->node_count; index++) {
		struct node *node = fabric->nodes[index];

		for (uint32_t i = 0; i < node->device_count; i++)
			device_destroy(node->devices[i]);
		free(node);
	}
	free(fabric->nodes);
	if (fabric->wire)
		wire_destroy(fabric->wire);
	gsi_destroy(fabric->gsi);
	mad_layer_destroy(fabric->mad);
	if (fabric->link)
		link_destroy(fabric->link);
	if (fabric->capture)
		capture_destroy(fabric->capture);
	if (fabric->subnet)
		subnet_destroy(fabric->subnet);
	gid_index_destroy(&fabric->gids);
	registry_destroy(fabric->registry);
	free(fabric);
}
