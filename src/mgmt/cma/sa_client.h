/* mgmt/cma/sa_client.h: a port's queries to the SA, whichever one is running, and its memberships
 * of multicast groups. Responses come from the loop, never from inside a call. */
#pragma once

#include "net/fabric.h"
#include "proto/mad/sa.h"

struct sa_client {
	struct device *device;
	uint8_t port;
	struct list link;
	struct mad_agent *agent;
	struct list queries; /* under way */
	uint32_t last_transaction;
	struct list groups; /* of struct sa_group */
	struct device_watcher watcher;
};

struct sa_query;

/* `status` is 0, -ETIMEDOUT, or -EINVAL for a refusal. The record is borrowed for the call. */
typedef void sa_query_done(struct sa_query *query, int status, struct bytes record);

/* One query to the SA. Its owner embeds it, zeroed. */
struct sa_query {
	struct sa_client *client; /* NULL unless it is under way */
	struct list link;
	sa_query_done *done;
	uint32_t transaction;
};

struct sa_request {
	uint8_t method;
	enum sa_attribute attribute;
	uint64_t components;
	struct bytes record;
	uint32_t timeout_ms; /* for all the tries together */
};

/* The port's client among `clients`, made when first needed. NULL when memory runs out. */
struct sa_client *sa_client_of(struct list *clients, struct device *device, uint8_t port);
/* Destroys the clients, all of whose joins must have been left. */
void sa_clients_destroy(struct list *clients);

/* Returns 0, -EAGAIN while the port knows no manager, or as mad_agent_send. */
int sa_query_start(struct sa_client *client, struct sa_query *query,
		   const struct sa_request *request, sa_query_done *done);
/* Forgets the query, if it is under way. */
void sa_query_cancel(struct sa_query *query);

/* The SA knows ports and not their users. So a port joins a multicast group with its first user,
 * leaves with its last, and joins again when it is asked to. */

struct sa_member_record {
	uint8_t data[SA_MEMBER_SIZE];
};

struct sa_join;

/* Called from the loop: with 0 once the port has joined, and with -errno if that fails or the
 * membership is lost later (-ENETRESET), which ends the join. It may start joins, but leave none.
 */
typedef void sa_join_handler(struct sa_join *join, int status);

/* One user's part in a group. Its owner embeds it, zeroed. */
struct sa_join {
	struct sa_member_record record; /* what is asked for, and then what was granted */
	uint64_t components;
	sa_join_handler *handler;
	/* The remaining fields belong to the group. */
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

/* Starts a join. For MGID 0, the SA chooses the group's. Returns 0 or -ENOMEM. */
int sa_join_start(struct sa_client *client, struct sa_join *join);
/* Ends the join, unless it has ended or never started. */
void sa_join_leave(struct sa_join *join);
