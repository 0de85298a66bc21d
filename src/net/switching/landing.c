#include "net/switching/landing.h"

#include "mgmt/mad/carrier.h"
#include "net/arrival.h"
#include "net/subnet/subnet.h"
#include "net/switching/omni_path.h"

#include <stdlib.h>

#define RUN_PACKETS 64

static void hand_over(struct subnet_port *in, const struct packet *packets, uint32_t count)
{
	const struct endpoint at = { in->node->device, subnet_device_port(subnet_end_port(in)) };

	if (at.device)
		arrival_hand_to_transport(at, packets, count);
}

static void count_damage(struct subnet_port *end)
{
	struct device *device = end->node->device;

	subnet_port_counters(end)->values[COUNTER_RCV_ERRORS]++;
	if (device)
		hca_port(device->hca, subnet_device_port(end))->hw_counters[HW_BAD_CRC]++;
}

static bool has_foreign_gid(struct subnet_port *end, const struct network_header *network)
{
	const struct device *device = end->node->device;

	return device && network->framing == FRAMING_IB_GLOBAL &&
	       !subnet_lid_is_multicast(end->node->subnet, network->dlid) &&
	       !port_takes_gid(hca_port(device->hca, subnet_device_port(end)), &network->dgid);
}

void landing_deliver(struct subnet_port *in, struct list *frames)
{
	struct packet run[RUN_PACKETS];
	uint32_t count = 0;

	list_for_each(frame, frames, struct frame, link) {
		const struct packet *packet = &frame->packet;

		if (unlikely(packet->fecn))
			marks_answer(subnet_end_port(in), packet);
		if (unlikely(packet->opcode == OPCODE_CNP))
			continue;
		if (packet->corrupted && !arrival_passes_crc(packet))
			count_damage(subnet_end_port(in));
		else if (packet->dest_qpn <= GSI_QPN)
			mad_receive_packet(mad_port_of_subnet(in), packet->entry_port, packet);
		else if (!has_foreign_gid(subnet_end_port(in), &packet->network))
			run[count++] = *packet;
		if (count == RUN_PACKETS) {
			hand_over(in, run, count);
			count = 0;
		}
	}
	hand_over(in, run, count);
	list_for_each(frame, frames, struct frame, link)
		free(frame);
	list_init(frames);
}
