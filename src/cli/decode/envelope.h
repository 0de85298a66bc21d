/* cli/decode/envelope.h: finds the transport's bytes behind a packet's network headers.
 * Unlike an adapter, it accepts packets that are cut short, IPv4 options and RoCE v1. */
#pragma once

#include "cli/decode/link_layer.h"
#include "proto/ib/packet.h"

#include <netinet/in.h>

#define HEADERS_MAX 12

struct header_list {
	struct header {
		const struct layout *layout;
		struct bytes captured; /* may be shorter than the layout */
	} at[HEADERS_MAX];
	size_t count;
};

struct address {
	union ibv_gid gid; /* zero if there is only a LID */
	uint32_t lid;
};

struct envelope {
	const char *protocol;
	enum framing framing;
	bool has_lrh;
	enum opa_header opa_header;
	bool is_management; /* a fabric-management header is in place of the BTH */
	struct address source, destination;
	struct header_list headers;
	struct bytes network; /* all before the BTH, and after Ethernet's header */
	struct bytes
		transport; /* what was captured from the BTH on, to the end of the ICRC or tail */
	size_t transport_bytes; /* the same on the wire */
	struct bytes vcrc;	/* empty if there is none */
};

/* PACKET_FOREIGN for other traffic. With any other error, it holds what could be read. */
enum packet_error envelope_open(const struct cargo *cargo, struct envelope *envelope);

/* Adds the header that begins `from`, and returns what follows it. */
struct bytes header_list_add(struct header_list *list, const struct layout *layout,
			     struct bytes from);
const char *address_text(const struct address *address, char text[INET6_ADDRSTRLEN]);
