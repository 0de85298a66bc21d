#include "script.h"

#define LOG_PACKETS 16384

struct end subject;
uint8_t pattern[4 * MTU];

static struct end peer; /* only for its address: nothing reaches it */
static struct {
	uint32_t written, read;
	struct packet packets[LOG_PACKETS];
	uint8_t payloads[LOG_PACKETS][MTU];
} sent;

static uint64_t record(const struct packet *packet)
{
	const uint32_t slot = sent.written++ % LOG_PACKETS;

	assert_true(sent.written - sent.read <= LOG_PACKETS);
	assert_in_range(packet->payload_bytes, 0, MTU);
	assert_int_equal(packet->dest_qpn, peer.qp->number);
	sent.packets[slot] = *packet;
	sent.packets[slot].payload = sent.payloads[slot];
	if (packet->payload_bytes)
		memcpy(sent.payloads[slot], packet->payload, packet->payload_bytes);
	return FATE_LOST;
}

static void open_ends(enum ibv_qp_type type)
{
	static alignas(4096) uint8_t memory[END_MEMORY_BYTES];
	const struct end_setup setup = { .type = type,
					 .mtu = IBV_MTU_256,
					 .queue_depth = 63,
					 .psn = FIRST_PSN,
					 .read_depth = READ_DEPTH,
					 .responder_depth = READ_DEPTH,
					 .timeout = TIMEOUT,
					 .retry_count = RETRIES,
					 .rnr_retry = RETRIES,
					 .rnr_timer = RNR_TIMER };

	memset(memory, 0, 2 * sizeof(pattern));
	end_open(&subject, 0, &setup, memory);
	end_open(&peer, 1, &setup, memory);
	end_connect(&subject, &peer);
	run_for(MOMENT_NS);
	forget_sent();
}

static void close_ends(void)
{
	end_close(&peer);
	end_close(&subject);
}

int script_begin(UNUSED void **state)
{
	world_create(0);
	world.fate = record;
	for (size_t i = 0; i < sizeof(pattern); i++)
		pattern[i] = (uint8_t)(1 + i % 251);
	open_ends(IBV_QPT_RC);
	return 0;
}

int script_end(UNUSED void **state)
{
	close_ends();
	world_destroy();
	return 0;
}

void script_restart(enum ibv_qp_type type)
{
	close_ends();
	open_ends(type);
}

static uint32_t psn_at(uint32_t index)
{
	return (FIRST_PSN + index) & PSN_MASK;
}

struct packet from_peer(uint8_t opcode, uint32_t index, uint32_t payload_bytes)
{
	return (struct packet){
		.network = { FRAMING_ROCE_IPV4, node_gid(peer.node), node_gid(subject.node) },
		.opcode = opcode,
		.ack_request = opcode_is_request(opcode) && OPCODES[opcode].last,
		.pkey = PKEY_DEFAULT,
		.dest_qpn = subject.qp->number,
		.psn = psn_at(index),
		.qkey = END_QKEY,
		.iova = (uintptr_t)subject.memory,
		.rkey = subject.key,
		.dma_length = payload_bytes,
		.syndrome = ACK,
		.payload = pattern,
		.payload_bytes = payload_bytes,
	};
}

void inject(struct packet packet)
{
	launch(&packet, 0);
	run_for(MOMENT_NS);
}

void inject_response(uint32_t index, uint8_t syndrome)
{
	struct packet answer = from_peer(OPCODE_ACK, index, 0);

	answer.syndrome = syndrome;
	inject(answer);
}

void post(enum ibv_wr_opcode opcode, uint32_t length, unsigned int flags)
{
	struct ibv_sge sge = end_sge(&subject, 0, length);
	const struct ibv_send_wr wr = { .opcode = opcode,
					.sg_list = &sge,
					.num_sge = 1,
					.send_flags = IBV_SEND_SIGNALED | flags };

	assert_true(end_post_send(&subject, &wr));
	end_ring(&subject);
	run_for(MOMENT_NS);
}

void post_receives(uint32_t count, uint32_t length)
{
	struct ibv_sge sge = end_sge(&subject, 0, length);

	while (count--)
		assert_true(end_post_recv(&subject,
					  &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 }));
}

const struct packet *next_sent(void)
{
	return sent.read == sent.written ? NULL : &sent.packets[sent.read++ % LOG_PACKETS];
}

const struct packet *expect_sent(uint8_t opcode, uint32_t index)
{
	const struct packet *packet = next_sent();

	if (!packet || packet->opcode != opcode || packet->psn != psn_at(index))
		fail_msg("expected %s with PSN %u, but found %s with PSN %u", OPCODES[opcode].name,
			 psn_at(index), packet ? OPCODES[packet->opcode].name : "nothing",
			 packet ? packet->psn : 0);
	return packet;
}

void expect_nak(uint32_t index, enum nak_code code)
{
	assert_int_equal(expect_sent(OPCODE_ACK, index)->syndrome, SYNDROME_NAK | (int)code);
}

void expect_silence(void)
{
	const struct packet *packet = next_sent();

	if (packet)
		fail_msg("%s with PSN %u was sent", OPCODES[packet->opcode].name, packet->psn);
}

void forget_sent(void)
{
	sent.read = sent.written;
}

static uint32_t count_ended(bool (*poll)(struct end *, struct ibv_wc *), enum ibv_wc_status status)
{
	struct ibv_wc wc;
	uint32_t count = 0;

	for (; poll(&subject, &wc); count++)
		assert_int_equal(wc.status, status);
	return count;
}

uint32_t sends_ended(enum ibv_wc_status status)
{
	return count_ended(end_poll_send, status);
}

uint32_t receives_ended(enum ibv_wc_status status)
{
	return count_ended(end_poll_recv, status);
}
