/* cli/decode/report.h: prints packets as they come and then the summary, as text or as JSON. */
#pragma once

#include "cli/decode/flows.h"
#include "cli/decode/source.h"

struct totals {
	uint64_t packets, skipped, bad_crc, unchecked, malformed;
};

struct summary {
	const struct source *source;
	enum record_result ending;
	struct totals totals;
	struct flows flows;
	struct timespec start; /* of the first record */
};

struct report {
	const char *opening;
	/* `summary` does not count this packet yet. `remark` may be NULL. */
	void (*print_packet)(const struct summary *summary, const struct dissection *dissection,
			     const char *remark);
	void (*print_summary)(const struct summary *summary);
};

extern const struct report text_report, json_report;
