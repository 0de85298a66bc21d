#include "cli/decode/link_layer.h"

#include "proto/ib/headers.h"
#include "proto/roce/ip.h"

#include <linux/if_ether.h>
#include <pcap/dlt.h>

enum {
	ETHERTYPE_ROCE_V1 = 0x8915,
	/* As files have it. libpcap turns it into DLT_RAW. */
	FILE_LINK_TYPE_RAW = 101,
	ERF_TYPE_ETHERNET = 2,
	ERF_TYPE_INFINIBAND = 21,
	ERF_TYPE_OMNI_PATH_SNOOP = 28,
	ERF_TYPE_OMNI_PATH = 29,
	ERF_ETHERNET_PAD = 2,
	SNOOP_HEADER_BYTES = 16,
};

#define COOKED_FIELDS(X) X(COOKED_TYPE, 14, 0, 16, HEX)
DEFINE_LAYOUT(COOKED, 16);

#define COOKED_V2_FIELDS(X) X(COOKED_V2_TYPE, 0, 0, 16, HEX)
DEFINE_LAYOUT(COOKED_V2, 20);

#define VLAN_FIELDS(X)                                                                             \
	X(VLAN_ID, 0, 4, 12, DECIMAL)                                                              \
	X(VLAN_TYPE, 2, 0, 16, HEX)
DEFINE_LAYOUT(VLAN, 4);

#define ERF_RECORD_FIELDS(X)                                                                       \
	X(ERF_RECORD_IS_EXTENDED, 8, 0, 1, DECIMAL)                                                \
	X(ERF_RECORD_TYPE, 8, 1, 7, DECIMAL)                                                       \
	X(ERF_RECORD_WIRE_LENGTH, 14, 0, 16, DECIMAL)
DEFINE_LAYOUT(ERF_RECORD, 16);

#define ERF_EXTENSION_FIELDS(X) X(ERF_EXTENSION_HAS_NEXT, 0, 0, 1, DECIMAL)
DEFINE_LAYOUT(ERF_EXTENSION, 8);

struct link_type {
	uint32_t number;
	enum cargo_kind (*unwrap)(struct cargo *cargo);
};

/* Takes a header off, and gives one of its fields. */
static uint32_t pull(struct cargo *cargo, const struct layout *header, struct field field)
{
	const uint32_t value = field_get32(cargo->captured, field);

	cargo->captured = bytes_after(cargo->captured, header->size);
	return value;
}

static enum cargo_kind follow_ethertype(struct cargo *cargo, uint32_t type)
{
	while ((type == ETH_P_8021Q || type == ETH_P_8021AD || type == ETH_P_QINQ1) &&
	       cargo->vlan_count < VLAN_TAGS_MAX) {
		cargo->vlans[cargo->vlan_count++] = field_get16(cargo->captured, VLAN_ID);
		type = pull(cargo, &VLAN_LAYOUT, VLAN_TYPE);
	}
	if (type == ETH_P_IP || type == ETH_P_IPV6)
		return CARGO_IP;
	return type == ETHERTYPE_ROCE_V1 ? CARGO_ROCE_V1 : CARGO_OTHER;
}

static enum cargo_kind unwrap_ethernet(struct cargo *cargo)
{
	cargo->ethernet = cargo->captured;
	return follow_ethertype(cargo, pull(cargo, &ETHERNET_LAYOUT, ETHERNET_TYPE));
}

static enum cargo_kind unwrap_cooked(struct cargo *cargo)
{
	return follow_ethertype(cargo, pull(cargo, &COOKED_LAYOUT, COOKED_TYPE));
}

static enum cargo_kind unwrap_cooked_v2(struct cargo *cargo)
{
	return follow_ethertype(cargo, pull(cargo, &COOKED_V2_LAYOUT, COOKED_V2_TYPE));
}

static enum cargo_kind bare_ip(struct cargo *cargo UNUSED)
{
	return CARGO_IP;
}

static enum cargo_kind bare_infiniband(struct cargo *cargo UNUSED)
{
	return CARGO_INFINIBAND;
}

static enum cargo_kind unwrap_erf(struct cargo *cargo)
{
	const uint32_t type = field_get32(cargo->captured, ERF_RECORD_TYPE);
	const size_t length = field_get32(cargo->captured, ERF_RECORD_WIRE_LENGTH);
	bool is_extended = pull(cargo, &ERF_RECORD_LAYOUT, ERF_RECORD_IS_EXTENDED);

	while (is_extended)
		is_extended = pull(cargo, &ERF_EXTENSION_LAYOUT, ERF_EXTENSION_HAS_NEXT);
	if (type == ERF_TYPE_ETHERNET)
		cargo->captured = bytes_after(cargo->captured, ERF_ETHERNET_PAD);
	cargo->captured.length = MIN(cargo->captured.length, length);
	cargo->missing = length - cargo->captured.length;
	if (type == ERF_TYPE_ETHERNET)
		return unwrap_ethernet(cargo);
	if (type == ERF_TYPE_OMNI_PATH_SNOOP)
		cargo->captured = bytes_after(cargo->captured, SNOOP_HEADER_BYTES);
	if (type == ERF_TYPE_OMNI_PATH_SNOOP || type == ERF_TYPE_OMNI_PATH)
		return CARGO_OMNI_PATH;
	return type == ERF_TYPE_INFINIBAND ? CARGO_INFINIBAND : CARGO_OTHER;
}

static const struct link_type link_types[] = {
	{ DLT_EN10MB, unwrap_ethernet },
	{ DLT_LINUX_SLL, unwrap_cooked },
	{ DLT_LINUX_SLL2, unwrap_cooked_v2 },
	{ DLT_RAW, bare_ip },
	{ FILE_LINK_TYPE_RAW, bare_ip },
	{ DLT_IPV4, bare_ip },
	{ DLT_IPV6, bare_ip },
	{ DLT_ERF, unwrap_erf },
	{ DLT_INFINIBAND, bare_infiniband },
};

struct cargo link_layer_unwrap(const struct record *record)
{
	struct cargo cargo = {
		.kind = CARGO_UNKNOWN_LINK,
		.captured = record->captured,
		.missing = record->missing,
	};

	for (size_t i = 0; i < ARRAY_SIZE(link_types); i++)
		if (link_types[i].number == record->link_type)
			cargo.kind = link_types[i].unwrap(&cargo);
	return cargo;
}
