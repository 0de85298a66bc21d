/* preload/share/page_store.h: this process's page file: hands out its offsets, and frees its
 * memory. Threads: the caller serialises every call. */
#pragma once

#include "preload/maps.h"

/* Returns the descriptor, the same one until page_store_close, or -errno. */
int page_store_open(void);
void page_store_close(void);

/* Begins a pass over the process's mappings, on a descriptor that is kept for the purpose. */
void page_store_begin_maps(struct maps *maps);

/* This one needs no lock. */
bool page_store_is_behind(const struct mapping *mapping);

/* Whether `mapping` shows the file's byte at `offset` at `address`. */
bool page_store_backs(const struct mapping *mapping, uint64_t address, uint64_t offset);

/* Whether exactly `pages` is one mapping of the file. Quick even where maps are not indexed. */
bool page_store_backs_exactly(struct span pages);

/* Copies `pages`, a window's worth at most, to an offset never used before. Returns it, or 0. */
uint64_t page_store_add(struct span pages);

bool page_store_read(uint64_t offset, struct span into);

/* Replaces `pages` in one step. `sharing` is MAP_SHARED or MAP_PRIVATE. */
bool page_store_map(uint64_t offset, struct span pages, int protection, int sharing);

/* Frees the memory, which then reads as zeros. */
void page_store_discard(uint64_t offset, uint64_t length);

/* The same for pages whose mapping vanished: they are kept if it has only moved elsewhere. */
void page_store_discard_unless_mapped(uint64_t offset, uint64_t length);
