#include "net/wire/wire.h"

#include "net/fabric.h"
#include "net/wire/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct wire_port {
	struct wire *wire;
	struct list link;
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
	struct wire_interface interface;
	struct list ports; /* RoCE's first */
	struct neighbor_waits waits;
};

static struct device *own_device(const struct wire *wire)
{
	return wire->fabric->nodes[0]->devices[0];
}

static void set_full(struct wire_port *port, bool is_full)
{
	port->is_full = is_full;
	loop_change(port->wire->loop, &port->socket, EPOLLIN | (is_full ? EPOLLOUT : 0));
}

static void count_drops(struct device *device, const struct wire_drops *drops)
{
	uint64_t *counters = device_port_counters(device, 1)->values;
	uint64_t *hw_counters = device->hca->ports[0].hw_counters;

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
	count_drops(own_device(port->wire), &drops);
}

static struct wire_port *find_port(const struct wire *wire, uint16_t number)
{
	list_for_each(port, &wire->ports, struct wire_port, link)
		if (port->number == number)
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

int wire_open_port(struct wire *wire, uint16_t number, struct error *err)
{
	const struct wire_address *address = &wire->fabric->options.wire;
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

void wire_close_port(struct wire *wire, uint16_t number)
{
	struct wire_port *port = find_port(wire, number);

	if (!port)
		return;
	/* The link would wait for ever for this socket to have room. */
	if (port->is_full)
		wire->hooks->has_room(wire->fabric);
	close_port(port);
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
	if (wire_find_interface(&fabric->options.wire, &wire->interface, err) == 0 &&
	    wire_open_port(wire, ROCE_UDP_PORT, err) == 0)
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

const struct wire_interface *wire_interface(const struct wire *wire)
{
	return &wire->interface;
}

bool wire_reaches(const struct wire *wire, const union ibv_gid *sgid, const union ibv_gid *dgid)
{
	return wire && gid_equal(sgid, &wire->fabric->options.wire.gid) &&
	       gid_is_ipv4(sgid) == gid_is_ipv4(dgid) && !gid_is_multicast(dgid);
}

int wire_resolve(struct wire *wire, const union ibv_gid *dgid, uint8_t *hop_limit)
{
	return wire_find_next_hop(&wire->waits, &wire->fabric->options.wire, dgid,
				  wire->loop->timers.now_ns, hop_limit);
}

/* NULL if its port has been closed since. */
static struct wire_port *port_of(const struct wire *wire, const struct packet *packet)
{
	return find_port(wire,
			 packet_is_plain(packet) ? packet->network.udp_source_port : ROCE_UDP_PORT);
}

/* The packets are all RoCE's, or there is one. */
static uint32_t send_run(struct wire *wire, const struct packet *packets, uint32_t count)
{
	uint64_t *discards =
		&device_port_counters(own_device(wire), 1)->values[COUNTER_XMIT_DISCARDS];
	struct wire_port *port = port_of(wire, packets);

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

		while (!is_plain && end < count && !packet_is_plain(&packets[end]))
			end++;
		taken += send_run(wire, packets + taken, end - taken);
	}
	return taken;
}
