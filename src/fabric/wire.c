#include "fabric/wire.h"

#include "fabric/link.h"
#include "fabric/wire/receiver.h"
#include "fabric/wire/sender.h"
#include "fabric/wire/socket.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct wire {
	struct fabric *fabric;
	struct loop *loop;
	struct watch socket;
	struct wire_interface interface;
	struct wire_sender *sender;
	struct wire_receiver *receiver;
	bool is_full;
};

static struct device *own_device(const struct wire *wire)
{
	return wire->fabric->nodes[0]->devices[0];
}

static void set_full(struct wire *wire, bool is_full)
{
	wire->is_full = is_full;
	loop_change(wire->loop, &wire->socket, EPOLLIN | (is_full ? EPOLLOUT : 0));
}

static void deliver(void *owner, const struct packet *packets, uint32_t count)
{
	const struct wire *wire = owner;

	link_receive(wire->fabric->link, packets, count);
}

static void count_drops(struct device *device, const struct wire_drops *drops)
{
	uint64_t *counters = device_port_counters(device, 1)->values;
	_Atomic uint64_t *incidents = device->hca->ports[0].incidents;

	counters[COUNTER_RCV_ERRORS] += drops->malformed + drops->bad_crc;
	counters[COUNTER_BUFFER_OVERRUNS] += drops->overflow;
	incidents[INCIDENT_MALFORMED] += drops->malformed;
	incidents[INCIDENT_BAD_CRC] += drops->bad_crc;
}

static void socket_ready(struct watch *watch, uint32_t events)
{
	struct wire *wire = container_of(watch, struct wire, socket);
	struct wire_drops drops = { 0 };

	if (events & EPOLLOUT) {
		set_full(wire, false);
		link_resume(wire->fabric->link);
	}
	wire_receiver_poll(wire->receiver, &drops);
	count_drops(own_device(wire), &drops);
}

static int start(struct wire *wire, struct error *err)
{
	const struct wire_address *address = &wire->fabric->options.wire;
	const int status = wire_find_interface(address, &wire->interface, err);

	if (status)
		return status;
	wire->socket.fd = wire_socket_open(address, err);
	if (wire->socket.fd < 0)
		return wire->socket.fd;
	wire->sender = wire_sender_create(wire->socket.fd, address);
	wire->receiver = wire_receiver_create(wire->socket.fd, &address->gid, deliver, wire);
	if (!wire->sender || !wire->receiver || loop_add(wire->loop, &wire->socket, EPOLLIN))
		return fail(err, ENOMEM, "out of memory for the wire");
	return 0;
}

struct wire *wire_create(struct fabric *fabric, struct loop *loop, struct error *err)
{
	struct wire *wire = malloc(sizeof(*wire));

	if (!wire) {
		fail(err, ENOMEM, "out of memory for the wire");
		return NULL;
	}
	*wire = (struct wire){ .fabric = fabric, .loop = loop, .socket = { -1, socket_ready } };
	if (start(wire, err) == 0)
		return wire;
	wire_destroy(wire);
	return NULL;
}

void wire_destroy(struct wire *wire)
{
	if (wire->socket.fd >= 0) {
		loop_remove(wire->loop, &wire->socket);
		close(wire->socket.fd);
	}
	free(wire->receiver);
	free(wire->sender);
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

uint32_t wire_send(struct wire *wire, const struct packet *packets, uint32_t count)
{
	uint64_t *counters = device_port_counters(own_device(wire), 1)->values;

	if (wire->is_full)
		return 0;

	const uint32_t taken =
		wire_sender_send(wire->sender, packets, count, &counters[COUNTER_XMIT_DISCARDS]);

	if (taken < count)
		set_full(wire, true);
	return taken;
}
