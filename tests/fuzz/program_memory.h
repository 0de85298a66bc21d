/* fuzz/program_memory.h: the memory of the site's programs, with guards between its pieces.
 * It is a file whose offsets are the addresses at which the fuzzer maps it. A guard is poisoned
 * against our own loads and stores, and holds a pattern that shows a system call's. */
#pragma once

#include "base/message.h"
#include "base/util.h"

/* Makes all of it a guard. */
void program_memory_clear(void);
/* The descriptors of datapath/peer_cache.h, for the caller to close. */
struct message_fds program_memory_lend(bool with_page_file);

/* Zeroed, and `skew` bytes into a page. When memory runs out, the last piece is given again. */
uint8_t *program_memory_take(size_t bytes, size_t skew);
/* Makes a piece a guard again. */
void program_memory_guard(uint8_t *piece, size_t bytes);
/* Fails if a guard has changed. */
void program_memory_check(void);
