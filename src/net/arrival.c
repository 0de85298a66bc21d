#include "net/arrival.h"

#include "core/group.h"
#include "core/transport/path.h"
#include "mgmt/mad/carrier.h"
#include "net/frames.h"
#include "net/packet_queue.h"
#include "net/route.h"
#include "proto/crc.h"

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

void arrival_deliver(struct fabric *fabric, const struct packet *packets, uint32_t count)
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
