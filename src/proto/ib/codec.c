#include "proto/ib/codec.h"

#include "proto/ib/crc.h"
#include "proto/ib/headers.h"
#include "proto/mad/mad.h"
#include "proto/opa/headers.h"
#include "proto/roce/ip.h"

/* Where each extended header's fields are in a `struct packet`, in the order of the wire. */
#define EXTENDED_HEADERS(HEADER, FIELD)                                                            \
	HEADER(DCETH, FIELD(DCETH_CONNECTION, dc_connection) FIELD(DCETH_SOURCE_QPN, source_qpn))  \
	HEADER(DCKETH, FIELD(DCKETH_ACCESS_KEY, access_key))                                       \
	HEADER(RDETH, FIELD(RDETH_EE_CONTEXT, ee_context))                                         \
	HEADER(DETH, FIELD(DETH_QKEY, qkey) FIELD(DETH_SOURCE_QPN, source_qpn))                    \
	HEADER(XRCETH, FIELD(XRCETH_SRQ, xrc_srq))                                                 \
	HEADER(FETH,                                                                               \
	       FIELD(FETH_SELECTIVITY, flush_selectivity) FIELD(FETH_PLACEMENT, flush_placement))  \
	HEADER(RETH,                                                                               \
	       FIELD(RETH_IOVA, iova) FIELD(RETH_RKEY, rkey) FIELD(RETH_DMA_LENGTH, dma_length))   \
	HEADER(ATOMIC_ETH,                                                                         \
	       FIELD(ATOMIC_ETH_IOVA, iova) FIELD(ATOMIC_ETH_RKEY, rkey)                           \
		       FIELD(ATOMIC_ETH_SWAP_ADD, swap_add) FIELD(ATOMIC_ETH_COMPARE, compare))    \
	HEADER(AETH, FIELD(AETH_SYNDROME, syndrome) FIELD(AETH_MSN, msn))                          \
	HEADER(ATOMIC_ACK_ETH, FIELD(ATOMIC_ACK_ETH_ORIGINAL, original))                           \
	HEADER(IMMDT, FIELD(IMMDT_DATA, immediate))                                                \
	HEADER(IETH, FIELD(IETH_RKEY, immediate))

#define BTH_MEMBERS(FIELD)                                                                         \
	FIELD(BTH_OPCODE, opcode)                                                                  \
	FIELD(BTH_SOLICITED, solicited)                                                            \
	FIELD(BTH_MIGRATED, migrated)                                                              \
	FIELD(BTH_PKEY, pkey)                                                                      \
	FIELD(BTH_FECN, fecn)                                                                      \
	FIELD(BTH_BECN, becn)                                                                      \
	FIELD(BTH_DEST_QPN, dest_qpn)                                                              \
	FIELD(BTH_ACK_REQUEST, ack_request)                                                        \
	FIELD(BTH_PSN, psn)

#define BTH_16B_MEMBERS(FIELD)                                                                     \
	FIELD(BTH_16B_OPCODE, opcode)                                                              \
	FIELD(BTH_16B_SOLICITED, solicited)                                                        \
	FIELD(BTH_16B_MIGRATED, migrated)                                                          \
	FIELD(BTH_16B_DEST_QPN, dest_qpn)                                                          \
	FIELD(BTH_16B_ACK_REQUEST, ack_request)                                                    \
	FIELD(BTH_16B_PSN, psn)

