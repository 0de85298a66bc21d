/* net/eth/queues.c: carries packets from port to port: through the filter and the capture, and then
 * by a queue to a local port or to the wire. It counts the ports' traffic. */
#include "core/mcast.h"
#include "datapath/qp.h"
#include "net/capture.h"
#include "net/eth/internal.h"
#include "net/wire/wire.h"
#include "proto/ib/headers.h"
#include "proto/roce/ip.h"

#include <stdlib.h>

/* How many packets at the start have the first one's destination. */
static uint32_t packets_to_one_place(const struct packet *packets, uint32_t count)
{
	uint32_t same = 1;

	while (same < count && gid_equal(&packets[same].network.dgid, &packets->network.dgid))
		same++;
	return same;
}

/* For a plain datagram that has reached the device undamaged. */
static void frames_deliver(struct device *device, const struct packet *packet)
{
	uint8_t frame[ETHERNET_BYTES + PACKET_BYTES_MAX];
	const size_t length = packet_encode_ethernet(packet, frame);

	if (!device->receive_frame ||
	    !device->receive_frame(device, packet->network.plain_port, frame, (uint32_t)length))
		hca_port(device->hca, 1)->hw_counters[HW_UNKNOWN_QP]++;
}

void ethernet_hand_over(struct endpoint at, const struct packet *packets, uint32_t count)
{
	uint32_t start = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct packet *packet = &packets[i];

		if (likely(!packet_is_plain(packet) && packet->dest_qpn != GSI_QPN))
			continue;
		arrival_hand_to_transport(at, packets + start, i - start);
		start = i + 1;
		if (packet_is_plain(packet))
			frames_deliver(at.device, packet);
		else
			arrival_hand_to_mad(at.device->node->fabric, NULL, at, packet);
	}
	arrival_hand_to_transport(at, packets + start, count - start);
}

static void reach_port(struct endpoint at, const struct packet *packets, uint32_t count)
{
	struct port_counters *counters = device_port_counters(at.device, at.port);
	const enum cast cast = roce_packet_cast(packets);
	uint32_t start = 0;

	for (uint32_t i = 0; i < count; i++) {
		if (likely(!packets[i].corrupted) || arrival_passes_crc(&packets[i])) {
			port_count_received(counters, packet_traffic(&packets[i]), cast);
			continue;
		}
		ethernet_hand_over(at, packets + start, i - start);
		start = i + 1;
		counters->values[COUNTER_RCV_ERRORS]++;
		hca_port(at.device->hca, at.port)->hw_counters[HW_BAD_CRC]++;
	}
	ethernet_hand_over(at, packets + start, count - start);
}

bool endpoint_is_addressed(struct endpoint at, const union ibv_gid *gid)
{
	if (!gid_is_multicast(gid))
		return port_gid_find(hca_port(at.device->hca, at.port), gid) >= 0;

	const struct mcast_group *group = mcast_find(at.device, gid);

	for (uint32_t i = 0; group && i < group->count; i++)
		if (group->qps[i]->attr.port_num == at.port)
			return true;
	return false;
}

static void reach_member(struct endpoint at, const struct packet *packet)
{
	if (hca_port(at.device->hca, at.port)->state == IBV_PORT_ACTIVE &&
	    endpoint_is_addressed(at, &packet->network.dgid))
		reach_port(at, packet, 1);
}

/* Each rail of the wire gets its own copy from the host. */
static void reach_group(const struct fabric *fabric, const struct packet *packet)
{
	if (packet->entry_port) {
		reach_member(fabric->nodes[0]->rails[packet->entry_port - 1], packet);
		return;
	}
	for (uint32_t index = 0; index < fabric->registry->device_count; index++) {
		struct device *device = fabric->registry->devices[index];

		for (uint8_t i = 0; i < device->hca->port_count; i++)
			reach_member((struct endpoint){ device, device->hca->ports[i].number },
				     packet);
	}
}

static void arrival_deliver(struct fabric *fabric, const struct packet *packets, uint32_t count)
{
	for (uint32_t run; count; packets += run, count -= run) {
		const struct endpoint at = ethernet_locate(fabric, &packets->network.dgid);

		run = packets_to_one_place(packets, count);
		if (at.device)
			reach_port(at, packets, run);
		else if (roce_packet_cast(packets) == MULTICAST)
			for (uint32_t i = 0; i < run; i++)
				reach_group(fabric, &packets[i]);
	}
}

/* What one turn of the loop delivers, so that programs and timers get theirs. */
#define TURN_PACKETS 128
#define MULTICAST_WEIGHT 16U /* such a packet may be copied to hundreds of queue pairs */

static void ask_for_turn(struct ethernet *ethernet)
{
	if (!timer_armed(&ethernet->turn))
		timer_arm_after(fabric_timers(ethernet->fabric), &ethernet->turn, 0);
}

