/* uapi/ucma/channel.h: an open rdma_cm file: its identifiers, and their unread events. */
#pragma once

#include "mgmt/cma/cma.h"
#include "uapi/file.h"
#include "uapi/readiness.h"

/* Past this, a program's own calls may add none. What peers add is bounded by its identifiers. */
#define CHANNEL_UNREAD_MAX (UINT32_C(1) << 17)

struct channel {
	struct ufile file;
	struct readiness readiness;
	struct list ids;    /* of struct user_id */
	struct list events; /* oldest first */
	uint32_t event_count;
};

struct user_id {
	struct cm_id id;
	struct channel *channel;
	struct list link; /* on no list while only an unread request knows of it */
	uint64_t handle;  /* the program's; 0 until it has accepted a request */
	struct list events;
	uint32_t events_reported;
	uint32_t backlog; /* how many more requests may wait unread */
};

struct user_membership {
	struct cm_membership membership;
	uint64_t handle;
	uint32_t events_reported;
};

/* NULL when memory runs out. */
struct user_id *user_id_create(struct channel *channel, enum rdma_ucm_port_space port_space,
			       enum ibv_qp_type qp_type, int32_t pid);
/* Its unread events go too, and with them the requests that they announce. */
void user_id_destroy(struct user_id *id);
void user_id_migrate(struct user_id *id, struct channel *to);
void user_membership_destroy(struct user_membership *membership);

/* Queues an event of the program's own making. False when memory runs out. */
bool user_id_post(struct user_id *id, const struct rdma_ucm_event_resp *response);

/* The oldest event, or NULL. It stays until channel_consume counts it as reported. */
const struct rdma_ucm_event_resp *channel_peek(const struct channel *channel);
void channel_consume(struct channel *channel);
