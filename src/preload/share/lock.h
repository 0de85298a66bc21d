/* preload/share/lock.h: serialises all use of the extents and the page file.
 * Signals are blocked while it is held: a handler may write to pages, or call madvise or fork. */
#pragma once

#include <stdint.h>

void share_lock(uint64_t *saved);
void share_unlock(const uint64_t *saved);

/* For callers that change no extent. They also get in during a fork, because the forking thread
 * may be waiting for an allocator that calls madvise with its own lock held. */
void share_lock_to_read(uint64_t *saved);
void share_unlock_after_reading(const uint64_t *saved);

/* Between share_lock and the fork. One of the next two then takes the place of share_unlock. */
void share_lock_admit_readers(void);
void share_unlock_in_parent(const uint64_t *saved);
void share_unlock_in_child(const uint64_t *saved);
