#include "cli/decode/words.h"

#include "proto/ib/headers.h"
#include "proto/ib/packet.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdio.h>

const char *const flow_count_names[FLOW_COUNTS] = {
	[FLOW_PACKETS] = "packets",   [FLOW_BYTES] = "bytes",
	[FLOW_MESSAGES] = "messages", [FLOW_RETRANSMISSIONS] = "retransmissions",
	[FLOW_ACKS] = "acks",	      [FLOW_NAKS] = "naks",
	[FLOW_RNR_NAKS] = "rnr_naks", [FLOW_GAPS] = "gaps",
};

const char *opcode_words(const struct dissection *dissection)
{
	const struct bytes bth = dissection->segment.captured;

	if (dissection->envelope->is_management)
		return OPCODES[OPCODE_UD | OPCODE_SEND_ONLY].name;
	return bth.length ? OPCODES[field_get8(bth, BTH_OPCODE)].name : NULL;
}

const char *syndrome_words(const struct dissection *dissection)
{
	static const char *const naks[] = {
		[NAK_PSN_SEQUENCE] = "NAK: PSN sequence error",
		[NAK_INVALID_REQUEST] = "NAK: invalid request",
		[NAK_REMOTE_ACCESS] = "NAK: remote access error",
		[NAK_REMOTE_OPERATION] = "NAK: remote operational error",
		[NAK_INVALID_RD_REQUEST] = "NAK: invalid RD request",
	};
	const uint8_t syndrome =
		field_get8(dissection_header(dissection, &AETH_LAYOUT), AETH_SYNDROME);
	const uint8_t code = syndrome_code(syndrome);

	if (syndrome_kind(syndrome) == SYNDROME_RNR_NAK)
		return "NAK: receiver not ready";
	if (syndrome_kind(syndrome) == SYNDROME_NAK)
		return code < ARRAY_SIZE(naks) ? naks[code] : "NAK: reserved code";
	return NULL;
}

int transport_name_length(const struct flow *flow)
{
	const bool is_cnp = flow->key.transport == OPCODE_CNP;

	return (int)strcspn(flow->opcode_name, is_cnp ? "" : "_");
}

void print_field_value(struct bytes from, struct field field)
{
	const struct bytes array = field_bytes(from, field);
	char text[INET6_ADDRSTRLEN];

	switch (field.kind) {
	case FIELD_DECIMAL:
	case FIELD_LITTLE_DECIMAL:
		printf("%" PRIu64, field_get(from, field));
		break;
	case FIELD_HEX:
	case FIELD_LITTLE_HEX:
		printf("0x%0*" PRIx64, (int)howmany(field.width, 4), field_get(from, field));
		break;
	case FIELD_GID:
		printf("%s", inet_ntop(AF_INET6, array.data, text, sizeof(text)));
		break;
	case FIELD_BYTES:
		for (size_t i = 0; i < array.length; i++)
			printf("%02x", array.data[i]);
	}
}
