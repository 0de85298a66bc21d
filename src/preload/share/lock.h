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

/* For one who wants share_lock under the lock of the pins, and calls this before taking that. Else
 * it could wait for a fork, the fork for an allocator, and the allocator for the pins. */
void share_exclude_forks(uint64_t *saved);
void share_admit_forks(const uint64_t *saved);

/* Around a fork, in this order. One of the last two ends it. */
void share_lock_for_fork(uint64_t *saved);
void share_lock_admit_readers(void);
void share_unlock_in_parent(const uint64_t *saved);
void share_unlock_in_child(const uint64_t *saved);
