#include "net/transit.h"

#include "core/address.h"
#include "core/qp.h"
#include "core/transport/engine.h"
#include "net/capture.h"
#include "proto/ib/crc.h"

#include <arpa/inet.h>
#include <stdlib.h>

const struct qp *path_owner(const struct device *device, const struct path *path)
{
	if (path->in_handle)
		return NULL;

	const struct qp *candidate = container_of(path, struct qp, path);

	return qp_find(&device->registry->view, device->hca, atomic_load(&candidate->number)) ==
			       candidate
		       ? candidate
		       : NULL;
}

static bool needs_packets(const struct fabric *fabric, const struct device *from,
			  const struct path *path, struct endpoint to)
{
	const struct packet_filter *filter = &fabric->filter;

	if (fabric->options.path != PATH_DIRECT || fabric->options.network.is_timed ||
	    capture_is_active(fabric->capture))
		return true;
	if (!filter->work)
		return false;

	const struct qp *qp = path_owner(from, path);
	const struct flow_end near =
		flow_end_at(from, path->address.port_num, qp ? atomic_load(&qp->number) : 0);
	const struct flow_end far = flow_end_at(to.device, to.port, qp ? qp->attr.dest_qp_num : 0);
	const bool is_dc =
		path->in_handle && container_of(path, struct ah, path)->vector.is_reliable;

	return filter->could_touch(filter->owner, near, far,
				   qp	   ? qp->service.transport
				   : is_dc ? OPCODE_DC
					   : OPCODE_UD);
}

/* Queues, marks and pauses arise only among the packets that the service switches. */
static bool wants_switching(const struct fabric *fabric)
{
	const struct network_options *network = &fabric->options.network;

	return fabric_has_subnet(fabric) &&
	       (fabric->options.path == PATH_PACKET || network->is_timed || network->has_file ||
		network->congestion == CONGESTION_DCQCN || network->congestion == CONGESTION_IB);
}

enum verdict route_verdict(const struct fabric *fabric, const struct device *from,
			   const struct path *path, struct endpoint to)
{
	if (!needs_packets(fabric, from, path, to))
		return VERDICT_DIRECT;
	return !to.device || fabric->options.path == PATH_SERVICE || wants_switching(fabric)
		       ? VERDICT_PACKET
		       : VERDICT_CARRIED;
}

struct route fabric_route(void *fabric, const struct device *from, const struct path *path)
{
	const struct port *source = hca_port(from->hca, path->address.port_num);

	if (!source || source->state != IBV_PORT_ACTIVE)
		return (struct route){ .verdict = VERDICT_LOST };
	return from->node->fabric->link_layer->addressing->route(fabric, from, path);
}

