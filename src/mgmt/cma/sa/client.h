/* mgmt/cma/sa/client.h: a port's queries to the subnet administrator, whichever one is running.
 * Answers come from the loop, never from inside a call. */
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
typedef void sa_answer(struct sa_query *query, int status, struct bytes record);

/* Embed it, zeroed. */
struct sa_query {
	struct sa_client *client; /* NULL unless it is under way */
	struct list link;
	sa_answer *answer;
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
/* Every join must have been left. */
void sa_clients_destroy(struct list *clients);

/* Returns 0, -EAGAIN while the port knows no manager, or as mad_agent_send. */
int sa_query_start(struct sa_client *client, struct sa_query *query,
		   const struct sa_request *request, sa_answer *answer);
/* Harmless on one that is not under way. */
void sa_query_cancel(struct sa_query *query);