static void drain_local(struct ethernet *ethernet, uint32_t budget, uint32_t multicast_weight)
{
	while (budget && ethernet->local.count) {
		const struct packet *packets;
		const uint32_t waiting = packet_queue_peek(&ethernet->local, &packets);
		uint32_t count = 0;

		for (; count < waiting && budget; count++)
			budget -= MIN(budget, roce_packet_cast(&packets[count]) == MULTICAST
						      ? multicast_weight
						      : 1);
		arrival_deliver(ethernet->fabric, packets, count);
		packet_queue_pop(&ethernet->local, count);
	}
	if (ethernet->local.count)
		ask_for_turn(ethernet);
}

/* What the wire refuses waits until it has room again. */
static void drain_outbound(struct ethernet *ethernet)
{
	const struct packet *packets;
	const uint32_t count = packet_queue_peek(&ethernet->outbound, &packets);
	const uint32_t taken = count ? wire_send(ethernet->fabric->wire, packets, count) : 0;

	packet_queue_pop(&ethernet->outbound, taken);
	if (taken == count && ethernet->outbound.count)
		ask_for_turn(ethernet);
}

static void take_turn(struct timer *timer)
{
	struct ethernet *ethernet = container_of(timer, struct ethernet, turn);

	drain_local(ethernet, TURN_PACKETS, MULTICAST_WEIGHT);
	packet_queue_reclaim(&ethernet->local);
	drain_outbound(ethernet);
}

/* The queue that the packet waits in, or NULL if it leads nowhere. */
static struct packet_queue *queue_for(struct ethernet *ethernet, const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	const struct endpoint to = ethernet_locate(ethernet->fabric, &network->dgid);

	if (to.device)
		return endpoint_takes(to, &network->dgid, network->plane) ? &ethernet->local : NULL;
	if (roce_packet_cast(packet) == MULTICAST)
		return &ethernet->local;
	return wire_reaches(ethernet->fabric->wire, &network->sgid, &network->dgid)
		       ? &ethernet->outbound
		       : NULL;
}

void ethernet_discard(struct fabric *fabric, const struct packet *packet)
{
	const struct endpoint from = ethernet_locate(fabric, &packet->network.sgid);

	if (from.device)
		device_port_counters(from.device, from.port)->values[COUNTER_XMIT_DISCARDS]++;
}

static void enqueue(struct ethernet *ethernet, struct packet_queue *queue,
		    const struct packet *packet)
{
	capture_packets(ethernet->fabric->capture, packet, 1);
	if (queue && packet_queue_push(queue, packet))
		ask_for_turn(ethernet);
	else
		ethernet_discard(ethernet->fabric, packet);
	if (wire_takes_copy(ethernet->fabric->wire, packet) &&
	    !packet_queue_push(&ethernet->outbound, packet))
		ethernet_discard(ethernet->fabric, packet);
}

void ethernet_forward(struct fabric *fabric, const struct packet *packet)
{
	struct ethernet *ethernet = ethernet_of(fabric);

	enqueue(ethernet, queue_for(ethernet, packet), packet);
}

void ethernet_drain(struct fabric *fabric)
{
	struct ethernet *ethernet = ethernet_of(fabric);

	drain_local(ethernet, ethernet->local.count + ethernet->local.overflow_count, 1);
}

/* For packets with one destination. Returns how many it took. */
static uint32_t send_run(struct ethernet *ethernet, const struct packet *packets, uint32_t count,
			 bool may_refuse)
{
	struct packet_queue *queue = queue_for(ethernet, packets);
	const struct packet_filter *filter = &ethernet->fabric->filter;
	const bool is_filtered = filter->work;
	uint32_t taken = 0;

	/* With nothing ahead of them, the socket reads the payloads where they are. */
	if (queue == &ethernet->outbound && !queue->count && may_refuse && !is_filtered) {
		taken = wire_send(ethernet->fabric->wire, packets, count);
		capture_packets(ethernet->fabric->capture, packets, taken);
		return taken;
	}
	for (; taken < count && !(may_refuse && queue && packet_queue_full(queue)); taken++) {
		if (may_refuse && (filter_holds_back(filter, &packets[taken]) ||
				   (packet_queue_full(&ethernet->outbound) &&
				    wire_takes_copy(ethernet->fabric->wire, &packets[taken]))))
			break;
		if (is_filtered)
			filter->apply(filter->owner, &packets[taken]);
		else
			enqueue(ethernet, queue, &packets[taken]);
	}
	return taken;
}

static uint32_t transmit(struct ethernet *ethernet, struct endpoint from,
			 const struct packet *packets, uint32_t count, bool may_refuse)
{
	struct port_counters *counters = device_port_counters(from.device, from.port);
	uint32_t taken = 0;

	if (hca_port(from.device->hca, from.port)->state != IBV_PORT_ACTIVE) {
		counters->values[COUNTER_XMIT_DISCARDS] += count;
		return count;
	}
	for (uint32_t run_end = 0; taken == run_end && taken < count;) {
		run_end += packets_to_one_place(packets + taken, count - taken);
		taken += send_run(ethernet, packets + taken, run_end - taken, may_refuse);
	}
	for (uint32_t i = 0; i < taken; i++)
		port_count_sent(counters, packet_traffic(&packets[i]),
				roce_packet_cast(&packets[i]));
	return taken;
}

