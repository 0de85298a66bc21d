#include "net/wire/wire.h"

#include "base/clock.h"
#include "net/fabric.h"
#include "net/transit.h"
#include "net/wire/lease.h"
#include "net/wire/sources.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

/* No descriptor tells when several sockets together have room again. */
#define FULL_NS (100 * NS_PER_US)

/* A socket that listens. */
struct wire_port {
	struct wire *wire;
	struct list link;
	uint8_t rail;
	uint16_t number;
	union ibv_gid gid; /* the rail's address, or a group */
	struct watch socket;
	struct wire_receiver *receiver;
	struct wire_lease lease; /* its inlet is NULL unless this is a rail's socket for RoCE */
};

struct rail_output {
	struct wire *wire;
	struct wire_port *listener;
	struct wire_sender *sender;
	struct wire_sources *sources;
	struct timer full; /* armed while the rail takes nothing */
};

struct wire {
	struct fabric *fabric;
	struct loop *loop;
	const struct wire_hooks *hooks;
	uint8_t rail_count;
	struct wire_address addresses[MACHINE_MAX_PORTS];
	struct wire_interface interfaces[MACHINE_MAX_PORTS];
	struct rail_output outputs[MACHINE_MAX_PORTS];
	struct list ports;
	struct neighbor_waits waits;
};

static struct endpoint own_end(const struct wire *wire, uint8_t rail)
{
	return wire->fabric->nodes[0]->rails[rail];
}

/* Returns `rail_count` if no rail has the address. */
static uint8_t rail_of(const struct wire *wire, const union ibv_gid *gid)
{
	uint8_t rail = 0;

	while (rail < wire->rail_count && !gid_equal(gid, &wire->addresses[rail].gid))
		rail++;
	return rail;
}

static void may_have_room(struct timer *timer)
{
	const struct wire *wire = container_of(timer, struct rail_output, full)->wire;

	wire->hooks->has_room(wire->fabric);
}

static void count_drops(struct endpoint at, const struct wire_drops *drops)
{
	uint64_t *counters = device_port_counters(at.device, at.port)->values;
	uint64_t *hw_counters = at.device->hca->ports[at.port - 1].hw_counters;

	counters[COUNTER_RCV_ERRORS] += drops->malformed + drops->bad_crc;
	counters[COUNTER_BUFFER_OVERRUNS] += drops->overflow;
	hw_counters[HW_MALFORMED] += drops->malformed;
	hw_counters[HW_BAD_CRC] += drops->bad_crc;
}

static void socket_ready(struct watch *watch, uint32_t events UNUSED)
{
	struct wire_port *port = container_of(watch, struct wire_port, socket);
	struct wire_drops drops = { 0 };

	/* Only an error is reported meanwhile. */
	if (wire_lease_is_running(&port->lease)) {
		wire_lease_end(&port->lease);
		return;
	}

	const bool had_requests = wire_receiver_poll(port->receiver, &drops);

	count_drops(own_end(port->wire, port->rail), &drops);
	if (port->lease.inlet)
		wire_lease_consider(&port->lease, had_requests);
}

static void take_rest(struct watch *watch, const struct inlet *inlet)
{
	struct wire_port *port = container_of(watch, struct wire_port, socket);
	const struct bytes message = { inlet->slot.data, inlet->lengths.data };
	struct wire_drops drops = { 0 };

	if (message.length && inlet->taken_bytes >= message.length)
		return;
	wire_receiver_take(port->receiver,
			   udp_read_envelope(&inlet->slot, inlet->lengths, &port->gid),
			   bytes_after(message, inlet->taken_bytes), &drops);
	count_drops(own_end(port->wire, port->rail), &drops);
}

static struct wire_port *find_port(const struct wire *wire, uint8_t rail, const union ibv_gid *gid,
				   uint16_t number)
{
	list_for_each(port, &wire->ports, struct wire_port, link)
		if (port->rail == rail && port->number == number && gid_equal(&port->gid, gid))
			return port;
	return NULL;
}

static void close_port(struct wire_port *port)
{
	if (!port)
		return;
	if (port->lease.inlet)
		wire_lease_destroy(&port->lease);
	loop_remove(port->wire->loop, &port->socket);
	close(port->socket.fd);
	list_remove(&port->link);
	free(port->receiver);
	free(port);
}

