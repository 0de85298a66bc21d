/* Every decoder stays within its bytes, and what it accepts survives encoding and decoding. */
#include "fuzz/fuzz.h"
#include "fuzz/packets.h"
#include "proto/ib/codec.h"
#include "proto/ib/crc.h"
#include "proto/roce/ip.h"
#include "proto/whole_packet.h"

#define BYTES_MAX (PACKET_HEADERS_MAX + OPA_PAYLOAD_MAX + PACKET_TRAILER_MAX)

static void add_seed(const struct packet *packet)
{
	uint8_t bytes[BYTES_MAX];

	fuzz_add_seed(bytes, packet_encode(packet, (struct writable_bytes){ bytes, BYTES_MAX }));
}

static void make_seeds(void)
{
	sample_packets(add_seed);
}

const struct fuzz_target fuzz_target = { .short_runs = 20000,
					 .max_bytes = BYTES_MAX + 64,
					 .make_seeds = make_seeds };

static enum packet_error decode_9b(struct bytes from, struct packet *packet)
{
	return packet_decode_opa(from, false, packet);
}

static enum packet_error decode_bypass(struct bytes from, struct packet *packet)
{
	return packet_decode_opa(from, true, packet);
}

static enum packet_error decode_plain(struct bytes from, struct packet *packet)
{
	struct bytes payload;

	return network_decode_plain(from, &packet->network, &payload)
		       ?: packet_decode_plain(payload, packet);
}

static void check(enum packet_error (*decode)(struct bytes, struct packet *), struct bytes from)
{
	static uint8_t once[BYTES_MAX], twice[BYTES_MAX];
	struct packet first = { 0 }, second = { 0 };

	if (decode(from, &first))
		return;
	assert(first.payload >= from.data &&
	       first.payload + first.payload_bytes <= from.data + from.length);

	const struct bytes encoded = { once, packet_encode(&first, (struct writable_bytes){
									   once, BYTES_MAX }) };

	assert(decode(encoded, &second) == PACKET_OK);
	assert(second.opcode == first.opcode && second.dest_qpn == first.dest_qpn &&
	       second.payload_bytes == first.payload_bytes &&
	       memcmp(second.payload, first.payload, first.payload_bytes) == 0);
	assert(packet_encode(&second, (struct writable_bytes){ twice, BYTES_MAX }) ==
		       encoded.length &&
	       memcmp(once, twice, encoded.length) == 0);
	if (packet_is_plain(&first))
		return;
	(void)icrc_matches(from, &first);
	assert(icrc_matches(encoded, &second));
	if (decode == packet_decode_ib) {
		(void)vcrc_matches(from, &first);
		assert(vcrc_matches(encoded, &second));
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	const struct bytes from = { data, size };

	check(packet_decode_ip, from);
	check(packet_decode_ib, from);
	check(decode_9b, from);
	check(decode_bypass, from);
	check(decode_plain, from);
	(void)icrc_matches_datagram(&(struct network_header){ .framing = FRAMING_ROCE_IPV4 }, from);
	(void)icrc_matches_datagram(&(struct network_header){ .framing = FRAMING_ROCE_IPV6 }, from);
	return 0;
}
