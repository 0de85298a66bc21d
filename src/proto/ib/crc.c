#include "proto/ib/crc.h"

#include "proto/ib/codec.h"
#include "proto/ib/headers.h"
#include "proto/opa/headers.h"
#include "proto/roce/ip.h"

#include <endian.h>
#include <isa-l/crc.h>
#include <pthread.h>

/* Polynomials are held as the CRCs hold them: the top bit is x^0. */
#define ICRC_POLYNOMIAL UINT32_C(0xedb88320)
#define ICRC_ONE UINT32_C(0x80000000)
#define VCRC_POLYNOMIAL 0xd008

#define ALL_ONES UINT64_MAX

static pthread_once_t tables_once = PTHREAD_ONCE_INIT;
static uint16_t vcrc_table[256];
/* x^(-32 n): multiplying by it takes a CRC back over n words of zeros. */
static uint32_t rewinders[PACKET_BYTES_MAX / 4 + 1];

static void fill_tables(void)
{
	uint32_t power = ICRC_ONE;

	for (size_t i = 0; i < ARRAY_SIZE(vcrc_table); i++) {
		uint16_t crc = (uint16_t)i;

		for (int bit = 0; bit < 8; bit++)
			crc = crc >> 1 ^ (crc & 1 ? VCRC_POLYNOMIAL : 0);
		vcrc_table[i] = crc;
	}
	for (size_t i = 0; i < ARRAY_SIZE(rewinders); i++) {
		rewinders[i] = power;
		for (int bit = 0; bit < 32; bit++)
			power = power & ICRC_ONE ? (power ^ ICRC_POLYNOMIAL) << 1 | 1 : power << 1;
	}
}

static uint32_t multiply(uint32_t a, uint32_t b)
{
	uint32_t product = 0;

	for (int bit = 31; bit >= 0; bit--) {
		product ^= b & -(a >> bit & 1);
		b = b >> 1 ^ (ICRC_POLYNOMIAL & -(b & 1));
	}
	return product;
}

uint32_t icrc_add(uint32_t icrc, struct bytes bytes)
{
	return bytes.length ? crc32_gzip_refl(icrc, bytes.data, bytes.length) : icrc;
}

uint16_t vcrc_add(uint16_t vcrc, struct bytes bytes)
{
	pthread_once(&tables_once, fill_tables);
	vcrc = (uint16_t)~vcrc;
	for (size_t i = 0; i < bytes.length; i++)
		vcrc = vcrc >> 8 ^ vcrc_table[(vcrc ^ bytes.data[i]) & 0xff];
	return (uint16_t)~vcrc;
}

/* Sets what routers may change to ones. `header` is an IP header or a GRH. */
static void mask_routed_fields(enum framing framing, struct writable_bytes header)
{
	if (framing == FRAMING_ROCE_IPV4) {
		field_set(header, IPV4_TOS, ALL_ONES);
		field_set(header, IPV4_TTL, ALL_ONES);
		field_set(header, IPV4_HEADER_CHECKSUM, ALL_ONES);
	} else {
		field_set(header, GRH_TRAFFIC_CLASS, ALL_ONES);
		field_set(header, GRH_FLOW_LABEL, ALL_ONES);
		field_set(header, GRH_HOP_LIMIT, ALL_ONES);
	}
}

uint32_t icrc_begin(enum framing framing, struct bytes headers)
{
	/* RoCE's CRC begins with an LRH that the packet does not have. */
	uint8_t masked[LRH_BYTES + PACKET_HEADERS_MAX];
	const size_t added = framing_is_roce(framing) ? LRH_BYTES : 0;
	const size_t copied = MIN(headers.length, PACKET_HEADERS_MAX);
	uint8_t *const bth = masked + added + framing_bytes(framing);

	assert(headers.length >= framing_bytes(framing) + BTH_BYTES);
	memcpy(masked + added, headers.data, copied);
	if (framing == FRAMING_IB_LOCAL) {
		field_set((struct writable_bytes){ masked, LRH_BYTES }, LRH_VL, ALL_ONES);
	} else {
		memset(masked, 0xff, LRH_BYTES);
		mask_routed_fields(framing,
				   (struct writable_bytes){ masked + LRH_BYTES, GRH_BYTES });
	}
	if (framing_is_roce(framing))
		field_set((struct writable_bytes){ bth - UDP_BYTES, UDP_BYTES }, UDP_CHECKSUM,
			  ALL_ONES);
	bth[BTH_VARIANT_BYTE] = 0xff;
	return icrc_add(icrc_add(0, (struct bytes){ masked, added + copied }),
			bytes_after(headers, copied));
}

