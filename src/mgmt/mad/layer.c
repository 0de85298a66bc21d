#include "mgmt/mad/layer.h"

#include "mgmt/mad/transaction.h"
#include "net/subnet/subnet.h"
#include "proto/mad/directed.h"

#include <stdlib.h>

#define AGENTS_MAX (UINT32_C(1) << 24)

struct mad_port mad_port_of_subnet(struct subnet_port *port)
{
	struct subnet_port *end = subnet_end_port(port);

	return (struct mad_port){ end->node->subnet->fabric, end, NULL, end->number };
}

struct mad_port mad_port_of_device(struct device *device, uint8_t number)
{
	struct subnet_port *port = subnet_port_of(device, number);

	return port ? mad_port_of_subnet(port)
		    : (struct mad_port){ device->node->fabric, NULL, device, number };
}

bool mad_port_is_opa(struct mad_port port)
{
	return port.subnet_port && subnet_is_opa(port.subnet_port->node->subnet);
}

void mad_set_handler(struct fabric *fabric, uint8_t class, mad_handler *handler, void *owner)
{
	fabric->mad->classes[class].handler = handler;
	fabric->mad->classes[class].owner = owner;
}

void mad_reply(const struct mad_datagram *request, struct writable_bytes response, uint16_t status)
{
	field_set(response, MAD_METHOD, MAD_METHOD_GET_RESPONSE);
	field_set(response, MAD_STATUS, status);
	if (field_get(request->mad, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED)
		field_set(response, DIRECTED_RETURNING, 1);
	mad_send(request->port, &request->sender, (struct bytes){ response.data, response.length });
}

static void refuse(const struct mad_datagram *request, enum mad_status status)
{
	const uint8_t method = field_get8(request->mad, MAD_METHOD);
	uint8_t response[MAD_BYTES_MAX];
	const size_t length = request->mad.length;

	if (method != MAD_METHOD_GET && method != MAD_METHOD_SET)
		return;
	memcpy(response, request->mad.data, length);
	mad_reply(request, (struct writable_bytes){ response, length }, status);
}

static bool offer_to_built_in(const struct mad_datagram *datagram)
{
	const struct mad_layer *layer = datagram->port.fabric->mad;
	const uint8_t class = field_get8(datagram->mad, MAD_CLASS);

	return !(field_get(datagram->mad, MAD_METHOD) & MAD_METHOD_RESPONSE_BIT) &&
	       layer->classes[class].handler &&
	       layer->classes[class].handler(layer->classes[class].owner, datagram);
}

static void offer(const struct mad_datagram *datagram)
{
	if (field_get(datagram->mad, MAD_BASE_VERSION) != MAD_BASE_VERSION_IB &&
	    !mad_has_free_length(datagram->port, datagram->mad))
		refuse(datagram, MAD_STATUS_BAD_VERSION);
	else if (!offer_to_built_in(datagram) && !mad_offer_to_clients(datagram))
		refuse(datagram, MAD_STATUS_BAD_ATTRIBUTE);
}

static void offer_padded(struct mad_datagram datagram)
{
	uint8_t padded[MAD_SIZE] = { 0 };

	datagram.mad.data = memcpy(padded, datagram.mad.data, datagram.mad.length);
	offer(&datagram);
}

void mad_dispatch(const struct mad_datagram *datagram)
{
	if (datagram->mad.length < MAD_SIZE)
		offer_padded(*datagram);
	else
		offer(datagram);
}

struct mad_layer *mad_layer_create(struct fabric *fabric)
{
	struct mad_layer *layer = calloc(1, sizeof(*layer));

	if (!layer)
		return NULL;
	layer->fabric = fabric;
	inbox_init(&layer->inbox, mad_timers(layer));
	pool_init(&layer->agents, 1, AGENTS_MAX);
	for (uint32_t i = 0; i < MAD_BUCKETS; i++) {
		list_init(&layer->agents_by_port[i]);
		list_init(&layer->transactions[i]);
		list_init(&layer->reassemblies[i]);
	}
	list_init(&layer->spare_transactions);
	return layer;
}

void mad_layer_destroy(struct mad_layer *layer)
{
	if (!layer)
		return;
	transactions_free_spare(layer);
	pool_destroy(&layer->agents);
	inbox_destroy(&layer->inbox);
	free(layer);
}
