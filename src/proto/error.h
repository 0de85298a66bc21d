/* proto/error.h: why some bytes are not a packet. */
#pragma once

enum packet_error {
	PACKET_OK,
	PACKET_FOREIGN, /* another protocol's, and perhaps sound */
	PACKET_CUT_NETWORK_HEADER,
	PACKET_CUT_SHORT, /* of the length in its network header */
	PACKET_BAD_NETWORK_VERSION,
	PACKET_BAD_NETWORK_LENGTH,
	PACKET_IP_OPTIONS,
	PACKET_IP_FRAGMENT,
	PACKET_CUT_BTH,
	PACKET_BAD_TRANSPORT_VERSION,
	PACKET_BAD_OPCODE,
	PACKET_CUT_EXTENDED_HEADER,
	PACKET_UNALIGNED,
	PACKET_BAD_PAD,
	PACKET_UNEXPECTED_PAYLOAD,
	PACKET_OVERSIZED,
};

const char *packet_error_text(enum packet_error error);
