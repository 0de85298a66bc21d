/* hca/umem.h: the pages that a region was given, and where they can be reached just now. */
#pragma once

#include "hca/view.h"

/* A translation is the address of a page in its process or, with this bit, its offset in that
 * process's page file. */
#define TRANSLATION_SHARED UINT64_C(1)

struct umem {
	uint64_t first_page; /* the address that `translation` stands for */
	uint32_t process;
	shm_ref hca;
	uint32_t translation;
	uint8_t page_order;
	bool on_demand; /* nothing is pinned, so the pages' protection counts at each access */
};

/* Bytes of a umem that lie together. */
struct umem_run {
	uint64_t address; /* in the umem's process */
	uint64_t shared;  /* where they also lie in that process's page file, or 0 */
	uint32_t length;
};

/* Finds at most `length` bytes, from the one that was registered at `address` on. The caller holds
 * a key to the umem. False while the pages are on the move: the access is to be tried again. */
bool umem_locate(struct view *view, const struct umem *umem, uint64_t address, uint32_t length,
		 struct umem_run *run);
