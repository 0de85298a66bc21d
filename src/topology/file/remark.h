/* topology/file/remark.h: reads the facts that follow a line's names: options, and the comment
 * where ibnetdiscover puts descriptions, LIDs and speeds. Other words in a comment are skipped. */
#pragma once

#include "topology/file/reader.h"

struct remark {
	const char *description; /* NULL if there is none */
	uint16_t lid, peer_lid;
	uint8_t lmc;
	bool enhanced_port0;
	struct rate active, allowed;
};

/* These take the rest of the line, which they cut up, and return 0 or -errno. */
int remark_read_node(struct reader *reader, char *rest, bool is_switch, struct remark *remark);
int remark_read_port(struct reader *reader, char *rest, bool has_own_lid, struct remark *remark);

/* Applies ibsim's mask of widths ('w'), speeds ('s') or extended speeds ('e'). */
int remark_apply_mask(struct reader *reader, char option, uint64_t mask, struct rate *rate);