/* The host loops our own packets back for its other fabrics. Our members have had them. */
static void deliver_to_group(void *owner, const struct packet *packets, uint32_t count)
{
	const struct wire_port *port = owner;
	const struct wire *wire = port->wire;

	for (uint32_t i = 0; i < count; i++) {
		struct packet packet = packets[i];

		packet.entry_port = port->rail + 1;
		if (rail_of(wire, &packet.network.sgid) == wire->rail_count)
			wire->hooks->deliver(wire->fabric, &packet, 1);
	}
}

/* It takes the descriptor over. Returns false when memory runs out. */
static bool add_port(struct wire *wire, uint8_t rail, const union ibv_gid *gid, uint16_t number,
		     int fd)
{
	struct wire_port *port = malloc(sizeof(*port));

	if (!port) {
		close(fd);
		return false;
	}
	*port = (struct wire_port){
		.wire = wire,
		.rail = rail,
		.number = number,
		.gid = *gid,
		.socket = { fd, socket_ready },
		.receiver = gid_is_multicast(gid)
				    ? wire_receiver_create(fd, gid, number, deliver_to_group, port)
				    : wire_receiver_create(fd, gid, number, wire->hooks->deliver,
							   wire->fabric),
	};
	list_append(&wire->ports, &port->link);
	if (port->receiver && loop_add(wire->loop, &port->socket, EPOLLIN) == 0)
		return true;
	close_port(port);
	return false;
}

int wire_open_port(struct wire *wire, uint8_t rail, uint16_t number, struct error *err)
{
	const struct wire_address *address = &wire->addresses[rail];
	const int fd = wire_socket_open(address, &wire->interfaces[rail], number, err);

	if (fd < 0)
		return fd;
	return add_port(wire, rail, &address->gid, number, fd)
		       ? 0
		       : fail(err, ENOMEM, "out of memory for the wire");
}

void wire_close_port(struct wire *wire, uint8_t rail, uint16_t number)
{
	close_port(find_port(wire, rail, &wire->addresses[rail].gid, number));
}

#define SCOPE_MASK 0xf
#define SCOPE_LINK_LOCAL 2

/* An IPv6 group of a narrower scope than the link never leaves its machine. */
static bool carries_group(const struct wire *wire, uint8_t rail, const union ibv_gid *group)
{
	return rail < wire->rail_count && gid_is_multicast(group) &&
	       gid_is_ipv4(group) == gid_is_ipv4(&wire->addresses[rail].gid) &&
	       (gid_is_ipv4(group) || ((group->raw[1] & SCOPE_MASK) >= SCOPE_LINK_LOCAL &&
				       !wire->interfaces[rail].is_loopback));
}

int wire_join(struct wire *wire, uint8_t rail, const union ibv_gid *group)
{
	if (!carries_group(wire, rail, group))
		return 0;

	const int fd = wire_socket_open_group(group, &wire->interfaces[rail]);

	if (fd < 0)
		return fd;
	return add_port(wire, rail, group, ROCE_UDP_PORT, fd) ? 0 : -ENOMEM;
}

void wire_leave(struct wire *wire, uint8_t rail, const union ibv_gid *group)
{
	close_port(find_port(wire, rail, group, ROCE_UDP_PORT));
}

bool wire_takes_copy(const struct wire *wire, const struct packet *packet)
{
	const struct network_header *network = &packet->network;

	return wire && !packet_is_plain(packet) && !(network->plane & PLANE_ROCE_V1) &&
	       carries_group(wire, rail_of(wire, &network->sgid), &network->dgid);
}

static_assert(MACHINE_MAX_PORTS <= ROOT_MAX_RAILS, "each rail has an inlet");

/* Returns false when memory runs out. */
static bool open_inlet(struct wire *wire, uint8_t rail)
{
	struct registry *registry = wire->fabric->registry;
	struct wire_port *port = wire->outputs[rail].listener;
	const shm_ref ref = heap_alloc(&registry->heap, sizeof(struct inlet));
	struct wire_source listener;

	if (!ref || !wire_sources_lend(wire->outputs[rail].sources, ROCE_UDP_PORT, &listener))
		return false;

	struct inlet *inlet = arena_at(&registry->view.arena, ref);

	inlet->export = listener.export;
	inlet->scope = wire->addresses[rail].scope;
	inlet->gid = port->gid;
	registry->view.root->inlets[rail] = ref;
	port->lease = (struct wire_lease){ .registry = registry,
					   .inlet = inlet,
					   .socket = &port->socket,
					   .take_rest = take_rest };
	wire_lease_init(&port->lease);
	return true;
}