/* These work on `packet`, and on a `header` that steps through the bytes. */
#define STORE(field, member) field_set(header, field, packet->member);
#define LOAD(field, member) packet->member = (typeof(packet->member))field_get(header, field);
#define IF_PRESENT(name, accesses)                                                                 \
	if (opcode_has(packet->opcode, HAS_##name)) {                                              \
		header.data += header.length;                                                      \
		header.length = name##_LAYOUT.size;                                                \
		accesses                                                                           \
	}

static uint32_t pad_bytes(const struct packet *packet)
{
	if (network_is_bypass(&packet->network))
		return -packet_bypass_bytes(packet) % OPA_FLIT_BYTES;
	return -packet->payload_bytes % 4;
}

static void encode_bth(const struct packet *packet, struct writable_bytes header)
{
	if (packet->network.opa_header == OPA_HEADER_16B) {
		BTH_16B_MEMBERS(STORE)
		field_set(header, BTH_16B_PAD, pad_bytes(packet));
		return;
	}
	BTH_MEMBERS(STORE)
	/* 8B and 10B have the marks in their own header, and the pad count in the tail. */
	if (network_is_bypass(&packet->network))
		header.data[BTH_VARIANT_BYTE] = 0;
	else
		field_set(header, BTH_PAD, pad_bytes(packet));
}

static void encode_transport(const struct packet *packet, uint8_t *to)
{
	struct writable_bytes header = { memset(to, 0, TRANSPORT_HEADERS_MAX), BTH_BYTES };

	if (packet_has_fm_header(packet)) {
		field_set(header, OPA_FM_DEST_QPN, packet->dest_qpn);
		field_set(header, OPA_FM_SOURCE_QPN, packet->source_qpn);
		return;
	}
	encode_bth(packet, header);
	EXTENDED_HEADERS(IF_PRESENT, STORE)
}

static void append_crc(struct packet_parts *parts, uint32_t crc, size_t size)
{
	for (size_t i = 0; i < size; i++)
		parts->trailer[parts->trailer_bytes++] = (uint8_t)(crc >> 8 * i);
}

static void encode_network(const struct packet *packet, uint8_t *to)
{
	const struct network_header *network = &packet->network;

	if (!network->opa_header) {
		network_encode(network, packet_transport_bytes(packet), to);
		return;
	}

	const uint32_t length = packet_bytes(packet);

	opa_network_encode(packet, length, to);
	if (network->framing == FRAMING_IB_GLOBAL)
		network_encode_grh(network, length - network_wire_bytes(network),
				   to + opa_header_bytes(network->opa_header));
}

static void append_tail(struct packet_parts *parts, uint32_t pad)
{
	const struct writable_bytes tail = { &parts->trailer[parts->trailer_bytes++],
					     OPA_TAIL_BYTES };

	field_set(tail, OPA_TAIL_LT, OPA_LT_TAIL);
	field_set(tail, OPA_TAIL_PAD, pad);
}

void packet_encode_parts(const struct packet *packet, struct packet_parts *parts)
{
	const struct network_header *network = &packet->network;
	const struct bytes payload = { packet->payload, packet->payload_bytes };

	assert(OPCODES[packet->opcode].name);
	parts->network_bytes = (uint8_t)network_wire_bytes(network);
	encode_network(packet, parts->headers);
	if (packet_is_plain(packet)) {
		parts->header_bytes = parts->network_bytes;
		parts->trailer_bytes = 0;
		return;
	}
	parts->header_bytes =
		(uint8_t)(parts->network_bytes + packet_transport_header_bytes(packet));
	parts->trailer_bytes = (uint8_t)pad_bytes(packet);
	encode_transport(packet, parts->headers + parts->network_bytes);
	memset(parts->trailer, 0, sizeof(parts->trailer));

	const struct bytes headers = { parts->headers, parts->header_bytes };
	const uint32_t icrc = icrc_add(icrc_begin_packet(network, headers), payload);

	append_crc(parts, icrc_add(icrc, (struct bytes){ parts->trailer, parts->trailer_bytes }),
		   ICRC_BYTES);
	if (network_is_bypass(network)) {
		append_tail(parts, pad_bytes(packet));
	} else if (!framing_is_roce(network->framing) && !network->opa_header) {
		const uint16_t vcrc = vcrc_add(vcrc_add(0, headers), payload);

		append_crc(parts,
			   vcrc_add(vcrc, (struct bytes){ parts->trailer, parts->trailer_bytes }),
			   VCRC_BYTES);
	}
	if (unlikely(packet->corrupted) && !packet->payload_bytes)
		parts->trailer[pad_bytes(packet)] ^= 1;
}

size_t packet_encode(const struct packet *packet, struct writable_bytes to)
{
	struct packet_parts parts;

	if (to.length < packet_bytes(packet))
		return 0;
	packet_encode_parts(packet, &parts);

	uint8_t *end = mempcpy(to.data, parts.headers, parts.header_bytes);

	if (packet->payload_bytes) {
		memcpy(end, packet->payload, packet->payload_bytes);
		*end ^= packet_damage(packet);
		end += packet->payload_bytes;
	}
	memcpy(end, parts.trailer, parts.trailer_bytes);
	return packet_bytes(packet);
}

/* What follows the pad, without any VCRC. */
static size_t ending_bytes(const struct packet *packet)
{
	return ICRC_BYTES + (network_is_bypass(&packet->network) ? OPA_TAIL_BYTES : 0);
}

/* The decoders' last step. `from` has room for `header_bytes`, the ICRC and any tail. */
static enum packet_error find_payload(struct bytes from, size_t header_bytes, struct packet *packet)
{
	const bool is_bypass = network_is_bypass(&packet->network);
	const size_t padded = from.length - header_bytes - ending_bytes(packet);
	const size_t pad =
		is_bypass ? field_get(bytes_after(from, from.length - OPA_TAIL_BYTES), OPA_TAIL_PAD)
			  : field_get(from, BTH_PAD);

	if (!is_bypass && padded % 4)
		return PACKET_UNALIGNED;
	if (padded < pad || pad >= OPA_FLIT_BYTES)
		return PACKET_BAD_PAD;
	if (padded > (is_bypass ? pad : 0) && !opcode_has(packet->opcode, HAS_PAYLOAD))
		return PACKET_UNEXPECTED_PAYLOAD;
	if (padded - pad > (packet->network.opa_header ? OPA_PAYLOAD_MAX : PACKET_PAYLOAD_MAX))
		return PACKET_OVERSIZED;
	packet->payload = from.data + header_bytes;
	packet->payload_bytes = (uint32_t)(padded - pad);
	return PACKET_OK;
}

static void decode_extended_headers(struct bytes header, struct packet *packet)
{
	EXTENDED_HEADERS(IF_PRESENT, LOAD)
}

enum packet_error packet_decode_transport(struct bytes from, struct packet *packet)
{
	const struct bytes header = { from.data, BTH_BYTES };

	*packet = (struct packet){ .network = packet->network };
	if (from.length < BTH_BYTES + ending_bytes(packet))
		return PACKET_CUT_BTH;
	if (packet->network.opa_header == OPA_HEADER_16B) {
		BTH_16B_MEMBERS(LOAD)
	} else {
		BTH_MEMBERS(LOAD)
	}
	if (field_get(header, BTH_VERSION))
		return PACKET_BAD_TRANSPORT_VERSION;
	if (!OPCODES[packet->opcode].name)
		return PACKET_BAD_OPCODE;
	if (from.length - ending_bytes(packet) < OPCODES[packet->opcode].header_bytes)
		return PACKET_CUT_EXTENDED_HEADER;
	decode_extended_headers(header, packet);
	return find_payload(from, OPCODES[packet->opcode].header_bytes, packet);
}

enum packet_error packet_decode_fm(struct bytes from, struct packet *packet)
{
	const uint32_t qpn = field_get32(from, OPA_FM_DEST_QPN);

	packet->opcode = OPCODE_UD | OPCODE_SEND_ONLY;
	packet->dest_qpn = qpn;
	packet->source_qpn = field_get32(from, OPA_FM_SOURCE_QPN);
	packet->qkey = qpn ? GSI_QKEY : 0;
	if (from.length < OPA_FM_BYTES + ICRC_BYTES + OPA_TAIL_BYTES)
		return PACKET_CUT_BTH;
	return find_payload(from, OPA_FM_BYTES, packet);
}

enum packet_error packet_decode_plain(struct bytes from, struct packet *packet)
{
	*packet = (struct packet){ .network = packet->network,
				   .opcode = OPCODE_UD | OPCODE_SEND_ONLY,
				   .payload = from.data,
				   .payload_bytes = (uint32_t)from.length };
	return from.length > PLAIN_PAYLOAD_MAX ? PACKET_OVERSIZED : PACKET_OK;
}

const char *packet_error_text(enum packet_error error)
{
	static const char *const texts[] = {
		[PACKET_OK] = "well formed",
		[PACKET_FOREIGN] = "neither RoCEv2 nor InfiniBand transport",
		[PACKET_CUT_NETWORK_HEADER] = "ends inside a network header",
		[PACKET_CUT_SHORT] = "shorter than its network header says",
		[PACKET_BAD_NETWORK_VERSION] = "unknown version in a network header",
		[PACKET_BAD_NETWORK_LENGTH] = "the lengths in its network headers disagree",
		[PACKET_IP_OPTIONS] = "has IP options, which RoCEv2 forbids",
		[PACKET_IP_FRAGMENT] = "an IP fragment, which RoCEv2 forbids",
		[PACKET_CUT_BTH] = "too short for a base transport header and an ICRC",
		[PACKET_BAD_TRANSPORT_VERSION] = "unknown transport header version",
		[PACKET_BAD_OPCODE] = "undefined opcode",
		[PACKET_CUT_EXTENDED_HEADER] = "too short for the headers of its opcode",
		[PACKET_UNALIGNED] = "its length is not a multiple of 4 bytes",
		[PACKET_BAD_PAD] = "has a pad count but no payload",
		[PACKET_UNEXPECTED_PAYLOAD] = "has a payload, which its opcode forbids",
		[PACKET_OVERSIZED] = "its payload is larger than any MTU",
	};

	return texts[error];
}

size_t packet_encode_ethernet(const struct packet *packet, uint8_t *to)
{
	const enum framing framing = packet->network.framing;
	const struct writable_bytes ip = { to + ETHERNET_BYTES, packet_bytes(packet) };
	const struct writable_bytes udp = { ip.data + framing_bytes(framing) - UDP_BYTES,
					    UDP_BYTES };
	const struct bytes encoded = { ip.data, ip.length };

	ethernet_encode(&packet->network, to);
	packet_encode(packet, ip);
	/* Wireshark takes IPv6 without a UDP checksum for an error. */
	if (framing == FRAMING_ROCE_IPV6 && !packet->network.udp_checksum)
		field_set(udp, UDP_CHECKSUM, network_udp_checksum(framing, encoded));
	/* With no ICRC to show the damage, the checksum does. 0 would mean that there is none. */
	if (packet_is_plain(packet) && packet->corrupted)
		field_set(udp, UDP_CHECKSUM, network_udp_checksum(framing, encoded) == 1 ? 2 : 1);
	return ETHERNET_BYTES + ip.length;
}
