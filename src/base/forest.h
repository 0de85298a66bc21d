/* base/forest.h: disjoint sets. Each member has a parent, and a set's root is its own. */
#pragma once

#include <stdint.h>

/* Puts each member in a set of its own. */
static inline void forest_init(uint32_t *parents, uint32_t count)
{
	for (uint32_t member = 0; member < count; member++)
		parents[member] = member;
}

/* Finds a member's root, and shortens the way there as it goes. */
static inline uint32_t forest_root(uint32_t *parents, uint32_t member)
{
	while (parents[member] != member) {
		parents[member] = parents[parents[member]];
		member = parents[member];
	}
	return member;
}
