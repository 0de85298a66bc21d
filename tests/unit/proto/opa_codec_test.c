/* Omni-Path packets match bytes worked out by hand from the masks and shifts of Linux's hfi1 driver
 * (9B, 16B) and from the published layouts (8B, 10B). */
#include "proto/ib/codec.h"
#include "proto/ib/crc.h"
#include "proto/opa/headers.h"
#include "seeded.h"
#include "whole_packet.h"

static uint8_t wire[PACKET_BYTES_MAX];

static struct bytes encode(const struct packet *packet)
{
	return (struct bytes){ wire, packet_encode(packet,
						   (struct writable_bytes){ wire, sizeof(wire) }) };
}

static struct packet send_of(enum opa_header header, uint32_t slid, uint32_t dlid)
{
	return (struct packet){
		.network = { .framing = FRAMING_IB_LOCAL,
			     .opa_header = header,
			     .slid = slid,
			     .dlid = dlid,
			     .sl = 3,
			     .sc = 0x15,
			     .routing_control = 2,
			     .entropy = 0xbeef,
			     .age = 7 },
		.opcode = OPCODE_SEND_ONLY,
		.solicited = true,
		.migrated = true,
		.ack_request = true,
		.fecn = true,
		.pkey = 0x8001,
		.dest_qpn = 0x123456,
		.psn = 0x7a0b0c0d,
		.payload = (const uint8_t *)"hi",
		.payload_bytes = 2,
	};
}

/* `start` is all before the ICRC. */
#define assert_wire(packet, start, tail)                                                           \
	check_wire(packet, (struct bytes){ (const uint8_t *)(start), sizeof(start) - 1 }, tail)

static void check_wire(const struct packet *packet, struct bytes start, uint8_t tail)
{
	const struct bytes all = encode(packet);

	assert_int_equal(all.length, start.length + ICRC_BYTES + (tail != 0));
	assert_memory_equal(all.data, start.data, start.length);
	if (tail)
		assert_int_equal(all.data[all.length - 1], tail);
}

static void a_16b_send_has_the_drivers_words(UNUSED void **state)
{
	struct packet packet = send_of(OPA_HEADER_16B, 0xa12345, 0xb6789c);

	packet.becn = true;
	/* The words are 0x80512345, 0xd556789c, 0x8001ba09 and 0x0007beef. */
	assert_wire(&packet,
		    "\x45\x23\x51\x80\x9c\x78\x56\xd5\x09\xba\x01\x80\xef\xbe\x07\x00"
		    "\x04\xd0\x00\x00\x80\x12\x34\x56\xfa\x0b\x0c\x0d"
		    "hi\0\0\0\0\0",
		    0x45);
}

static void a_16b_management_datagram_has_no_bth(UNUSED void **state)
{
	const struct packet packet = {
		.network = { .framing = FRAMING_IB_LOCAL,
			     .opa_header = OPA_HEADER_16B,
			     .slid = 0x10000,
			     .dlid = LID_WIDE_PERMISSIVE },
		.opcode = OPCODE_UD | OPCODE_SEND_ONLY,
		.pkey = 0x7fff,
		.dest_qpn = 1,
		.source_qpn = 0xabcdef,
		.payload = (const uint8_t *)"mad!",
		.payload_bytes = 4,
	};
	struct packet back;

	assert_wire(&packet,
		    "\x00\x00\x51\x00\xff\xff\x0f\xc0\x08\xf0\xff\x7f\0\0\0\0"
		    "\0\0\0\x01\0\xab\xcd\xef"
		    "mad!\0\0\0\0\0\0\0",
		    0x47);
	assert_int_equal(packet_decode_opa(encode(&packet), true, &back), PACKET_OK);
	assert_int_equal(back.qkey, 0x80010000);
	assert_int_equal(back.source_qpn, 0xabcdef);
	assert_int_equal(back.payload_bytes, 4);
}

static void the_shorter_headers_have_their_bytes(UNUSED void **state)
{
	struct packet packet = send_of(OPA_HEADER_9B, 0x1234, LID_WIDE_MULTICAST_FIRST + 2);

	assert_wire(&packet,
		    "\xe1\x50\x32\xc0\x02\x00\x07\x12\x34"
		    "\x04\xe0\x80\x01\x80\x12\x34\x56\x80\x0b\x0c\x0d"
		    "hi\0\0",
		    0);
	packet = send_of(OPA_HEADER_8B, 0x12345, 0x6789c);
	assert_wire(&packet,
		    "\x45\x23\x41\x48\x9c\x78\x56\x95"
		    "\x04\xc0\x80\x01\x00\x12\x34\x56\x80\x0b\x0c\x0d"
		    "hi\0\0\0\0\0",
		    0x45);
	packet = send_of(OPA_HEADER_10B, 0x12345, LID_WIDE_MULTICAST_FIRST + 2);
	assert_wire(&packet,
		    "\x45\x23\x41\x00\x02\x00\x5f\xb5\x19\xef"
		    "\x04\xc0\x80\x01\x00\x12\x34\x56\x80\x0b\x0c\x0d"
		    "hi\0\0\0",
		    0x43);
}

static void check_round_trip(struct packet *packet)
{
	const bool is_bypass = network_is_bypass(&packet->network);
	uint8_t first[sizeof(wire)];
	const struct bytes all = { memcpy(first, wire, encode(packet).length),
				   packet_bytes(packet) };
	struct packet back;

	for (size_t length = 0; length < all.length; length++)
		assert_int_not_equal(
			packet_decode_opa((struct bytes){ first, length }, is_bypass, &back),
			PACKET_OK);
	assert_int_equal(packet_decode_opa(all, is_bypass, &back), PACKET_OK);
	assert_int_equal(back.payload_bytes, packet->payload_bytes);
	assert_int_equal(back.network.dlid, packet->network.dlid);
	assert_true(icrc_matches(all, &back));
	assert_int_equal(encode(&back).length, all.length);
	assert_memory_equal(wire, first, all.length);
	packet->corrupted = true;
	assert_false(icrc_matches(encode(packet), packet));
}

static void every_opcode_survives_every_header(UNUSED void **state)
{
	static const uint32_t dlids[] = { 1, 0xbfff, LID_WIDE_MULTICAST_FIRST,
					  LID_WIDE_PERMISSIVE };

	for (enum opa_header header = OPA_HEADER_8B; header <= OPA_HEADER_16B; header++) {
		for (uint32_t i = 0; i < 16 * 256; i++) {
			struct packet packet = send_of(header, 5, dlids[random_below(4)]);

			packet.opcode = (uint8_t)i;
			packet.network.framing = i & 256 ? FRAMING_IB_GLOBAL : FRAMING_IB_LOCAL;
			packet.dest_qpn = random_below(3);
			packet.payload = (const uint8_t *)"1234567";
			packet.payload_bytes = opcode_has(packet.opcode, HAS_PAYLOAD) ? i / 512 : 0;
			if (OPCODES[packet.opcode].name)
				check_round_trip(&packet);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_16b_send_has_the_drivers_words),
		cmocka_unit_test(a_16b_management_datagram_has_no_bth),
		cmocka_unit_test(the_shorter_headers_have_their_bytes),
		cmocka_unit_test(every_opcode_survives_every_header),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
