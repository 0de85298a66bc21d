#include "fuzz/packets.h"

#include "base/util.h"
#include "proto/ib/opcode.h"
#include "proto/mad/cm.h"
#include "proto/mad/mad.h"

static void sample_opcodes(struct network_header network, void (*take)(const struct packet *))
{
	static const uint8_t opcodes[] = { OPCODE_RC | OPCODE_SEND_FIRST,
					   OPCODE_RC | OPCODE_READ_REQUEST, OPCODE_RC | OPCODE_ACK,
					   OPCODE_UD | OPCODE_SEND_ONLY };
	uint8_t mad[MAD_SIZE] = { MAD_BASE_VERSION_IB, MAD_CLASS_CM, 2, MAD_METHOD_SEND };

	field_set((struct writable_bytes){ mad, sizeof(mad) }, MAD_ATTRIBUTE, CM_ATTRIBUTE_REQ);
	for (size_t i = 0; i < ARRAY_SIZE(opcodes); i++)
		take(&(struct packet){
			.network = network,
			.opcode = opcodes[i],
			.pkey = 0xffff,
			.dest_qpn = 1,
			.dma_length = 1024,
			.payload = mad,
			.payload_bytes = opcode_has(opcodes[i], HAS_PAYLOAD) ? sizeof(mad) : 0 });
}

void sample_packets(void (*take)(const struct packet *packet))
{
	struct network_header network = { .sgid.raw = { [10] = 0xff, 0xff, 192, 0, 2, 1 },
					  .dgid.raw = { [10] = 0xff, 0xff, 192, 0, 2, 2 },
					  .slid = 1,
					  .dlid = 2 };

	for (enum framing framing = FRAMING_ROCE_IPV4; framing <= FRAMING_IB_GLOBAL; framing++) {
		const enum opa_header last =
			framing < FRAMING_IB_LOCAL ? OPA_HEADER_NONE : OPA_HEADER_16B;

		network.framing = framing;
		for (network.opa_header = 0; network.opa_header <= last; network.opa_header++)
			sample_opcodes(network, take);
	}
}
