/* uapi/ucma/command.h: one command on an rdma_cm file, and the functions that carry them out.
 * Each returns 0 or -errno. */
#pragma once

#include "uapi/ucma/abi.h"
#include "uapi/ucma/channel.h"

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

/* Gives as much of a response as the program has room for. */
static inline int ucma_respond(struct ucma_command *command, uint64_t address, const void *response,
			       size_t bytes)
{
	return call_put(command->call, address, response, MIN(bytes, command->out_bytes));
}

/* lifetime.c */
ucma_handler ucma_create_id, ucma_destroy_id, ucma_migrate_id, ucma_set_option, ucma_get_event,
	ucma_write_event;
/* addressing.c */
ucma_handler ucma_bind_ip, ucma_bind, ucma_resolve_ip, ucma_resolve_addr, ucma_resolve_route,
	ucma_query_route, ucma_query, ucma_join_ip_mcast, ucma_join_mcast, ucma_leave_mcast;
/* connecting.c */
ucma_handler ucma_listen, ucma_connect, ucma_accept, ucma_reject, ucma_disconnect, ucma_notify,
	ucma_init_qp_attr;
