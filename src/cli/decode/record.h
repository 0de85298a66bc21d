/* cli/decode/record.h: one record of a capture file, whatever the file's format. */
#pragma once

#include "proto/field.h"

#include <time.h>

struct record {
	uint64_t number; /* from 1, as in Wireshark */
	struct timespec time;
	uint32_t interface, link_type;
	struct bytes captured; /* borrowed until the next record is read */
	size_t missing;	       /* bytes that the snap length cut off */
};

enum record_result {
	RECORD_READ,
	RECORD_END,
	RECORD_CUT_OFF,
	RECORD_DAMAGED, /* or unreadable; the error says which */
};
