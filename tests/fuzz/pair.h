/* fuzz/pair.h: a connected queue pair in each program of the site, with guarded memory. */
#pragma once

#include "fuzz/verbs_user.h"
#include "providers/usnic/usnic.h"

/* A region with every right, one with few, and a window of each type. */
#define PAIR_REGIONS 2
#define PAIR_KEYS 4

struct pair_end {
	struct verbs_user user;
	struct view view; /* the program's own */
	uint32_t pd, qp_handle, ahs[2];
	struct qp_record *record;
	struct srq_record *srq; /* may be NULL */
	struct cq_record *cqs[2];
	uint8_t *regions[PAIR_REGIONS];
	uint32_t region_bytes;
	bool is_gone[PAIR_REGIONS];
	struct usnic_bar *bar; /* of a usNIC */
	uint32_t keys[PAIR_KEYS];
	uint32_t posted[2]; /* by enum queue_role, for the rings that do not say */
};

extern struct pair_end pair[SITE_PROGRAMS];

/* Opens the site too, on a chosen fabric. With `by_packets`, none has the direct path. */
void pair_open(bool by_packets);
/* Fails if a byte outside the regions and rings has changed. */
void pair_close(void);

static inline struct pair_end *pair_peer(const struct pair_end *end)
{
	return &pair[end == pair];
}

/* Mostly within the end's first region. */
struct ibv_sge take_sge(const struct pair_end *end);

/* Each acts on a chosen end. */
fuzz_step pair_move, pair_deregister, pair_arm, pair_resize;
