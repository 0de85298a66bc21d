/* The commands that give an identifier its addresses, route and groups, and that read them. */
#include "mgmt/cma/cma.h"
#include "uapi/ucma/command.h"
#include "uapi/ucma/marshal.h"

#include <errno.h>
#include <stdlib.h>

/* Returns its size, or 0 if its family is unknown or needs more than `room`. */
static size_t read_address(const void *given, size_t room, union cm_address *address)
{
	memset(address, 0, sizeof(*address));
	memcpy(&address->family, given, sizeof(address->family));

	const size_t size = cm_address_size(address);

	if (size > room)
		return 0;
	memcpy(address, given, size);
	return size;
}

static bool read_sized_address(const struct __kernel_sockaddr_storage *given, uint16_t size,
			       union cm_address *address)
{
	return read_address(given, sizeof(*given), address) == size && size;
}

int ucma_bind_ip(struct ucma_command *command)
{
	const struct rdma_ucm_bind_ip *in = &command->in.bind_ip;
	union cm_address address;

	return read_address(&in->addr, sizeof(in->addr), &address)
		       ? cm_id_bind(&command->id->id, &address)
		       : -EINVAL;
}

int ucma_bind(struct ucma_command *command)
{
	const struct rdma_ucm_bind *in = &command->in.bind;
	union cm_address address;

	return !in->reserved && read_sized_address(&in->addr, in->addr_size, &address)
		       ? cm_id_bind(&command->id->id, &address)
		       : -EINVAL;
}

int ucma_resolve_ip(struct ucma_command *command)
{
	const struct rdma_ucm_resolve_ip *in = &command->in.resolve_ip;
	union cm_address source;
	union cm_address destination;

	if ((!read_address(&in->src_addr, sizeof(in->src_addr), &source) && source.family) ||
	    !read_address(&in->dst_addr, sizeof(in->dst_addr), &destination))
		return -EINVAL;
	return cm_id_resolve_address(&command->id->id, &source, &destination, in->timeout_ms);
}

int ucma_resolve_addr(struct ucma_command *command)
{
	const struct rdma_ucm_resolve_addr *in = &command->in.resolve_addr;
	union cm_address source = { 0 };
	union cm_address destination;

	if (in->reserved ||
	    (in->src_size && !read_sized_address(&in->src_addr, in->src_size, &source)) ||
	    !read_sized_address(&in->dst_addr, in->dst_size, &destination))
		return -EINVAL;
	return cm_id_resolve_address(&command->id->id, &source, &destination, in->timeout_ms);
}

int ucma_resolve_route(struct ucma_command *command)
{
	return cm_id_resolve_route(&command->id->id, command->in.resolve_route.timeout_ms);
}

int ucma_query_route(struct ucma_command *command)
{
	struct rdma_ucm_query_route_resp response;

	marshal_route(&command->id->id, &response);
	return ucma_respond(command, command->in.query.response, &response, sizeof(response));
}

static int query_addresses(struct ucma_command *command, bool as_gids)
{
	struct rdma_ucm_query_addr_resp response;

	if (command->out_bytes < offsetof(struct rdma_ucm_query_addr_resp, ibdev_index))
		return -ENOSPC;
	marshal_addresses(&command->id->id, as_gids, &response);
	return ucma_respond(command, command->in.query.response, &response, sizeof(response));
}

static int query_path(struct ucma_command *command)
{
	const struct cm_id *id = &command->id->id;
	const struct rdma_ucm_query_path_resp head = { .num_paths = id->has_path };
	const uint64_t address = command->in.query.response;
	struct ib_path_rec_data path;

	if (command->out_bytes < sizeof(head))
		return -ENOSPC;

	const int status = ucma_respond(command, address, &head, sizeof(head));

	if (status || !id->has_path || command->out_bytes < sizeof(head) + sizeof(path))
		return status;
	marshal_path(id, &path);
	return call_put(command->call, address + sizeof(head), &path, sizeof(path));
}

int ucma_query(struct ucma_command *command)
{
	switch (command->in.query.option) {
	case RDMA_USER_CM_QUERY_ADDR:
		return query_addresses(command, false);
	case RDMA_USER_CM_QUERY_GID:
		return query_addresses(command, true);
	case RDMA_USER_CM_QUERY_PATH:
		return query_path(command);
	default:
		return -ENOSYS;
	}
}

static int join(struct ucma_command *command, const union cm_address *group, bool send_only,
		uint64_t handle, uint64_t response)
{
	struct user_membership *joined = calloc(1, sizeof(*joined));
	int status = joined ? cm_id_join(&command->id->id, &joined->membership, group, send_only)
			    : -ENOMEM;

	if (status) {
		free(joined);
		return status;
	}
	joined->handle = handle;
	status = ucma_respond(command, response, &joined->membership.number, sizeof(uint32_t));
	if (status)
		user_membership_destroy(joined);
	return status;
}

int ucma_join_ip_mcast(struct ucma_command *command)
{
	const struct rdma_ucm_join_ip_mcast *in = &command->in.join_ip_mcast;
	union cm_address group;

	return read_address(&in->addr, sizeof(in->addr), &group)
		       ? join(command, &group, false, in->uid, in->response)
		       : -EINVAL;
}

int ucma_join_mcast(struct ucma_command *command)
{
	const struct rdma_ucm_join_mcast *in = &command->in.join_mcast;
	union cm_address group;

	if (in->join_flags >= RDMA_MC_JOIN_FLAG_RESERVED ||
	    !read_sized_address(&in->addr, in->addr_size, &group))
		return -EINVAL;
	return join(command, &group, in->join_flags == RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER,
		    in->uid, in->response);
}

int ucma_leave_mcast(struct ucma_command *command)
{
	const struct rdma_ucm_destroy_id *in = &command->in.destroy_id;
	struct cm_membership *found =
		pool_find(&command->channel->file.node->fabric->cma->memberships, in->id);

	if (!found)
		return -ENOENT;
	if (container_of(found->id, struct user_id, id)->channel != command->channel)
		return -EINVAL;

	struct user_membership *joined = container_of(found, struct user_membership, membership);
	const struct rdma_ucm_destroy_id_resp response = { joined->events_reported };

	user_membership_destroy(joined);
	return ucma_respond(command, in->response, &response, sizeof(response));
}
