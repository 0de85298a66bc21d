#include "bare_fabric.h"

#include "providers/adapters.h"
#include "seeded.h"

struct loop loop;
struct fabric fabric[1];

void bare_fabric_start(const struct fabric_options *options)
{
	assert_int_equal(loop_init(&loop), 0);
	assert_int_equal(fabric_init(fabric, &loop, options, adapters, NULL), 0);
}

int bare_fabric_stop(UNUSED void **state)
{
	fabric_destroy(fabric);
	loop_destroy(&loop);
	return 0;
}

void send_datagrams(struct subnet_port *from, struct network_header network, uint32_t bytes,
		    uint32_t count)
{
	static const uint8_t payload[PACKET_PAYLOAD_MAX];
	const struct packet packet = {
		.network = network,
		.opcode = OPCODE_UD | OPCODE_SEND_ONLY,
		.pkey = PKEY_DEFAULT,
		.dest_qpn = 17,
		.payload = payload,
		.payload_bytes = bytes,
	};

	while (count--)
		subnet_transmit_one(from, &packet);
}
