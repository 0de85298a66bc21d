#include "proto/error.h"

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