/* A rule is applied to what arrives too, and may name any packet. */
static bool lend_socket(void *owner, const struct device *from, const struct qp *qp,
			struct wire_source *source)
{
	struct fabric *fabric = owner;
	const struct wire *wire = fabric->wire;
	const struct path *path = &qp->path;

	if (fabric->filter.work || !wire_reaches(wire, &path->sgid, &path->address.grh.dgid) ||
	    route_verdict(fabric, from, path, (struct endpoint){ 0 }) != VERDICT_DIRECT ||
	    hca_port(from->hca, qp->attr.port_num)->state != IBV_PORT_ACTIVE)
		return false;
	source->rail = rail_of(wire, &path->sgid);

	const struct rail_output *output = &wire->outputs[source->rail];
	const struct endpoint at = own_end(wire, source->rail);
	struct inlet *inlet = output->listener->lease.inlet;

	inlet->hca = arena_ref(&fabric->registry->view.arena, at.device->hca);
	inlet->port = at.port;
	source->features = wire_sender_features(output->sender);
	return wire_sources_lend(output->sources,
				 udp_source_port(path->address.grh.flow_label, qp->number), source);
}

static void take_socket_back(void *owner, uint32_t rail)
{
	const struct wire *wire = ((struct fabric *)owner)->wire;

	if (rail < wire->rail_count)
		wire_lease_end(&wire->outputs[rail].listener->lease);
}

void wire_retire_listeners(struct view *view)
{
	for (uint32_t rail = 0; rail < ROOT_MAX_RAILS && view->root->inlets[rail]; rail++) {
		const uint32_t export = inlet_of(view, rail)->export;

		if (export_alive(view->root, export))
			wire_socket_retire(view->root->exports[export_index(export)].service_fd);
	}
}

static int open_output(struct wire *wire, uint8_t rail, struct error *err)
{
	const struct wire_address *address = &wire->addresses[rail];
	struct wire_port *listener = find_port(wire, rail, &address->gid, ROCE_UDP_PORT);
	const int fd = listener->socket.fd;
	struct rail_output *output = &wire->outputs[rail];

	output->wire = wire;
	output->listener = listener;
	output->sender = wire_sender_create(fd, address);
	output->sources =
		wire_sources_create(wire->fabric->registry, address, &wire->interfaces[rail], fd);
	timer_init(&output->full, may_have_room);
	return output->sender && output->sources && open_inlet(wire, rail)
		       ? 0
		       : fail(err, ENOMEM, "out of memory for the wire");
}

static void close_output(struct wire *wire, struct rail_output *output)
{
	timer_cancel(&wire->loop->timers, &output->full);
	if (output->sources)
		wire_sources_destroy(output->sources);
	free(output->sender);
}

/* All of the loopback network is the host's, so one address there serves for every rail: each
 * has the next /24. */
static struct wire_address choose_address(const struct wire_address *given, uint8_t rail)
{
	struct wire_address address = given[0];

	if (wire_address_is_set(&given[1]) || !gid_is_ipv4(&address.gid) ||
	    address.gid.raw[12] != IN_LOOPBACKNET)
		return given[rail];
	address.gid.raw[14] += rail;
	return address;
}

static int open_rails(struct wire *wire, struct error *err)
{
	const struct fabric_options *options = &wire->fabric->options;
	const uint32_t ports =
		machine_adapters(&options->machine) * machine_ports(&options->machine);

	for (uint8_t rail = 0; rail < ports; rail++) {
		wire->addresses[rail] = choose_address(options->wires, rail);
		if (!wire_address_is_set(&wire->addresses[rail]))
			break;
		if (wire_find_interface(&wire->addresses[rail], &wire->interfaces[rail], err) ||
		    wire_open_port(wire, rail, ROCE_UDP_PORT, err) || open_output(wire, rail, err))
			return -EIO;
		wire->rail_count++;
	}
	return 0;
}

struct wire *wire_create(struct fabric *fabric, const struct wire_hooks *hooks, struct error *err)
{
	struct wire *wire = malloc(sizeof(*wire));

	if (!wire) {
		fail(err, ENOMEM, "out of memory for the wire");
		return NULL;
	}
	*wire = (struct wire){ .fabric = fabric, .loop = fabric->registry->loop, .hooks = hooks };
	list_init(&wire->ports);
	if (open_rails(wire, err)) {
		wire_destroy(wire);
		return NULL;
	}
	fabric->registry->hooks.lend_socket = lend_socket;
	fabric->registry->hooks.take_socket_back = take_socket_back;
	return wire;
}

