/* uapi/ucma/ucma.h: an open rdma_cm file: its identifiers, and their unread events. */
#pragma once

#include "datapath/chaos.h"
#include "mgmt/cma/cma.h"
#include "proto/service/mgmt_abi.h"
#include "uapi/file.h"

struct channel {
	struct ufile file;
	struct readiness readiness;
	struct list ids;    /* of struct user_id */
	struct list events; /* oldest first */
	uint32_t event_count;
	/* Under --chaos, events take their time. */
	struct dice dice;   /* zeroed without it */
	struct timer timer; /* armed until the oldest may be read */
};

struct user_id {
	struct cma_id id;
	struct channel *channel;
	struct list link; /* on no list while only an unread request knows of it */
	uint64_t handle;  /* the program's; 0 until it has accepted a request */
	struct list events;
	uint32_t events_reported;
	stack_id latest_call; /* that can lead to an event */
	uint32_t backlog;     /* how many more requests may wait unread */
};

struct user_membership {
	struct cma_membership membership;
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
/* From now on its events are late, if that process runs under --chaos. */
void channel_follow_chaos(struct channel *channel, uint32_t process);

/* One command on an rdma_cm file. */

struct ucma_command {
	struct channel *channel;
	struct call *call;
	struct user_id *id; /* the one that it names, for most */
	uint16_t out_bytes;
	/* Zero beyond what an older library wrote. */
	union {
		struct rdma_ucm_create_id create_id;
		struct rdma_ucm_destroy_id destroy_id;
		struct rdma_ucm_bind_ip bind_ip;
		struct rdma_ucm_bind bind;
		struct rdma_ucm_resolve_ip resolve_ip;
		struct rdma_ucm_resolve_addr resolve_addr;
		struct rdma_ucm_resolve_route resolve_route;
		struct rdma_ucm_query query;
		struct rdma_ucm_connect connect;
		struct rdma_ucm_listen listen;
		struct rdma_ucm_accept accept;
		struct rdma_ucm_reject reject;
		struct rdma_ucm_init_qp_attr init_qp_attr;
		struct rdma_ucm_notify notify;
		struct rdma_ucm_join_ip_mcast join_ip_mcast;
		struct rdma_ucm_join_mcast join_mcast;
		struct rdma_ucm_get_event get_event;
		struct rdma_ucm_set_option set_option;
		struct rdma_ucm_migrate_id migrate_id;
		struct ucma_write_event write_event;
	} in;
};

typedef int ucma_handler(struct ucma_command *command);

/* Converts between the connection manager's structures and the ABI's. */

/* All but the handle and the number. */
void marshal_event(const struct cma_event *event, enum ibv_qp_type qp_type,
		   struct rdma_ucm_event_resp *out);
void marshal_qp_attributes(const struct ibv_qp_attr *attributes, int mask,
			   struct ib_uverbs_qp_attr *out);
void marshal_route(const struct cma_id *id, struct rdma_ucm_query_route_resp *out);
/* With `as_gids`, both addresses come as AF_IB. */
void marshal_addresses(const struct cma_id *id, bool as_gids, struct rdma_ucm_query_addr_resp *out);
void marshal_path(const struct cma_id *id, struct ib_path_rec_data *out);

/* False unless it is a primary path that serves both ways. */
bool unmarshal_path(const struct ib_path_rec_data *record, struct cm_path *path);
/* The private data stays in `given`. */
struct cma_conn_param unmarshal_parameters(const struct cma_id *id,
					   const struct rdma_ucm_conn_param *given,
					   const struct rdma_ucm_ece *ece);

/* Explains rdma_cm's failed commands and its error events. */

struct address_text {
	char text[INET6_ADDRSTRLEN + sizeof(" port 65535")];
};

struct address_text show_address(const union cma_address *address);

/* `number` is the command's, and `status` -errno. */
void ucma_explain_failure(const struct ucma_command *command, uint32_t number, int status);
/* Says nothing of an event that is no error. */
void ucma_explain_event(const struct user_id *user, const struct cma_event *event);
