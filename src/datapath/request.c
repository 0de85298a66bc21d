#include "datapath/request.h"

#include "base/clock.h"

const struct service_type service_types[QPT_DCT + 1] = {
	[IBV_QPT_RC] = { OPCODE_RC, ON_RC, IBV_QPT_RC, .is_reliable = true, .is_connected = true,
			 .sends = true, .receives = RECEIVES_ATTACHED },
	[IBV_QPT_UC] = { OPCODE_UC, ON_UC, IBV_QPT_UC, .is_connected = true, .sends = true,
			 .receives = RECEIVES_ATTACHED },
	[IBV_QPT_UD] = { OPCODE_UD, ON_UD, IBV_QPT_UD, .sends = true, .names_address = true,
			 .receives = RECEIVES_ATTACHED },
	[IBV_QPT_XRC_SEND] = { OPCODE_XRC, ON_RC, IBV_QPT_XRC_RECV, .is_reliable = true,
			       .is_connected = true, .sends = true, .names_srq = true },
	[IBV_QPT_XRC_RECV] = { OPCODE_XRC, ON_RC, .is_reliable = true, .is_connected = true,
			       .receives = RECEIVES_NAMED },
	[QPT_DCI] = { OPCODE_DC, ON_RC, QPT_DCT, .is_reliable = true, .is_connected = true,
		      .sends = true, .names_address = true, .is_dynamic = true },
	[QPT_DCT] = { OPCODE_DC, ON_RC, .is_reliable = true, .is_connected = true,
		      .is_dynamic = true, .receives = RECEIVES_ATTACHED },
};

const struct operation_rules operation_rules[OPERATIONS] = {
	[OP_SEND] = { ON_RC | ON_UC | ON_UD, .takes_receive = true },
	[OP_SEND_IMM] = { ON_RC | ON_UC | ON_UD, .takes_receive = true,
			  .header_bytes = IMMEDIATE_BYTES },
	[OP_SEND_INV] = { ON_RC | ON_UC, .takes_receive = true, .header_bytes = IMMEDIATE_BYTES },
	[OP_WRITE] = { ON_RC | ON_UC, .remote_access = IBV_ACCESS_REMOTE_WRITE,
		       .header_bytes = RETH_BYTES },
	[OP_WRITE_IMM] = { ON_RC | ON_UC, .takes_receive = true,
			   .remote_access = IBV_ACCESS_REMOTE_WRITE,
			   .header_bytes = RETH_BYTES + IMMEDIATE_BYTES },
	[OP_READ] = { ON_RC, .rd_atomic = true, .remote_access = IBV_ACCESS_REMOTE_READ,
		      .header_bytes = RETH_BYTES },
	[OP_COMPARE_SWAP] = { ON_RC, .rd_atomic = true, .one_word = true,
			      .remote_access = IBV_ACCESS_REMOTE_ATOMIC,
			      .header_bytes = ATOMIC_ETH_BYTES },
	[OP_FETCH_ADD] = { ON_RC, .rd_atomic = true, .one_word = true,
			   .remote_access = IBV_ACCESS_REMOTE_ATOMIC,
			   .header_bytes = ATOMIC_ETH_BYTES },
	[OP_MASKED_COMPARE_SWAP] = { ON_RC, .rd_atomic = true, .one_word = true, .is_masked = true,
				     .remote_access = IBV_ACCESS_REMOTE_ATOMIC,
				     .header_bytes = ATOMIC_ETH_BYTES },
	[OP_MASKED_FETCH_ADD] = { ON_RC, .rd_atomic = true, .one_word = true, .is_masked = true,
				  .remote_access = IBV_ACCESS_REMOTE_ATOMIC,
				  .header_bytes = ATOMIC_ETH_BYTES },
	[OP_ATOMIC_WRITE] = { ON_RC, .one_word = true, .remote_access = IBV_ACCESS_REMOTE_WRITE,
			      .header_bytes = RETH_BYTES },
	[OP_BIND] = { ON_RC | ON_UC, .local = true },
	[OP_LOCAL_INV] = { ON_RC | ON_UC, .local = true },
	[OP_NOP] = { ON_RC | ON_UC | ON_UD, .local = true },
};

struct opcode_choice {
	uint8_t only, first, middle, last;
};

static const struct opcode_choice opcode_choices[OPERATIONS] = {
	[OP_SEND] = { OPCODE_SEND_ONLY, OPCODE_SEND_FIRST, OPCODE_SEND_MIDDLE, OPCODE_SEND_LAST },
	[OP_SEND_IMM] = { OPCODE_SEND_ONLY_IMM, OPCODE_SEND_FIRST, OPCODE_SEND_MIDDLE,
			  OPCODE_SEND_LAST_IMM },
	[OP_SEND_INV] = { OPCODE_SEND_ONLY_INV, OPCODE_SEND_FIRST, OPCODE_SEND_MIDDLE,
			  OPCODE_SEND_LAST_INV },
	[OP_WRITE] = { OPCODE_WRITE_ONLY, OPCODE_WRITE_FIRST, OPCODE_WRITE_MIDDLE,
		       OPCODE_WRITE_LAST },
	[OP_WRITE_IMM] = { OPCODE_WRITE_ONLY_IMM, OPCODE_WRITE_FIRST, OPCODE_WRITE_MIDDLE,
			   OPCODE_WRITE_LAST_IMM },
	[OP_READ] = { .only = OPCODE_READ_REQUEST },
	[OP_COMPARE_SWAP] = { .only = OPCODE_COMPARE_SWAP },
	[OP_FETCH_ADD] = { .only = OPCODE_FETCH_ADD },
	[OP_MASKED_COMPARE_SWAP] = { .only = OPCODE_MASKED_COMPARE_SWAP },
	[OP_MASKED_FETCH_ADD] = { .only = OPCODE_MASKED_FETCH_ADD },
	[OP_ATOMIC_WRITE] = { .only = OPCODE_ATOMIC_WRITE },
};

uint8_t operation_opcode(enum opcode_transport transport, enum operation operation, bool first,
			 bool last)
{
	const struct opcode_choice *choice = &opcode_choices[operation];

	if (first)
		return (uint8_t)(transport | (last ? choice->only : choice->first));
	return (uint8_t)(transport | (last ? choice->last : choice->middle));
}

void masks_encode(const struct remote_operation *remote, uint8_t *payload)
{
	word_store(payload, remote->swap_mask, word_bytes(remote));
	word_store(payload + word_bytes(remote), remote->compare_mask, word_bytes(remote));
}

void masks_decode(struct remote_operation *remote, const uint8_t *payload)
{
	remote->swap_mask = word_load(payload, word_bytes(remote));
	remote->compare_mask = word_load(payload + word_bytes(remote), word_bytes(remote));
}

/* Table 45: 10 us, then 20 and 30 us doubled at every second code; code 0 comes after 31. */
uint64_t rnr_delay_ns(uint8_t code)
{
	const unsigned int step = code % 32 ? code % 32U : 32;

	if (step == 1)
		return 10 * NS_PER_US;
	return ((step % 2 ? 30 : 20) * NS_PER_US) << (step / 2 - 1);
}

uint64_t ack_timeout_ns(uint8_t code)
{
	return code ? UINT64_C(4096) << (code % 32) : TIME_NEVER;
}
