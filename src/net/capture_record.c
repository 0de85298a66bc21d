#include "net/capture_record.h"

#include "base/clock.h"
#include "net/ethernet.h"
#include "proto/ib/codec.h"
#include "proto/ib/headers.h"

#include <pcap/pcap.h>

#define PCAP_MAGIC UINT32_C(0xa1b2c3d4)

/* As in a file: libpcap's pcap_pkthdr has the host's wider times. Its writer is of no use here,
 * because it blocks and cannot say where a failed write ended. */
struct record_header {
	uint32_t seconds, microseconds, captured_bytes, wire_bytes;
};

enum {
	ERF_TYPE_ETHERNET = 2,
	ERF_TYPE_INFINIBAND = 21,
	ERF_TYPE_OMNI_PATH = 29,
	ERF_ETHERNET_PAD = 2,
};

/* The time alone is little-endian. */
#define ERF_FIELDS(X)                                                                              \
	X(ERF_TIME, 0, 0, 64, HEX)                                                                 \
	X(ERF_TYPE, 8, 1, 7, DECIMAL)                                                              \
	X(ERF_VARYING_LENGTH, 9, 5, 1, DECIMAL)                                                    \
	X(ERF_RECORD_LENGTH, 10, 0, 16, DECIMAL)                                                   \
	X(ERF_WIRE_LENGTH, 14, 0, 16, DECIMAL)
DEFINE_LAYOUT(ERF, 16);

size_t capture_record_preamble(enum capture_format format, uint8_t *to)
{
	const struct pcap_file_header header = {
		.magic = PCAP_MAGIC,
		.version_major = PCAP_VERSION_MAJOR,
		.version_minor = PCAP_VERSION_MINOR,
		.snaplen = UINT16_MAX,
		.linktype = format == CAPTURE_ERF ? DLT_ERF : DLT_EN10MB,
	};

	memcpy(to, &header, sizeof(header));
	return sizeof(header);
}

/* 9B as a host sees it, which is the form that Wireshark knows. */
static size_t write_subnet_packet(const struct packet *packet, uint8_t *to)
{
	const size_t length =
		packet_encode(packet, (struct writable_bytes){ to, PACKET_BYTES_MAX });

	if (packet->network.opa_header != OPA_HEADER_9B)
		return length;
	memmove(to, to + OPA_9B_LINK_BYTES, length - OPA_9B_LINK_BYTES);
	return length - OPA_9B_LINK_BYTES;
}

static uint8_t erf_type(const struct network_header *network)
{
	if (framing_is_roce(network->framing))
		return ERF_TYPE_ETHERNET;
	return network->opa_header ? ERF_TYPE_OMNI_PATH : ERF_TYPE_INFINIBAND;
}

static size_t write_erf(const struct packet *packet, struct timespec time, uint8_t *to)
{
	const bool roce = framing_is_roce(packet->network.framing);
	const size_t size = ERF_LAYOUT.size + (roce ? ERF_ETHERNET_PAD : 0);
	const struct writable_bytes header = { memset(to, 0, size), size };
	const size_t length =
		roce ? ethernet_encode(packet, to + size) : write_subnet_packet(packet, to + size);
	const uint64_t fraction = ((uint64_t)time.tv_nsec << 32) / NS_PER_S;

	field_set(header, ERF_TIME, __builtin_bswap64((uint64_t)time.tv_sec << 32 | fraction));
	field_set(header, ERF_TYPE, erf_type(&packet->network));
	field_set(header, ERF_VARYING_LENGTH, 1);
	field_set(header, ERF_RECORD_LENGTH, size + length);
	field_set(header, ERF_WIRE_LENGTH, length);
	return size + length;
}

size_t capture_record_packet(enum capture_format format, const struct packet *packet,
			     struct timespec time, uint8_t *to)
{
	uint8_t *const frame = to + sizeof(struct record_header);

	assert(packet_bytes(packet) <= PACKET_BYTES_MAX);
	if (format == CAPTURE_ETHERNET && !framing_is_roce(packet->network.framing))
		return 0;

	const uint32_t length = (uint32_t)(format == CAPTURE_ERF ? write_erf(packet, time, frame)
								 : ethernet_encode(packet, frame));
	const struct record_header header = { (uint32_t)time.tv_sec,
					      (uint32_t)((uint64_t)time.tv_nsec / NS_PER_US),
					      length, length };

	memcpy(to, &header, sizeof(header));
	return sizeof(header) + length;
}

size_t capture_record_boundary(const uint8_t *records, size_t limit)
{
	struct record_header header;
	size_t end = 0;

	while (end + sizeof(header) <= limit) {
		memcpy(&header, records + end, sizeof(header));
		if (end + sizeof(header) + header.captured_bytes > limit)
			break;
		end += sizeof(header) + header.captured_bytes;
	}
	return end;
}