void wire_destroy(struct wire *wire)
{
	for (uint32_t rail = 0; rail < MACHINE_MAX_PORTS; rail++)
		close_output(wire, &wire->outputs[rail]);
	list_for_each(port, &wire->ports, struct wire_port, link)
		close_port(port);
	free(wire);
}

const struct wire_address *wire_address_of(const struct wire *wire, uint8_t rail)
{
	return &wire->addresses[rail];
}

const struct wire_interface *wire_interface(const struct wire *wire, uint8_t rail)
{
	return &wire->interfaces[rail];
}

static uint32_t common_bits(const union ibv_gid *a, const union ibv_gid *b)
{
	uint32_t bits = 0;

	while (bits < CHAR_BIT * sizeof(*a) &&
	       !((a->raw[bits / CHAR_BIT] ^ b->raw[bits / CHAR_BIT]) & 0x80 >> bits % CHAR_BIT))
		bits++;
	return bits;
}

uint8_t wire_rail_toward(const struct wire *wire, const union ibv_gid *peer)
{
	uint8_t best = 0;

	for (uint8_t rail = 1; rail < wire->rail_count; rail++)
		if (common_bits(&wire->addresses[rail].gid, peer) >
		    common_bits(&wire->addresses[best].gid, peer))
			best = rail;
	return best;
}

bool wire_reaches(const struct wire *wire, const union ibv_gid *sgid, const union ibv_gid *dgid)
{
	return wire && rail_of(wire, sgid) < wire->rail_count &&
	       gid_is_ipv4(sgid) == gid_is_ipv4(dgid) && !gid_is_multicast(dgid);
}

int wire_resolve(struct wire *wire, const union ibv_gid *sgid, const union ibv_gid *dgid,
		 uint8_t *hop_limit)
{
	return wire_find_next_hop(&wire->waits, &wire->addresses[rail_of(wire, sgid)], dgid,
				  wire->loop->timers.now_ns, hop_limit);
}

/* A socket cannot send a wrong checksum, and the peer would drop that datagram anyway. */
static uint32_t send_plain(struct wire *wire, uint8_t rail, const struct packet *packet,
			   uint64_t *discards)
{
	/* This is NULL if the port has been closed since. */
	const struct wire_port *port =
		find_port(wire, rail, &packet->network.sgid, packet->network.udp_source_port);

	if (port && !packet->corrupted)
		return wire_sender_send(wire->outputs[rail].sender,
					(struct wire_socket){ port->socket.fd, port->number },
					packet, 1, discards);
	++*discards;
	return 1;
}

static uint32_t send_roce(struct rail_output *output, const struct packet *packets, uint32_t count,
			  uint64_t *discards)
{
	const struct wire_socket *socket = wire_sources_take(output->sources, packets, count);

	return socket ? wire_sender_send(output->sender, *socket, packets, count, discards) : 0;
}

/* The packets are all RoCE's and from one address and port, or there is one. */
static uint32_t send_run(struct wire *wire, const struct packet *packets, uint32_t count)
{
	const uint8_t rail = rail_of(wire, &packets->network.sgid);
	const struct endpoint from = own_end(wire, rail);
	struct rail_output *output = &wire->outputs[rail];
	uint64_t *discards =
		&device_port_counters(from.device, from.port)->values[COUNTER_XMIT_DISCARDS];

	if (timer_armed(&output->full))
		return 0;

	const uint32_t taken = packet_is_plain(packets)
				       ? send_plain(wire, rail, packets, discards)
				       : send_roce(output, packets, count, discards);

	if (taken < count)
		timer_arm_after(&wire->loop->timers, &output->full, FULL_NS);
	return taken;
}

static bool share_socket(const struct packet *a, const struct packet *b)
{
	return !packet_is_plain(a) && !packet_is_plain(b) &&
	       a->network.udp_source_port == b->network.udp_source_port &&
	       gid_equal(&a->network.sgid, &b->network.sgid);
}

uint32_t wire_send(struct wire *wire, const struct packet *packets, uint32_t count)
{
	uint32_t taken = 0;

	for (uint32_t end = 0; taken == end && taken < count;) {
		for (end++; end < count && share_socket(&packets[taken], &packets[end]);)
			end++;
		taken += send_run(wire, packets + taken, end - taken);
	}
	return taken;
}
