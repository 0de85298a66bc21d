/* preload/intervals.h: a set of spans, which may overlap, searched in logarithmic time.
 * It allocates nothing: embed an interval, and find its owner with container_of. */
#pragma once

#include "preload/span.h"

struct interval {
	struct span span; /* fixed while in a set */
	uint64_t reach;	  /* the highest end in this subtree */
	struct interval *left, *right;
};

struct intervals {
	struct interval *root;
};

void intervals_add(struct intervals *set, struct interval *interval);
void intervals_remove(struct intervals *set, struct interval *interval);

/* Of the intervals that overlap `span`, the one that starts lowest, or NULL. Beside a change it may
 * be wrong, but follows only links that the set has had. */
struct interval *intervals_first(const struct intervals *set, struct span span);

/* Calls `visit`, which must not change the set, on each interval that overlaps `span`. */
void intervals_visit(const struct intervals *set, struct span span,
		     void (*visit)(struct interval *interval, void *context), void *context);

/* The lowest part of `span` that no interval covers. Empty when there is none. */
struct span intervals_first_gap(const struct intervals *set, struct span span);
