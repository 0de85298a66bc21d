/* cli/decode/segments.h: checks CRCs, and by them finds the packets in a UDP datagram that was
 * captured before segmentation offload split it, or after receive offload merged it. */
#pragma once

#include "cli/decode/envelope.h"

enum crc_verdict {
	CRC_UNCHECKED, /* it was not captured */
	CRC_GOOD,
	CRC_BAD,
};

struct segment {
	uint32_t index;
	struct bytes captured; /* from the BTH on */
	size_t length;	       /* on the wire */
};

/* The length of each packet but the last, which may be shorter. 0 unless it finds several. */
size_t segment_size(const struct envelope *envelope);
/* A `size` of 0 gives all as one. */
struct segment segment_at(const struct envelope *envelope, size_t size, uint32_t index);

enum crc_verdict segment_check_icrc(const struct envelope *envelope, struct segment segment);
enum crc_verdict envelope_check_vcrc(const struct envelope *envelope);