void report_unknown_gid(struct route_report *report, const char *holder, const union ibv_gid *gid)
{
	char text[INET6_ADDRSTRLEN];

	REPORT_END(report, "%s the GID %s", holder, inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

bool registry_has_address(const struct registry *registry, const struct port *source,
			  const struct ibv_ah_attr *address)
{
	for (uint32_t index = 0; index < registry->device_count; index++) {
		const struct hca *hca = registry->devices[index]->hca;

		for (const struct port *port = hca->ports; port < hca->ports + hca->port_count;
		     port++)
			if (source->traits.has_lids
				    ? port_has_lid(port, port_address_lid(source, address))
				    : port_gid_find(port, &address->grh.dgid) >= 0)
				return true;
	}
	return false;
}

void fabric_report_route(const struct device *from, const struct qp *qp,
			 struct route_report *report)
{
	const struct fabric *fabric = from->node->fabric;
	const uint8_t number = qp->path.address.port_num;
	const struct port *source = hca_port(from->hca, number);

	if (!source || source->state != IBV_PORT_ACTIVE) {
		REPORT_END(report, "port %u of %s is not active", number, from->hca->label);
		return;
	}

	const struct endpoint to = fabric->link_layer->addressing->trace(from, qp, report);
	const struct flow_end near = flow_end_at(from, number, qp->number);
	const struct flow_end far = flow_end_at(to.device, to.port, qp->attr.dest_qp_num);

	report->hca = to.device ? to.device->hca : NULL;
	report->port = to.port;
	if (fabric->filter.blame)
		report->rule = fabric->filter.blame(fabric->filter.owner, near, far,
						    qp->service.transport);
}

struct spilled {
	struct list link;
	struct packet packet;
	uint8_t payload[];
};

void packet_queue_init(struct packet_queue *queue)
{
	list_init(&queue->overflow);
}

void packet_queue_destroy(struct packet_queue *queue)
{
	list_for_each(spilled, &queue->overflow, struct spilled, link)
		free(spilled);
}

uint8_t *packet_queue_lend(struct packet_queue *queue, uint32_t bytes)
{
	if (bytes > sizeof(queue->lendable) - queue->lent_bytes)
		return NULL;
	queue->lent_bytes += bytes;
	return queue->lendable + queue->lent_bytes - bytes;
}

void packet_queue_reclaim(struct packet_queue *queue)
{
	if (!queue->borrowers)
		queue->lent_bytes = 0;
}

static bool is_borrower(const struct packet_queue *queue, const struct packet *packet)
{
	return (uintptr_t)packet->payload - (uintptr_t)queue->lendable < queue->lent_bytes;
}

static void store(struct packet_queue *queue, const struct packet *packet)
{
	const uint32_t slot = (queue->head + queue->count++) % QUEUE_PACKETS;

	if (is_borrower(queue, packet)) {
		queue->packets[slot] = *packet;
		queue->borrowers++;
	} else {
		packet_copy(&queue->packets[slot], queue->payloads[slot], packet);
	}
}

static bool spill(struct packet_queue *queue, const struct packet *packet)
{
	struct spilled *spilled = queue->overflow_count < QUEUE_OVERFLOW_PACKETS
					  ? malloc(sizeof(*spilled) + packet->payload_bytes)
					  : NULL;

	if (!spilled)
		return false;
	packet_copy(&spilled->packet, spilled->payload, packet);
	list_append(&queue->overflow, &spilled->link);
	queue->overflow_count++;
	return true;
}

bool packet_queue_push(struct packet_queue *queue, const struct packet *packet)
{
	if (packet->payload_bytes > QUEUE_PAYLOAD_BYTES)
		return false;
	if (packet_queue_full(queue))
		return spill(queue, packet);
	store(queue, packet);
	return true;
}

uint32_t packet_queue_peek(const struct packet_queue *queue, const struct packet **packets)
{
	*packets = &queue->packets[queue->head];
	return MIN(queue->count, QUEUE_PACKETS - queue->head);
}

void packet_queue_pop(struct packet_queue *queue, uint32_t count)
{
	for (uint32_t i = 0; queue->borrowers && i < count; i++)
		queue->borrowers -=
			is_borrower(queue, &queue->packets[(queue->head + i) % QUEUE_PACKETS]);
	queue->count -= count;
	/* Starting over keeps light traffic in a few cache lines. */
	queue->head = queue->count ? (queue->head + count) % QUEUE_PACKETS : 0;
	list_for_each(spilled, &queue->overflow, struct spilled, link) {
		if (packet_queue_full(queue))
			break;
		store(queue, &spilled->packet);
		list_remove(&spilled->link);
		queue->overflow_count--;
		free(spilled);
	}
}

void arrival_hand_to_transport(struct endpoint at, const struct packet *packets, uint32_t count)
{
	const uint32_t unknown =
		count ? packet_path_receive(at.device, at.port, packets, count) : 0;

	if (unknown)
		hca_port(at.device->hca, at.port)->hw_counters[HW_UNKNOWN_QP] += unknown;
}

/* Nothing else can harm a packet inside the service, so the others are spared their CRC. */
bool arrival_passes_crc(const struct packet *packet)
{
	/* A plain datagram has only Ethernet's check, which covers every bit. */
	if (packet_is_plain(packet) || packet_stored_bytes(packet) < packet->payload_bytes)
		return false;

	uint8_t bytes[PACKET_HEADERS_MAX + QUEUE_PAYLOAD_BYTES + PACKET_TRAILER_MAX];
	const size_t length =
		packet_encode(packet, (struct writable_bytes){ bytes, sizeof(bytes) });

	return length && icrc_matches((struct bytes){ bytes, length }, packet);
}