/* Which bits the hardware leaves out is not published. These are the ones that switches change. */
static uint32_t icrc_begin_bypass(const struct network_header *network, struct bytes headers)
{
	uint8_t masked[OPA_16B_BYTES + GRH_BYTES];
	const struct writable_bytes header = { masked, opa_header_bytes(network->opa_header) };
	const size_t copied = network_wire_bytes(network);

	assert(headers.length >= copied && copied <= sizeof(masked));
	memcpy(masked, headers.data, copied);
	field_set(header, OPA_8B_SC, ALL_ONES);
	field_set(header, OPA_8B_FECN, ALL_ONES);
	field_set(header, OPA_8B_LT, ALL_ONES);
	if (network->opa_header == OPA_HEADER_16B)
		field_set(header, OPA_16B_AGE, ALL_ONES);
	if (network->framing == FRAMING_IB_GLOBAL)
		mask_routed_fields(network->framing,
				   (struct writable_bytes){ masked + header.length, GRH_BYTES });
	return icrc_add(icrc_add(0, (struct bytes){ masked, copied }),
			bytes_after(headers, copied));
}

uint32_t icrc_begin_packet(const struct network_header *network, struct bytes headers)
{
	if (network_is_bypass(network))
		return icrc_begin_bypass(network, headers);
	return icrc_begin(network->framing,
			  bytes_after(headers, network->opa_header ? OPA_9B_LINK_BYTES : 0));
}

static uint32_t load_icrc(const uint8_t *from)
{
	uint32_t icrc;

	memcpy(&icrc, from, sizeof(icrc));
	return le32toh(icrc);
}

bool icrc_matches(struct bytes from, const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	const size_t end = network_is_bypass(network)
				   ? packet_bytes(packet) - OPA_TAIL_BYTES
				   : network_wire_bytes(network) + packet_transport_bytes(packet);
	const size_t covered = end - ICRC_BYTES;

	return from.length >= covered + ICRC_BYTES &&
	       icrc_begin_packet(network, (struct bytes){ from.data, covered }) ==
		       load_icrc(from.data + covered);
}

/* A CRC is linear: a wrong word in the input changes it by that word's error times a power of x.
 * If undoing that leaves an error in the identification alone, the rest of the packet is sound. */
static bool solve_identification(struct network_header *network, uint32_t difference,
				 size_t covered)
{
	pthread_once(&tables_once, fill_tables);

	const uint32_t error =
		multiply(difference, rewinders[(covered - IPV4_IDENTIFICATION.offset / 8) / 4]);

	if (error > UINT16_MAX)
		return false;
	network->ip_identification ^= __builtin_bswap16((uint16_t)error);
	return true;
}

bool icrc_matches_datagram(struct network_header *network, struct bytes datagram)
{
	const size_t network_bytes = framing_bytes(network->framing);
	uint8_t headers[NETWORK_BYTES_MAX + BTH_BYTES];

	if (datagram.length < BTH_BYTES + ICRC_BYTES || datagram.length % 4 ||
	    network_bytes + datagram.length > PACKET_BYTES_MAX)
		return false;
	network_encode(network, (uint32_t)datagram.length, headers);
	memcpy(headers + network_bytes, datagram.data, BTH_BYTES);

	const struct bytes covered = { datagram.data, datagram.length - ICRC_BYTES };
	const uint32_t begun =
		icrc_begin(network->framing, (struct bytes){ headers, network_bytes + BTH_BYTES });
	const uint32_t difference = icrc_add(begun, bytes_after(covered, BTH_BYTES)) ^
				    load_icrc(covered.data + covered.length);

	return !difference ||
	       (network->framing == FRAMING_ROCE_IPV4 &&
		solve_identification(network, difference, network_bytes + covered.length));
}
