#include "net/link.h"

#include "core/address.h"
#include "core/transport/engine.h"
#include "fault/action.h"
#include "fault/faults.h"
#include "mgmt/mad/mad.h"
#include "net/capture.h"
#include "net/eth/eth.h"
#include "net/opa/opa.h"
#include "net/route.h"
#include "net/subnet/forward.h"
#include "net/subnet/switching.h"
#include "net/wire/wire.h"
#include "proto/ib/crc.h"

#include <stdlib.h>

struct spilled {
	struct list link;
	struct packet packet;
	uint8_t payload[];
};

/* Its memory must be zeroed. */
static void packet_queue_init(struct packet_queue *queue)
{
	list_init(&queue->overflow);
}

static void packet_queue_destroy(struct packet_queue *queue)
{
	list_for_each(spilled, &queue->overflow, struct spilled, link)
		free(spilled);
}

static void store(struct packet_queue *queue, const struct packet *packet)
{
	const uint32_t slot = (queue->head + queue->count++) % QUEUE_PACKETS;

	packet_copy(&queue->packets[slot], queue->payloads[slot], packet);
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

/* A full queue takes it too. False if the overflow is full as well, or the payload too long. */
static bool packet_queue_push(struct packet_queue *queue, const struct packet *packet)
{
	if (packet->payload_bytes > QUEUE_PAYLOAD_BYTES)
		return false;
	if (packet_queue_full(queue))
		return spill(queue, packet);
	store(queue, packet);
	return true;
}

/* Returns how many of the first packets lie in a row. They stay valid, whatever is pushed. */
static uint32_t packet_queue_peek(const struct packet_queue *queue, const struct packet **packets)
{
	*packets = &queue->packets[queue->head];
	return MIN(queue->count, QUEUE_PACKETS - queue->head);
}

static void packet_queue_pop(struct packet_queue *queue, uint32_t count)
{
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

static void count_incidents(struct endpoint at, enum hw_counter counter, uint32_t count)
{
	hca_port(at.device->hca, at.port)->hw_counters[counter] += count;
}

void arrival_hand_to_transport(struct endpoint at, const struct packet *packets, uint32_t count)
{
	const uint32_t unknown =
		count ? packet_path_receive(at.device, at.port, packets, count) : 0;

	if (unknown)
		count_incidents(at, HW_UNKNOWN_QP, unknown);
}

/* Nothing else can harm a packet inside the service, so the others are spared their CRC. */
bool arrival_passes_crc(const struct packet *packet)
{
	uint8_t bytes[PACKET_HEADERS_MAX + QUEUE_PAYLOAD_BYTES + PACKET_TRAILER_MAX];
	const size_t length =
		packet_encode(packet, (struct writable_bytes){ bytes, sizeof(bytes) });

	return length && icrc_matches((struct bytes){ bytes, length }, packet);
}

static void reach_port(struct endpoint at, const struct packet *packets, uint32_t count)
{
	struct port_counters *counters = device_port_counters(at.device, at.port);
	const enum cast cast = packet_cast(packets);
	uint32_t start = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct packet *packet = &packets[i];
		const bool is_plain = packet_is_plain(packet);
		const bool damaged = packet->corrupted && (is_plain || !arrival_passes_crc(packet));

		if (!damaged)
			port_count_received(counters, packet_traffic(packet), cast);
		if (likely(!damaged && !is_plain && packet->dest_qpn != GSI_QPN))
			continue;
		arrival_hand_to_transport(at, packets + start, i - start);
		start = i + 1;
		if (damaged) {
			counters->values[COUNTER_RCV_ERRORS]++;
			count_incidents(at, HW_BAD_CRC, 1);
		} else if (is_plain) {
			frames_deliver(at.device, packet);
		} else {
			mad_receive_packet(mad_port_of_device(at.device, at.port), at.port, packet);
		}
	}
	arrival_hand_to_transport(at, packets + start, count - start);
}

static bool has_member(const struct group *group, const struct port *port)
{
	for (uint32_t i = 0; i < group->count; i++)
		if (group->qps[i]->attr.port_num == port->number)
			return true;
	return false;
}

static void reach_group(const struct registry *registry, const struct packet *packets,
			uint32_t count)
{
	for (uint32_t index = 0; index < registry->device_count; index++) {
		struct device *device = registry->devices[index];
		const struct group *group = group_find(device, &packets->network.dgid);

		for (uint8_t i = 0; group && i < device->hca->port_count; i++) {
			const struct port *port = &device->hca->ports[i];

			if (port->state == IBV_PORT_ACTIVE && has_member(group, port))
				reach_port((struct endpoint){ device, port->number }, packets,
					   count);
		}
	}
}

static void arrival_deliver(struct fabric *fabric, const struct packet *packets, uint32_t count)
{
	for (uint32_t run; count; packets += run, count -= run) {
		const struct endpoint at = fabric_locate(fabric, &packets->network.dgid);

		run = packets_to_one_place(packets, count);
		if (at.device)
			reach_port(at, packets, run);
		else if (packet_cast(packets) == MULTICAST)
			reach_group(fabric->registry, packets, run);
	}
}

/* What one turn of the loop delivers, so that programs and timers get theirs. */
#define TURN_PACKETS 128
#define MULTICAST_WEIGHT 16U /* such a packet may be copied to hundreds of queue pairs */

/* Two queues, so that a full socket holds up nothing between local ports. */
struct link {
	struct fabric *fabric;
	struct timer turn;
	struct faults faults;
	struct packet_queue local, outbound;
	struct switching switching; /* in their place, on a subnet */
};

static void ask_for_turn(struct link *link)
{
	if (!timer_armed(&link->turn))
		timer_arm_after(&link->fabric->registry->loop->timers, &link->turn, 0);
}

static void drain_local(struct link *link, uint32_t budget, uint32_t multicast_weight)
{
	while (budget && link->local.count) {
		const struct packet *packets;
		const uint32_t waiting = packet_queue_peek(&link->local, &packets);
		uint32_t count = 0;

		for (; count < waiting && budget; count++)
			budget -= MIN(budget, packet_cast(&packets[count]) == MULTICAST
						      ? multicast_weight
						      : 1);
		arrival_deliver(link->fabric, packets, count);
		packet_queue_pop(&link->local, count);
	}
	if (link->local.count)
		ask_for_turn(link);
}

/* What the wire refuses waits for link_resume. */
static void drain_outbound(struct link *link)
{
	const struct packet *packets;
	const uint32_t count = packet_queue_peek(&link->outbound, &packets);
	const uint32_t taken = count ? wire_send(link->fabric->wire, packets, count) : 0;

	packet_queue_pop(&link->outbound, taken);
	if (taken == count && link->outbound.count)
		ask_for_turn(link);
}

static void take_turn(struct timer *timer)
{
	struct link *link = container_of(timer, struct link, turn);

	drain_local(link, TURN_PACKETS, MULTICAST_WEIGHT);
	drain_outbound(link);
}

/* NULL if the packet leads nowhere. */
static struct packet_queue *queue_for(struct link *link, const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	const struct endpoint to = fabric_locate(link->fabric, &network->dgid);

	if (to.device)
		return endpoint_takes(to, &network->dgid, network->plane) ? &link->local : NULL;
	if (packet_cast(packet) == MULTICAST)
		return &link->local;
	return wire_reaches(link->fabric->wire, &network->sgid, &network->dgid) ? &link->outbound
										: NULL;
}

static void count_discard(void *owner, const struct packet *packet)
{
	const struct link *link = owner;

	if (link->fabric->subnet) {
		subnet_port_counters(packet_origin(link->fabric->subnet, packet))
			->values[COUNTER_XMIT_DISCARDS]++;
		return;
	}

	const struct endpoint from = fabric_locate(link->fabric, &packet->network.sgid);

	if (from.device)
		device_port_counters(from.device, from.port)->values[COUNTER_XMIT_DISCARDS]++;
}

static void enqueue(struct link *link, struct packet_queue *queue, const struct packet *packet)
{
	capture_packets(link->fabric->capture, packet, 1);
	if (queue && packet_queue_push(queue, packet))
		ask_for_turn(link);
	else
		count_discard(link, packet);
}

static void pass_from_faults(void *owner, const struct packet *packet)
{
	struct link *link = owner;

	if (link->fabric->subnet)
		switching_send(&link->switching, packet);
	else
		enqueue(link, queue_for(link, packet), packet);
}

/* What waits arrives first, lest the direct path overtake it. */
static void faults_changed(void *owner)
{
	struct link *link = owner;

	drain_local(link, link->local.count + link->local.overflow_count, 1);
	switching_drain(&link->switching);
	registry_reroute(link->fabric->registry);
}

/* The packets have one destination. */
static uint32_t send_run(struct link *link, const struct packet *packets, uint32_t count,
			 bool may_refuse)
{
	struct packet_queue *queue = queue_for(link, packets);
	const bool has_faults = faults_at_work(&link->faults);
	uint32_t taken = 0;

	/* With nothing ahead of them, the socket reads the payloads where they are. */
	if (queue == &link->outbound && !queue->count && may_refuse && !has_faults) {
		taken = wire_send(link->fabric->wire, packets, count);
		capture_packets(link->fabric->capture, packets, taken);
		return taken;
	}
	for (; taken < count && !(may_refuse && queue && packet_queue_full(queue)); taken++) {
		if (has_faults && may_refuse && caps_hold_back(&link->faults, &packets[taken]))
			break;
		if (has_faults)
			faults_apply(&link->faults, &packets[taken]);
		else
			enqueue(link, queue, &packets[taken]);
	}
	return taken;
}

static uint32_t send_on_subnet(struct link *link, struct subnet_port *from,
			       const struct packet *packets, uint32_t count, bool may_refuse)
{
	for (uint32_t taken = 0; taken < count; taken++) {
		struct packet packet = packets[taken];

		packet.origin = (uint32_t)(from - link->fabric->subnet->ports);
		if (subnet_is_opa(link->fabric->subnet))
			packet_choose_opa_header(link->fabric->subnet, &packet);
		if (may_refuse && (!switching_has_room(&link->switching, &packet) ||
				   caps_hold_back(&link->faults, &packet)))
			return taken;
		if (faults_at_work(&link->faults))
			faults_apply(&link->faults, &packet);
		else
			switching_send(&link->switching, &packet);
	}
	return count;
}

void link_transmit_from(struct link *link, struct subnet_port *from, const struct packet *packet)
{
	send_on_subnet(link, from, packet, 1, false);
}

static uint32_t transmit(struct link *link, struct endpoint from, const struct packet *packets,
			 uint32_t count, bool may_refuse)
{
	struct port_counters *counters = device_port_counters(from.device, from.port);
	uint32_t taken = 0;

	if (link->fabric->subnet)
		return send_on_subnet(link, subnet_port_of(from.device, from.port), packets, count,
				      may_refuse);
	if (hca_port(from.device->hca, from.port)->state != IBV_PORT_ACTIVE) {
		counters->values[COUNTER_XMIT_DISCARDS] += count;
		return count;
	}
	for (uint32_t run_end = 0; taken == run_end && taken < count;) {
		run_end += packets_to_one_place(packets + taken, count - taken);
		taken += send_run(link, packets + taken, run_end - taken, may_refuse);
	}
	for (uint32_t i = 0; i < taken; i++)
		port_count_sent(counters, packet_traffic(&packets[i]), packet_cast(&packets[i]));
	return taken;
}

uint32_t link_transmit(struct link *link, struct device *from, uint8_t port,
		       const struct packet *packets, uint32_t count)
{
	return transmit(link, (struct endpoint){ from, port }, packets, count, true);
}

void link_transmit_one(struct link *link, struct device *from, uint8_t port,
		       const struct packet *packet)
{
	transmit(link, (struct endpoint){ from, port }, packet, 1, false);
}

void link_receive(struct link *link, const struct packet *packets, uint32_t count)
{
	if (faults_at_work(&link->faults) || link->local.count) {
		for (uint32_t i = 0; i < count; i++)
			faults_apply(&link->faults, &packets[i]);
		drain_local(link, link->local.count + link->local.overflow_count, 1);
		return;
	}
	capture_packets(link->fabric->capture, packets, count);
	arrival_deliver(link->fabric, packets, count);
}

void link_resume(struct link *link)
{
	ask_for_turn(link);
}

struct link *link_create(struct fabric *fabric)
{
	struct link *link = calloc(1, sizeof(*link));

	if (!link)
		return NULL;
	link->fabric = fabric;
	timer_init(&link->turn, take_turn);
	faults_init(
		&link->faults, fabric,
		&(struct fault_outlet){ link, pass_from_faults, count_discard, faults_changed });
	fabric->faults = &link->faults;
	packet_queue_init(&link->local);
	packet_queue_init(&link->outbound);
	switching_init(&link->switching, fabric);
	return link;
}

void link_destroy(struct link *link)
{
	timer_cancel(&link->fabric->registry->loop->timers, &link->turn);
	faults_destroy(&link->faults);
	packet_queue_destroy(&link->local);
	packet_queue_destroy(&link->outbound);
	switching_destroy(&link->switching);
	free(link);
}
