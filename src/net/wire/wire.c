#include "net/wire/wire.h"

#include "net/fabric.h"
#include "net/wire/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct wire_port {
	struct wire *wire;
	struct list link;
	uint8_t rail;
	uint16_t number;
	struct watch socket;
	struct wire_sender *sender;
	struct wire_receiver *receiver;
	bool is_full;
};

struct wire {
	struct fabric *fabric;
	struct loop *loop;
	const struct wire_hooks *hooks;
	uint8_t rail_count;
	struct wire_address addresses[MACHINE_MAX_PORTS];
	struct wire_interface interfaces[MACHINE_MAX_PORTS];
	struct list ports; /* RoCE's first */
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

static void set_full(struct wire_port *port, bool is_full)
{
	port->is_full = is_full;
	loop_change(port->wire->loop, &port->socket, EPOLLIN | (is_full ? EPOLLOUT : 0));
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

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct wire_port *port = container_of(watch, struct wire_port, socket);
	struct wire_drops drops = { 0 };

	if (events & EPOLLOUT) {
		set_full(port, false);
		port->wire->hooks->has_room(port->wire->fabric);
	}
	wire_receiver_poll(port->receiver, &drops);
	count_drops(own_end(port->wire, port->rail), &drops);
}

static struct wire_port *find_port(const struct wire *wire, uint8_t rail, uint16_t number)
{
	list_for_each(port, &wire->ports, struct wire_port, link)
		if (port->rail == rail && port->number == number)
			return port;
	return NULL;
}

static void close_port(struct wire_port *port)
{
	loop_remove(port->wire->loop, &port->socket);
	close(port->socket.fd);
	list_remove(&port->link);
	free(port->receiver);
	free(port->sender);
	free(port);
}

int wire_open_port(struct wire *wire, uint8_t rail, uint16_t number, struct error *err)
{
	const struct wire_address *address = &wire->addresses[rail];
	const int fd = wire_socket_open(address, number, err);

	if (fd < 0)
		return fd;

	struct wire_port *port = malloc(sizeof(*port));

	if (!port) {
		close(fd);
		return fail(err, ENOMEM, "out of memory for the wire");
	}
	*port = (struct wire_port){
		.wire = wire,
		.rail = rail,
		.number = number,
		.socket = { fd, socket_ready },
		.sender = wire_sender_create(fd, address),
		.receiver = wire_receiver_create(fd, &address->gid, number, wire->hooks->deliver,
						 wire->fabric),
	};
	list_append(&wire->ports, &port->link);
	if (port->sender && port->receiver && loop_add(wire->loop, &port->socket, EPOLLIN) == 0)
		return 0;
	close_port(port);
	return fail(err, ENOMEM, "out of memory for the wire");
}

void wire_close_port(struct wire *wire, uint8_t rail, uint16_t number)
{
	struct wire_port *port = find_port(wire, rail, number);

	if (!port)
		return;
	/* The link would wait for ever for this socket to have room. */
	if (port->is_full)
		wire->hooks->has_room(wire->fabric);
	close_port(port);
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
		    wire_open_port(wire, rail, ROCE_UDP_PORT, err))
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
	if (open_rails(wire, err) == 0)
		return wire;
	wire_destroy(wire);
	return NULL;
}

void wire_destroy(struct wire *wire)
{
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

/* The packets are all RoCE's and of one rail, or there is one. */
static uint32_t send_run(struct wire *wire, const struct packet *packets, uint32_t count)
{
	const uint8_t rail = rail_of(wire, &packets->network.sgid);
	const struct endpoint from = own_end(wire, rail);
	uint64_t *discards =
		&device_port_counters(from.device, from.port)->values[COUNTER_XMIT_DISCARDS];
	/* This is NULL if the port has been closed since. */
	struct wire_port *port = find_port(
		wire, rail,
		packet_is_plain(packets) ? packets->network.udp_source_port : ROCE_UDP_PORT);

	/* A socket cannot send a wrong checksum, and the peer would drop it anyway. */
	if (!port || (packet_is_plain(packets) && packets->corrupted)) {
		*discards += count;
		return count;
	}
	if (port->is_full)
		return 0;

	const uint32_t taken = wire_sender_send(port->sender, packets, count, discards);

	if (taken < count)
		set_full(port, true);
	return taken;
}

uint32_t wire_send(struct wire *wire, const struct packet *packets, uint32_t count)
{
	uint32_t taken = 0;

	for (uint32_t end = 0; taken == end && taken < count;) {
		const bool is_plain = packet_is_plain(&packets[end++]);

		while (!is_plain && end < count && !packet_is_plain(&packets[end]) &&
		       (wire->rail_count == 1 ||
			gid_equal(&packets[end].network.sgid, &packets[taken].network.sgid)))
			end++;
		taken += send_run(wire, packets + taken, end - taken);
	}
	return taken;
}
