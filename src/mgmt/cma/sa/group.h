/* mgmt/cma/sa/group.h: a port's memberships of multicast groups. The administrator knows only
 * ports, so the port joins with its first user, leaves with its last, and joins again when asked
 * to. */
#pragma once

#include "mgmt/cma/sa/client.h"
#include "proto/mad/sa.h"

struct sa_member_record {
	uint8_t data[SA_MEMBER_SIZE];
};

struct sa_join;

/* Called from the loop: with 0 once the port has joined, and with -errno if that fails or the
 * membership is lost later (-ENETRESET), which ends the join. It may start joins, but leave none.
 */
typedef void sa_join_handler(struct sa_join *join, int status);

/* One user's part in a group. Embed it, zeroed. */
struct sa_join {
	struct sa_member_record record; /* what is asked for, and then what was granted */
	uint64_t components;
	sa_join_handler *handler;
	/* The rest is the group's. */
	struct sa_group *group;
	struct list link;
	uint8_t state;
	bool is_granted;
};

static inline struct bytes sa_member_bytes(const struct sa_member_record *record)
{
	return (struct bytes){ record->data, sizeof(record->data) };
}

static inline struct writable_bytes sa_member_writable(struct sa_member_record *record)
{
	return (struct writable_bytes){ record->data, sizeof(record->data) };
}

/* With MGID 0, the administrator chooses one. Returns 0 or -ENOMEM. */
int sa_join_start(struct sa_client *client, struct sa_join *join);
/* Harmless on one that has ended or never started. */
void sa_join_leave(struct sa_join *join);

void sa_groups_rejoin(struct sa_client *client);
void sa_groups_destroy(struct sa_client *client);
