#include "mgmt/mad/gsi.h"

#include "net/subnet/subnet.h"

#include <stdlib.h>

struct receiver {
	gsi_handler *handler;
	void *owner;
};

struct gsi {
	struct fabric *fabric;
	struct receiver classes[UINT8_MAX + 1];
};

static struct gsi_address address_from(const struct mad_address *sender, uint8_t port)
{
	return (struct gsi_address){ .vector = { .grh = sender->grh,
						 .dlid = (uint16_t)sender->lid,
						 .sl = sender->sl,
						 .src_path_bits = sender->path_bits,
						 .is_global = sender->is_global,
						 .port_num = port },
				     .qpn = sender->qpn,
				     .qkey = sender->qkey,
				     .pkey_index = sender->pkey_index };
}

/* A LID that the vector has no room for goes into its GID. */
static struct gsi_address opa_address_from(const struct mad_datagram *datagram, uint8_t port)
{
	const uint32_t lid = datagram->sender.lid;
	struct gsi_address address = address_from(&datagram->sender, port);
	struct ibv_ah_attr *vector = &address.vector;

	vector->dlid = lid_narrow(lid);
	if (vector->dlid)
		return address;
	if (!vector->is_global)
		vector->grh = (struct ibv_global_route){ .hop_limit = 1 };
	vector->is_global = true;
	vector->grh.dgid = gid_from_guid(datagram->port.subnet_port->gid_prefix, opa_lid_guid(lid));
	return address;
}

static bool receive(void *owner, const struct mad_datagram *datagram)
{
	const struct receiver *receiver = owner;
	const uint8_t method = field_get8(datagram->mad, MAD_METHOD);
	const struct subnet_port *at = datagram->port.subnet_port;

	if (method == MAD_METHOD_GET || method == MAD_METHOD_SET)
		return false;

	struct device *device = at ? subnet_node_device(at->node) : datagram->port.device;
	const uint8_t port = at ? subnet_device_port(at) : datagram->port.number;

	if (device)
		receiver->handler(
			receiver->owner,
			&(struct gsi_datagram){ device, port,
						at && mad_port_is_opa(datagram->port)
							? opa_address_from(datagram, port)
							: address_from(&datagram->sender, port),
						datagram->mad });
	return true;
}

int gsi_send(struct device *device, uint8_t port, const struct gsi_address *address,
	     const void *mad, size_t length)
{
	const struct mad_address to = { .lid = port_address_lid(hca_port(device->hca, port),
								&address->vector),
					.qpn = address->qpn,
					.qkey = address->qkey,
					.pkey_index = address->pkey_index,
					.sl = address->vector.sl,
					.path_bits = address->vector.src_path_bits,
					.is_global = address->vector.is_global,
					.grh = address->vector.grh };

	return mad_send(mad_port_of_device(device, port), &to, (struct bytes){ mad, length });
}

void gsi_set_handler(struct gsi *gsi, enum mad_class class, gsi_handler *handler, void *owner)
{
	gsi->classes[class] = (struct receiver){ handler, owner };
	mad_set_handler(gsi->fabric, (uint8_t) class, handler ? receive : NULL,
			&gsi->classes[class]);
}

struct gsi *gsi_create(struct fabric *fabric)
{
	struct gsi *gsi = calloc(1, sizeof(*gsi));

	if (gsi)
		gsi->fabric = fabric;
	return gsi;
}

void gsi_destroy(struct gsi *gsi)
{
	free(gsi);
}
