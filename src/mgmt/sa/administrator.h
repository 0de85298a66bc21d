/* mgmt/sa/administrator.h: the subnet administrator's dispatch, and what a kind of record sees of
 * it. To add a kind, export a `struct sa_kind` and list it in administrator.c. */
#pragma once

#include "mgmt/sm/sm.h"
#include "proto/mad/sa.h"

struct sa_query {
	struct sm *sm;
	const struct sa_kind *kind;
	const struct sm_address *from;
	struct port_ref requester; /* a present end port */
	struct bytes mad;	   /* the whole request */
	uint8_t method;
	uint32_t modifier;
	bool trusted;	     /* it came with the SM_Key */
	uint64_t mask;	     /* the component mask */
	struct bytes record; /* the request's, of the layout's size */
	/* The components that sa_matches compares. It starts as `mask`: clear those that a handler
	 * decides by itself, such as selectors. */
	uint64_t compared;

	/* The reply so far, which only the functions below touch. */
	uint8_t *reply;
	size_t count, capacity;
	uint16_t overflow;
};

/* A query that outlives its handler. It points into itself, so it must not move. */
struct sa_held_query {
	struct sa_query query;
	struct sm_address from;
	uint8_t mad[MAD_SIZE];
};

/* It takes over the reply so far. */
void sa_hold(struct sa_held_query *held, const struct sa_query *query);

/* From a handler that holds the query, and will call sa_answer itself. */
#define SA_STATUS_LATER UINT16_MAX

/* Returns 0, an enum sa_status or an enum mad_status. The records of a failed query are dropped. */
typedef uint16_t sa_server(struct sa_query *query);

struct sa_kind {
	uint16_t attribute;
	const struct layout *layout; /* its rows are the components, in order */
	/* For a record that ends in an attribute of subnet management: the attribute's fields, as
	 * the further components, with NULL for a reserved one; and its place in bytes. */
	const struct field *const *inner;
	size_t inner_count, inner_offset;
	/* Each may be NULL. `find` serves Get and GetTable, and leaves it to the dispatch to refuse
	 * a Get with no record or several. `set` and `remove` add the one record to answer with. */
	sa_server *find, *set, *remove;
};

/* Takes a request of the administration class, and answers it. Only a master answers. */
void sa_receive(struct sm *sm, const struct sm_address *from, struct bytes mad);

/* Sends the reply, and frees its records. */
void sa_answer(struct sa_query *query, uint16_t status);

/* The bit of the component mask for one of `inner`. */
uint64_t sa_inner_component(const struct sa_kind *kind, const struct field *field);

static inline bool sa_has(const struct sa_query *query, uint64_t components)
{
	return (query->mask & components) == components;
}

/* Whether `record` equals the request's in every component of `compared`. */
bool sa_matches(const struct sa_query *query, const uint8_t *record);
/* Copies a record of the layout's size into the reply. False once more would be of no use. */
bool sa_add(struct sa_query *query, const uint8_t *record);

/* Adds it if it matches. False once more would be of no use. */
static inline bool sa_offer(struct sa_query *query, const uint8_t *record)
{
	return !sa_matches(query, record) || sa_add(query, record);
}
