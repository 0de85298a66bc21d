/* preload/memory/pins.h: pins the pages of this process's regions: whatever the program does to its
 * mappings, a region keeps them. A forked child starts with no pins. Any thread may call these. */
#pragma once

#include "datapath/umem.h"

#include <stdbool.h>
#include <stdint.h>

struct pin;
struct share;

/* Call it when the process attaches. */
void pins_start(void);

/* Made before the command, so that nothing can fail after it. `length` may be 0. It takes `share`
 * over, which may be NULL. NULL when out of memory. */
struct pin *pin_create(uint64_t address, uint64_t length, struct share *share);
/* The same for bytes of a file, which get a hidden mapping that ends with the pin. They lie at
 * `*address`. NULL, with errno set, on failure. */
struct pin *pin_file(int fd, uint64_t offset, uint64_t length, bool writable, uint64_t *address);
void pin_discard(struct pin *pin);
/* The pin is now that region's, in place of any that it had. */
void pin_assign(struct pin *pin, uint16_t device, uint32_t key);

/* Call it once no peer can reach the region. */
void pin_release(uint16_t device, uint32_t key);
void pins_release_ended(uint16_t device, bool (*has_ended)(uint16_t device, uint32_t key));

/* Turns libc's own entry points for memory calls into jumps to ours.
 * An interposer would miss the calls that libc makes itself, as in free, and those of libraries
 * that look up libc's function. One that patches the same entry points, as UCX and libfabric do,
 * replaces our jump and then calls `syscall`, which we patch too. */

/* Patches what is not yet patched: call it before each registration, since hooks may have come.
 * Returns whether we see the program's memory calls. */
bool libc_patch(void);

/* Puts registered pages where peers can map them, for --share-memory, and rings too.
 * Any thread may call these. */

struct share;

/* Returns this process's page file, a hidden descriptor that the caller must not close, or -errno.
 * A forked child starts with no page file and no shares, and calls this again. */
int share_start(void);

/* Call it before every registration: a peer may write any registered page at any time, so no page
 * moves under a region. Fills `runs`, perhaps with none. NULL means out of memory. */
struct share *share_region(uint64_t address, uint64_t length, struct shared_runs *runs);
/* The same for a region that is reached by address alone: it only keeps its pages private. */
struct share *share_hold(uint64_t address, uint64_t length);

/* Call it once no peer can reach the region. Takes NULL, and a share inherited through fork. */
void share_release(struct share *share);

/* Precedes what moved pages would not survive: all regions take the default way from here on. */
void share_stop(void);
/* Precedes an access that could not wait for pages that move among running threads. */
void freeze_forbid(void);

/* For a ring that has its pages to itself, and that nobody uses during either call. So other
 * threads may run. Returns its offset in the page file, or 0 if it stays private. */
uint64_t share_ring(uint64_t address, uint64_t length);
void share_end_ring(uint64_t address);

/* Returns 0, or -EFAULT where the kernel could not pin the range. */
int region_check(uint64_t address, uint64_t length, bool writable);
/* The same, and faults all the pages in where the kernel has a call for that. */
int region_prefetch(uint64_t address, uint64_t length, bool writable);
/* Whether the range has pages that Linux would refuse to pin for writing, since their file system
 * tracks which are dirty. */
bool region_tracks_dirty_pages(uint64_t address, uint64_t length);
