/* cli/decode/pcapng.h: reads pcapng. libpcap's reader stops at an interface whose link type or snap
 * length differs from the first one's, and at a section of the other byte order. */
#pragma once

#include "base/error.h"
#include "cli/decode/record.h"

#include <stdio.h>

#define PCAPNG_FIRST_BYTE 0x0a

/* Begins zeroed. */
struct pcapng {
	bool has_section, is_big_endian;
	uint64_t offset; /* of the first block that has not been read whole */
	uint8_t *block;
	size_t block_capacity;
	struct pcapng_interface *interfaces; /* of this section */
	size_t interface_count, interface_capacity;
};

/* Reads the first section's header. Gives RECORD_READ if there is one. */
enum record_result pcapng_begin(struct pcapng *reader, FILE *file, struct error *err);
/* Fills all of the record but its number. */
enum record_result pcapng_next(struct pcapng *reader, FILE *file, struct record *record,
			       struct error *err);
void pcapng_release(struct pcapng *reader);