uint32_t ethernet_transmit(void *owner, struct device *from, uint8_t port,
			   const struct packet *packets, uint32_t count)
{
	return transmit(ethernet_of(owner), (struct endpoint){ from, port }, packets, count, true);
}

uint8_t *ethernet_lend(void *owner, uint32_t bytes)
{
	return packet_queue_lend(&ethernet_of(owner)->local, bytes);
}

void ethernet_transmit_one(struct fabric *fabric, struct endpoint from, const struct packet *packet)
{
	transmit(ethernet_of(fabric), from, packet, 1, false);
}

void ethernet_receive(void *owner, const struct packet *packets, uint32_t count)
{
	struct fabric *fabric = owner;

	if (!fabric->filter.work && !ethernet_of(fabric)->local.count) {
		capture_packets(fabric->capture, packets, count);
		arrival_deliver(fabric, packets, count);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		if (fabric->filter.work)
			fabric->filter.apply(fabric->filter.owner, &packets[i]);
		else
			ethernet_forward(fabric, &packets[i]);
	}
	ethernet_drain(fabric);
}

static void wire_has_room(struct fabric *fabric)
{
	ask_for_turn(ethernet_of(fabric));
}

int ethernet_start(struct fabric *fabric, struct error *err)
{
	static const struct wire_hooks hooks = { ethernet_receive, wire_has_room };
	struct ethernet *ethernet = calloc(1, sizeof(*ethernet));

	if (!ethernet)
		return fail(err, ENOMEM, "out of memory for the fabric");
	fabric->network = ethernet;
	ethernet->fabric = fabric;
	timer_init(&ethernet->turn, take_turn);
	packet_queue_init(&ethernet->local);
	packet_queue_init(&ethernet->outbound);
	if (!wire_address_is_set(fabric->options.wires))
		return 0;
	fabric->wire = wire_create(fabric, &hooks, err);
	return fabric->wire ? 0 : -EIO;
}

void ethernet_stop(struct fabric *fabric)
{
	struct ethernet *ethernet = ethernet_of(fabric);

	if (!ethernet)
		return;
	if (fabric->wire)
		wire_destroy(fabric->wire);
	timer_cancel(fabric_timers(fabric), &ethernet->turn);
	packet_queue_destroy(&ethernet->local);
	packet_queue_destroy(&ethernet->outbound);
	gid_index_destroy(&ethernet->gids);
	free(ethernet);
}

/* An adapter that takes plain frames does so on its first port. */
static uint8_t rail_of_frames(const struct device *device)
{
	return device->hca->ports[0].rail;
}

static bool is_on_wire(const struct device *device)
{
	const union ibv_gid known = node_public_gid(device->node, rail_of_frames(device));

	return rail_has_wire(device->node, rail_of_frames(device)) && gid_is_ipv4(&known);
}

int frames_claim_port(void *owner, const struct device *device, uint16_t port, bool claimed)
{
	const struct fabric *fabric = owner;
	struct error err;

	if (!is_on_wire(device))
		return 0;
	if (!claimed) {
		wire_close_port(fabric->wire, rail_of_frames(device), port);
		return 0;
	}

	const int status = wire_open_port(fabric->wire, rail_of_frames(device), port, &err);

	if (status)
		log_warning("%s", err.text);
	return status;
}

/* A frame with a plain UDP datagram becomes a packet, which finds its receiver by address and port.
 */
enum frame_passage frames_transmit(void *owner, struct device *from, struct bytes frame)
{
	struct fabric *fabric = owner;
	struct packet packet;
	struct network_header *network = &packet.network;
	struct bytes payload;
	bool is_direct = false;

	if (network_decode_frame(frame, network, &payload) ||
	    packet_decode_plain(payload, &packet)) {
		device_port_counters(from, 1)->values[COUNTER_XMIT_DISCARDS]++;
		return FRAME_TAKEN;
	}
	/* Only the wire's node may use the wire, and it does so under the wire's address. */
	if (is_on_wire(from) && !gid_is_of_nodes(&network->dgid))
		network->sgid = node_public_gid(from->node, rail_of_frames(from));
	else if (ethernet_locate(fabric, &network->sgid).device != from)
		network->sgid = gid_from_ipv4(from->node->address);
	else if (ethernet_locate(fabric, &network->dgid).device)
		is_direct = frame_direct_target(&fabric->registry->view, from->hca, network);
	if (!fabric_operations(fabric)->transmit(fabric, from, 1, &packet, 1))
		return FRAME_REFUSED;
	return is_direct ? FRAME_COULD_GO_DIRECTLY : FRAME_TAKEN;
}
