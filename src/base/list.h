/* base/list.h: a circular, intrusive, doubly linked list. */
#pragma once

#include "base/util.h"

struct list {
	struct list *next, *prev;
};

/* Makes an empty list, or a link that is on no list. */
static inline void list_init(struct list *list)
{
	list->next = list;
	list->prev = list;
}

static inline bool list_empty(const struct list *list)
{
	return list->next == list;
}

static inline void list_append(struct list *list, struct list *link)
{
	link->next = list;
	link->prev = list->prev;
	list->prev->next = link;
	list->prev = link;
}

/* The call is harmless on a link that is on no list. */
static inline void list_remove(struct list *link)
{
	link->prev->next = link->next;
	link->next->prev = link->prev;
	list_init(link);
}

/* Declares `item`. The body may remove and free that item, but no other. */
#define list_for_each(item, list, type, member)                                                    \
	/* NOLINTNEXTLINE(bugprone-macro-parentheses) */                                           \
	for (type *item = container_of((list)->next, type, member), *item##_next;                  \
	     &(item)->member != (list) &&                                                          \
	     (item##_next = container_of((item)->member.next, type, member), true);                \
	     (item) = item##_next)
