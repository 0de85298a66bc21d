/* preload/share/share.h: puts registered pages where peers can map them, for --share-memory.
 * Any thread may call these. */
#pragma once

#include "datapath/page_file.h"

struct share;

/* Returns this process's page file, a hidden descriptor that the caller must not close, or -errno.
 * A forked child starts with no page file and no shares, and calls this again. */
int share_start(void);

/* Call it before every registration: a peer may write any registered page at any time, so no page
 * moves under a region. Fills `runs`, perhaps with none. NULL means out of memory. */
struct share *share_region(uint64_t address, uint64_t length, struct shared_runs *runs);
/* The same for a region that is reached by address alone: it only keeps its pages from moving. */
struct share *share_hold(uint64_t address, uint64_t length);

/* Call it once no peer can reach the region. Takes NULL, and a share inherited through fork. */
void share_release(struct share *share);
