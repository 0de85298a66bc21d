/* mgmt/mad/layer.c: queues the MADs that have arrived, and gives each to a built-in agent or a
 * client. */
#include "mgmt/mad/layer.h"

#include "proto/mad/directed.h"

#include <stdlib.h>

#define INBOX_MAX 65536
/* What one turn of the loop delivers, so that programs and timers get theirs. */
#define TURN_DATAGRAMS 1024

struct waiting {
	struct list link;
	struct mad_datagram datagram;
	uint8_t mad[MAD_BYTES_MAX];
};

static void take_turn(struct timer *timer)
{
	struct inbox *inbox = container_of(timer, struct inbox, turn);

	for (uint32_t budget = TURN_DATAGRAMS; budget && inbox->count; budget--) {
		struct waiting *first = container_of(inbox->waiting.next, struct waiting, link);

		mad_dispatch(&first->datagram);
		list_remove(&first->link);
		list_append(&inbox->spare, &first->link);
		inbox->count--;
	}
	if (inbox->count)
		timer_arm_after(inbox->timers, timer, 0);
}

static struct waiting *allocate(struct inbox *inbox)
{
	if (list_empty(&inbox->spare))
		return inbox->count < INBOX_MAX ? malloc(sizeof(struct waiting)) : NULL;

	struct waiting *last = container_of(inbox->spare.prev, struct waiting, link);

	list_remove(&last->link);
	return last;
}

bool inbox_add(struct inbox *inbox, const struct mad_datagram *datagram)
{
	struct waiting *entry = allocate(inbox);

	if (!entry)
		return false;
	entry->datagram = *datagram;
	entry->datagram.mad =
		(struct bytes){ entry->mad, MIN(datagram->mad.length, MAD_BYTES_MAX) };
	memcpy(entry->mad, datagram->mad.data, entry->datagram.mad.length);
	list_append(&inbox->waiting, &entry->link);
	if (inbox->count++ == 0)
		timer_arm_after(inbox->timers, &inbox->turn, 0);
	return true;
}

static void inbox_init(struct inbox *inbox, struct timers *timers)
{
	*inbox = (struct inbox){ .timers = timers };
	timer_init(&inbox->turn, take_turn);
	list_init(&inbox->waiting);
	list_init(&inbox->spare);
}

static void inbox_destroy(struct inbox *inbox)
{
	timer_cancel(inbox->timers, &inbox->turn);
	list_for_each(entry, &inbox->waiting, struct waiting, link)
		free(entry);
	list_for_each(entry, &inbox->spare, struct waiting, link)
		free(entry);
}

#define AGENTS_MAX (UINT32_C(1) << 24)

struct mad_port mad_port_of_subnet(struct subnet_port *port)
{
	struct subnet_port *end = subnet_end_port(port);

	return (struct mad_port){ end->node->subnet->fabric, end, NULL, end->number };
}

struct mad_port mad_port_of_device(struct device *device, uint8_t number)
{
	struct subnet_port *port = subnet_port_of(device, number);

	return fabric_is_managed(device->node->fabric)
		       ? mad_port_of_subnet(port)
		       : (struct mad_port){ device->node->fabric, NULL, device, number };
}

void mad_set_handler(struct fabric *fabric, uint8_t class, mad_handler *handler, void *owner)
{
	mad_layer_of(fabric)->classes[class].handler = handler;
	mad_layer_of(fabric)->classes[class].owner = owner;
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
	mad_reply(request, (struct writable_bytes){ response, length }, (uint16_t)status);
}

static bool offer_to_built_in(const struct mad_datagram *datagram)
{
	const struct mad_layer *layer = mad_layer_of(datagram->port.fabric);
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
	fabric->mad_receiver = (struct mad_receiver){ layer, mad_receive_packet };
	return layer;
}

void mad_layer_destroy(struct mad_layer *layer)
{
	if (!layer)
		return;
	layer->fabric->mad_receiver = (struct mad_receiver){ 0 };
	transactions_free_spare(layer);
	pool_destroy(&layer->agents);
	inbox_destroy(&layer->inbox);
	free(layer);
}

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
static struct gsi_address wide_address_from(const struct mad_datagram *datagram, uint8_t port)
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
	const struct gsi_receiver *receiver = owner;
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
						at && subnet_has_wide_lids(at->node->subnet)
							? wide_address_from(datagram, port)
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

void gsi_set_handler(struct fabric *fabric, enum mad_class class, gsi_handler *handler, void *owner)
{
	struct gsi_receiver *receiver = &mad_layer_of(fabric)->gsi_classes[class];

	*receiver = (struct gsi_receiver){ handler, owner };
	mad_set_handler(fabric, (uint8_t) class, handler ? receive : NULL, receiver);
}
