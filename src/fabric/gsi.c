#include "fabric/gsi.h"

#include "hca/control/address.h"

#include <errno.h>
#include <stdlib.h>

#define REPLY_HOP_LIMIT 255

/* A datagram on its way, with what its headers would say. */
struct transit {
	struct list link;
	struct route route;
	struct ibv_ah_attr vector;
	union ibv_gid sgid;
	uint16_t slid, pkey;
	uint32_t qpn, qkey;
	size_t length;
	uint8_t mad[];
};

struct gsi {
	struct fabric *fabric;
	struct list in_transit;
	struct timer delivery;
	struct {
		gsi_handler *handler;
		void *owner;
	} classes[UINT8_MAX + 1];
};

static struct traffic packet_traffic(const struct port *port, bool is_global,
				     const union ibv_gid *sgid, size_t length)
{
	const uint32_t headers = port_link_header_bytes(port) +
				 (is_global ? network_header_bytes(port, sgid) : 0) + BTH_BYTES +
				 DETH_BYTES + ICRC_BYTES;

	return (struct traffic){ 1, headers + align_up(length, 4) };
}

static struct gsi_address reply_address(const struct port *port, const struct transit *transit,
					uint16_t pkey_index)
{
	const struct ibv_ah_attr *sent = &transit->vector;
	struct gsi_address address = {
		.vector = { .dlid = transit->slid,
			    .sl = sent->sl,
			    .src_path_bits = port_path_bits(port, sent->dlid),
			    .is_global = sent->is_global,
			    .port_num = port->number },
		.qpn = GSI_QPN,
		.qkey = GSI_QKEY,
		.pkey_index = pkey_index,
	};

	if (sent->is_global) {
		const int index = port_gid_find(port, &sent->grh.dgid);

		address.vector.grh = sent->grh;
		address.vector.grh.dgid = transit->sgid;
		address.vector.grh.sgid_index = (uint8_t)MAX(index, 0);
		address.vector.grh.hop_limit = REPLY_HOP_LIMIT;
	}
	return address;
}

/* Every datagram that reaches a port comes through here. */
static void receive(struct gsi *gsi, const struct transit *transit)
{
	struct device *device = gsi->fabric->registry->devices[transit->route.device];
	struct port *port = hca_port(device->hca, transit->route.port);
	const int pkey_index = port_pkey_match(port, transit->pkey);
	const struct bytes mad = { transit->mad, transit->length };
	const uint8_t class = field_get8(mad, MAD_CLASS);

	if (port->state != IBV_PORT_ACTIVE)
		return;
	port_count_received(
		device_port_counters(device, port->number),
		packet_traffic(port, transit->vector.is_global, &transit->sgid, transit->length),
		UNICAST);
	if (transit->qpn != GSI_QPN)
		return;
	if (pkey_index < 0) {
		atomic_fetch_add(&port->bad_pkeys, 1);
	} else if (transit->qkey != GSI_QKEY) {
		atomic_fetch_add(&port->bad_qkeys, 1);
	} else if (mad.length >= MAD_SIZE && gsi->classes[class].handler) {
		const struct gsi_datagram datagram = {
			device, port->number, reply_address(port, transit, (uint16_t)pkey_index),
			mad
		};

		gsi->classes[class].handler(gsi->classes[class].owner, &datagram);
	}
}

/* What the handlers send waits for the loop's next turn, so that programs get theirs. */
static void deliver(struct timer *timer)
{
	struct gsi *gsi = container_of(timer, struct gsi, delivery);
	const struct list *last = gsi->in_transit.prev;

	list_for_each(transit, &gsi->in_transit, struct transit, link) {
		const bool is_last = &transit->link == last;

		list_remove(&transit->link);
		receive(gsi, transit);
		free(transit);
		if (is_last)
			break;
	}
}

int gsi_send(struct device *device, uint8_t port_number, const struct gsi_address *address,
	     const void *mad, size_t length)
{
	struct fabric *fabric = device->node->fabric;
	struct port *port = hca_port(device->hca, port_number);
	struct ibv_ah_attr vector = address->vector;
	struct path path = { .sgid = { { 0 } } };

	vector.port_num = port_number;

	const int status = address_check(device, &vector);

	if (status)
		return status;
	if (address->pkey_index >= port->pkey_count)
		return -EINVAL;
	path_set(device, &path, &vector);

	const struct route route = atomic_load(&path.route);

	if (port->state == IBV_PORT_ACTIVE)
		port_count_sent(device_port_counters(device, port_number),
				packet_traffic(port, vector.is_global, &path.sgid, length),
				UNICAST);
	if (route.verdict != VERDICT_DIRECT)
		return 0;

	struct transit *transit = malloc(sizeof(*transit) + length);

	if (!transit)
		return -ENOMEM;
	*transit = (struct transit){ .route = route,
				     .vector = vector,
				     .sgid = path.sgid,
				     .slid = (uint16_t)(port->lid | vector.src_path_bits),
				     .pkey = port->pkeys[address->pkey_index],
				     .qpn = address->qpn,
				     .qkey = address->qkey,
				     .length = length };
	memcpy(transit->mad, mad, length);
	list_append(&fabric->gsi->in_transit, &transit->link);
	if (!timer_armed(&fabric->gsi->delivery))
		timer_arm_after(&fabric->registry->loop->timers, &fabric->gsi->delivery, 0);
	return 0;
}

void gsi_set_handler(struct gsi *gsi, enum mad_class class, gsi_handler *handler, void *owner)
{
	gsi->classes[class].handler = handler;
	gsi->classes[class].owner = owner;
}

struct gsi *gsi_create(struct fabric *fabric)
{
	struct gsi *gsi = calloc(1, sizeof(*gsi));

	if (!gsi)
		return NULL;
	gsi->fabric = fabric;
	list_init(&gsi->in_transit);
	timer_init(&gsi->delivery, deliver);
	return gsi;
}

void gsi_destroy(struct gsi *gsi)
{
	timer_cancel(&gsi->fabric->registry->loop->timers, &gsi->delivery);
	list_for_each(transit, &gsi->in_transit, struct transit, link)
		free(transit);
	free(gsi);
}
