/* mgmt/sa/groups.h: the multicast groups and their members. */
#pragma once

#include "mgmt/sm/sm.h"
#include "proto/ib/packet.h"
#include "proto/mad/sa.h"

#define MLID_COUNT ((uint32_t)LID_PERMISSIVE - LID_MULTICAST_FIRST)
/* The join states that make a group and keep it alive, and those that receive. */
#define JOIN_STATES_FULL (1U << SA_JOIN_FULL | 1U << SA_JOIN_SEND_ONLY_FULL)
#define JOIN_STATES_RECEIVING (1U << SA_JOIN_FULL | 1U << SA_JOIN_NON_MEMBER)
#define GROUP_SCOPE_LINK_LOCAL 2
#define GROUP_LIFE_TIME 18

struct group_member {
	struct port_ref port;
	uint8_t state;
	bool by_proxy;
};

struct group {
	uint8_t record[SA_MEMBER_SIZE]; /* without a port or a join state */
	bool permanent;			/* a partition's, which needs no member */
	uint32_t member_count, member_capacity;
	struct group_member *members;
};

struct sm_groups {
	uint32_t limit;		 /* above every index that has been in use */
	struct group **by_index; /* by MLID less LID_MULTICAST_FIRST; NULL for a free one */
};

/* After the policy and the subscriptions. */
int groups_create(struct sm *sm, struct error *err);
void groups_destroy(struct sm *sm);

static inline struct bytes group_record(const struct group *group)
{
	return (struct bytes){ group->record, SA_MEMBER_SIZE };
}

struct group *sa_group_find(const struct sm *sm, struct bytes mgid);
/* It gets the record's MLID if that is free, so that groups outlive a change of master, and an MGID
 * if the record has none. NULL without a free MLID or memory. */
struct group *group_add(struct sm *sm, const uint8_t record[SA_MEMBER_SIZE]);
/* Removes it, unless it is permanent or has a full member. */
void group_release(struct sm *sm, struct group *group);

struct group_member *group_find_member(const struct group *group, struct port_ref port);
/* Adds to the port's join state. NULL without memory. */
struct group_member *group_join(struct sm *sm, struct group *group, struct group_member joining);
/* Takes from its join state. The group's last member takes the place of one that has none left. */
void group_leave(struct sm *sm, struct group *group, struct group_member *member, uint8_t state);

/* Drops the members that are out of reach or have lost their partition. */
void groups_review(struct sm *sm);
/* Drops all members, as a manager does that is no longer the master. */
void groups_forget(struct sm *sm);
