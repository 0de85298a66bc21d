/* core/memlock.h: counts the pages that each process has pinned, as ib_umem_get does. Pages that
 * are pinned twice count twice. */
#pragma once

#include <stdint.h>

struct resource;
struct ucontext;

/* A process that is about to pin pages. */
struct pinner {
	uint32_t process;
	uint64_t limit_bytes; /* its RLIMIT_MEMLOCK, or UINT64_MAX where that does not bind it */
};

/* What one resource has pinned. */
struct charge {
	uint32_t process;
	uint64_t pages;
	struct doorbell_page *doorbells[2];
};

/* How many pages the bytes touch. */
uint64_t memlock_pages(uint64_t address, uint64_t bytes);

/* Declines unless `pages` may be pinned, in place of `former` if that is not NULL. */
int memlock_check(struct ucontext *context, struct pinner pinner, uint64_t pages,
		  const struct charge *former);
/* The new charge takes the place of what the resource had pinned. */
void memlock_charge(struct resource *resource, uint32_t process, uint64_t pages);

/* This checks and charges at once, for rings in a program's memory. A page of record doorbells
 * counts once for all queues of the context that use it. An address of 0 is no doorbell. */
int memlock_charge_rings(struct resource *resource, struct pinner pinner, uint64_t pages,
			 const uint64_t doorbells[2]);

void memlock_release(struct resource *resource);
