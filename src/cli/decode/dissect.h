/* cli/decode/dissect.h: turns a record into the packets that it holds. */
#pragma once

#include "cli/decode/management.h"
#include "cli/decode/segments.h"
#include "proto/ib/packet.h"

/* All of it is borrowed for the call that passes it. */
struct dissection {
	const struct record *record;
	const struct cargo *cargo;
	const struct envelope *envelope;
	struct segment segment;
	uint32_t segment_count;
	enum packet_error error;
	enum crc_verdict icrc, vcrc;
	struct header_list headers; /* from the BTH on */
	/* It is sound, and was captured at least to the end of its transport headers. */
	bool has_packet;
	struct packet packet; /* only the captured bytes of its payload count */
	bool is_cut;	      /* by the snap length */
	bool hides_more;      /* offloaded, and cut too short to tell its packets apart */
	const struct mad_description *mad; /* NULL if it holds none */
};

/* Returns false, with no call of `take`, for other traffic. */
bool dissect(const struct record *record, const struct cargo *cargo,
	     void (*take)(void *context, const struct dissection *dissection), void *context);

static inline bool dissection_has_bad_crc(const struct dissection *dissection)
{
	return dissection->icrc == CRC_BAD || dissection->vcrc == CRC_BAD;
}

/* The captured bytes of one of its transport or management headers, or none. */
struct bytes dissection_header(const struct dissection *dissection, const struct layout *layout);

enum {
	MTU_MIN = 256
};

static inline bool is_mtu(uint32_t bytes)
{
	return bytes >= MTU_MIN && bytes <= PACKET_PAYLOAD_MAX && powerof2(bytes);
}
