/* preload/pin/pieces.h: the table behind the pins: where each region's pages are in this process.
 * Nothing here calls malloc, since allocators unmap memory. */
#pragma once

#include "preload/intervals.h"
#include "preload/maps.h"
#include "preload/pin/pins.h"

/* A region. */
struct pin {
	struct interval name; /* by which it is found */
	struct piece *pieces;
	struct share *share; /* may be NULL */
	uint32_t key;
	uint16_t device;
	uint32_t moving; /* how many of its pieces are */
};

/* Pages of one region that lie together. Those of different regions may overlap. */
struct piece {
	struct interval interval; /* where they are */
	uint64_t registered;	  /* where the first was */
	struct pin *pin;
	struct piece *sibling;
	struct piece *next_moving;
	bool is_moving;
	bool is_hidden; /* the mapping is ours, and ends with the last piece in it */
};

/* Takes no lock. It may say yes wrongly while another thread changes the pins. */
bool pins_may_overlap(struct span pages);
/* False in a child that was made without fork's handlers. */
bool pins_are_ours(void);

/* Signals are blocked meanwhile, since a handler may unmap memory. */
void pins_lock(uint64_t *saved);
void pins_unlock(const uint64_t *saved);

/* The rest need the lock. */

/* For the records of one move. */
struct slab *pins_scratch(void);
void pins_begin_maps(struct maps *maps);
/* The lowest part of `pages` that is all pinned, or all not. Empty if there is none. */
struct span pins_first_stretch(struct span pages);
struct span pins_first_gap(struct span pages);

/* Cuts the pieces to fit `pages`, and chains those within that were not yet moving to `*first`.
 * False when out of memory. */
bool pieces_claim(struct span pages, struct piece **first);
void piece_move(struct piece *piece, uint64_t address);
/* Unmaps what no piece holds of a hidden mapping. */
void pins_unmap_unheld(struct span hidden);
