/* cli/decode/link_layer.h: takes the link's own headers off a record. */
#pragma once

#include "cli/decode/record.h"

#define VLAN_TAGS_MAX 4

enum cargo_kind {
	CARGO_OTHER,
	CARGO_UNKNOWN_LINK,
	CARGO_IP,
	CARGO_ROCE_V1, /* from the GRH on */
	CARGO_INFINIBAND,
	CARGO_OMNI_PATH, /* any header; 9B without the link's byte */
};

/* What a link carried. Its padding and its frame check may follow. */
struct cargo {
	enum cargo_kind kind;
	struct bytes captured;
	size_t missing;
	struct bytes ethernet;	       /* from its header on, or empty */
	uint16_t vlans[VLAN_TAGS_MAX]; /* the outermost first */
	uint8_t vlan_count;
};

struct cargo link_layer_unwrap(const struct record *record);
