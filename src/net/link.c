#include "net/link.h"

#include "fault/cap.h"
#include "fault/faults.h"
#include "net/arrival.h"
#include "net/capture.h"
#include "net/packet_queue.h"
#include "net/route.h"
#include "net/switching/header.h"
#include "net/switching/omni_path.h"
#include "net/switching/switching.h"
#include "net/wire.h"

#include <stdlib.h>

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
