/* The ioctls of DEVX: they check a command, run its row, and report as the firmware does. */
#include "providers/mlx5/driver_devx.h"

#include "core/qpn_block.h"
#include "core/ucontext.h"
#include "core/xrc.h"

#include <stdlib.h>
#include <unistd.h>

#define MAX_UMEMS (UINT32_C(1) << 20)
#define MAX_OUTPUT_BYTES (CALL_MAX_BYTES - 256U) /* what fits a reply beside the other patches */

static const struct devx_command *const tables[] = {
	devx_device_commands,
	devx_queue_commands,
	devx_qp_commands,
	devx_key_commands,
};

void devx_start(struct devx *devx, struct ucontext *context, bool is_enabled)
{
	*devx = (struct devx){ context, is_enabled, .watcher.notice = devx_notice_device };
	pool_init(&devx->umems, 1, MAX_UMEMS);
	list_init(&devx->channels);
	list_init(&devx->subscriptions);
	list_append(&context->device->watchers, &devx->watcher.link);
}

static void free_umem(struct devx *devx, struct devx_umem *umem)
{
	memlock_release(&umem->pinned);
	pool_remove(&devx->umems, umem->id);
	free(umem);
}

void devx_end(struct devx *devx)
{
	list_remove(&devx->watcher.link);
	devx_close_channels(devx);
	for (uint32_t id = 1; devx->umems.numbers.used; id++)
		if (pool_find(&devx->umems, id))
			free_umem(devx, pool_find(&devx->umems, id));
	pool_destroy(&devx->umems);
}

static bool has_dmabuf(const struct method_call *method)
{
	return attribute_find(method->header, MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD)->attr_id;
}

static int check_umem(const struct method_call *method, uint64_t address, uint64_t length)
{
	const struct device *device = method->udata->context->device;
	const uint64_t access = attribute_number(method->header, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS);
	const struct ib_uverbs_attr *sizes =
		attribute_find(method->header, MLX5_IB_ATTR_DEVX_UMEM_REG_PGSZ_BITMAP);

	if (has_dmabuf(method) && !address)
		return decline(
			device, EINVAL,
			"the range does not lie in a memfd that can be written, which stands for a "
			"dma-buf here; check dmabuf_fd, the offset and the size");
	if (!length || length > HCA_MAX_REGION || address + length < address)
		return decline(device, EINVAL, "the size is %ju bytes; give that of the buffer",
			       (uintmax_t)length);
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return decline(device, EINVAL, "remote writes need IBV_ACCESS_LOCAL_WRITE; add it");
	if (sizes->len && !(sizes->data & (2 * (uint64_t)getpagesize() - 1) & ~UINT64_C(0xfff)))
		return decline(
			device, EINVAL,
			"pgsz_bitmap allows no size that ordinary pages have; add the page size");
	if (!address)
		return decline(device, EFAULT,
			       "the %ju bytes are not all mapped, or lack the access that is asked "
			       "for; check the address, the size and the pages' protection",
			       (uintmax_t)length);
	return 0;
}

static int register_umem(struct method_call *method)
{
	struct devx *devx = devx_of(method->udata->context);
	const uint64_t address = attribute_number(method->header, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
	const uint64_t length = attribute_number(method->header, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN);
	const bool is_dmabuf = has_dmabuf(method);
	const uint64_t pages = is_dmabuf ? 0 : memlock_pages(address, length);
	const int status = check_umem(method, address, length)
				   ?: memlock_check(devx->context, call_pinner(method->udata->call),
						    pages, NULL);
	struct devx_umem *umem = status ? NULL : malloc(sizeof(*umem));

	if (!umem)
		return status ?: -ENOMEM;
	*umem = (struct devx_umem){ .pinned.context = devx->context,
				    .address = address,
				    .length = length,
				    .is_dmabuf = is_dmabuf };
	if (!pool_add(&devx->umems, umem, &umem->id)) {
		free(umem);
		return -ENOMEM;
	}
	memlock_charge(&umem->pinned, method->udata->call->process, pages);
	return method_put(method, MLX5_IB_ATTR_DEVX_UMEM_REG_OUT_ID, &umem->id, sizeof(umem->id))
		       ?: method_put_handle(method, DEVX_HANDLE_ATTRIBUTE,
					    devx_handle(DEVX_KIND_UMEM, umem->id));
}

static int deregister_umem(struct method_call *method)
{
	struct devx *devx = devx_of(method->udata->context);
	const uint64_t handle = attribute_number(method->header, DEVX_HANDLE_ATTRIBUTE);
	struct devx_umem *umem = pool_find(&devx->umems, devx_handle_number(handle));

	if (!umem || !devx_handle_is(handle, DEVX_KIND_UMEM))
		return -ENOENT;
	if (umem->users)
		return decline(
			devx->context->device, EBUSY,
			"UMEM %u still holds %u ring(s) or record(s); destroy their objects first",
			umem->id, umem->users);

	const struct devx_mapping mapping = { umem->is_dmabuf ? umem->address : 0, umem->length };

	free_umem(devx, umem);
	return method_put(method, DEVX_MAPPING_ATTRIBUTE, &mapping, sizeof(mapping));
}

int devx_locate(struct devx_call *call, const char *what, uint32_t id, uint64_t offset,
		uint64_t bytes, uint64_t *address)
{
	struct devx_umem *umem = pool_find(&devx_of(call->context)->umems, id);

	if (!umem)
		return decline(call->device, ENOENT,
			       "the %s is in UMEM %u, which this context does not have; give the "
			       "umem_id from mlx5dv_devx_umem_reg",
			       what, id);
	if (offset > umem->length || bytes > umem->length - offset)
		return decline(
			call->device, EINVAL,
			"the %s takes %ju bytes at offset %ju, but UMEM %u has %ju; register more",
			what, (uintmax_t)bytes, (uintmax_t)offset, id, (uintmax_t)umem->length);
	call->umems[call->umems[0] != NULL] = umem;
	*address = umem->address + offset;
	return 0;
}

int devx_locate_record(struct devx_call *call, struct field umem, struct field offset,
		       uint64_t *address)
{
	return devx_locate(call, "doorbell record", field_get32(call->in, umem),
			   field_get(call->in, offset), 2 * sizeof(uint32_t), address);
}

int devx_check_unset(const struct devx_call *call, const char *name, struct field field)
{
	return check_range(call->device, name, field_get(call->in, field), 0, 0);
}

int devx_made(struct devx_call *call, struct resource *resource)
{
	if (!resource)
		return -ENOMEM;
	call->resource = resource;
	field_set(call->out, COMMAND_NUMBER, devx_number_of(resource));
	return 0;
}

void *devx_find(const struct devx_call *call, enum resource_kind kind, uint32_t number)
{
	void *resource = resource_find(call->context, kind, number);

	if (!resource)
		decline(call->device, ENOENT,
			"this context has no %s with the number %#x; give the one from its "
			"creation, or from mlx5dv_init_obj",
			resource_kind_name(kind), number);
	return resource;
}

uint32_t devx_number_of(const struct resource *resource)
{
	return resource->kind == RESOURCE_QP ? ((const struct qp_record *)resource)->qp->number
					     : resource->number;
}

static struct resource *resource_of_handle(const struct ucontext *context, uint64_t handle)
{
	const uint32_t number = devx_handle_number(handle);
	const struct xrc_handle *shared = xrc_find_target(context, number);

	if (devx_handle_kind(handle) < RESOURCE_KINDS)
		return resource_find(context, devx_handle_kind(handle), number);
	return shared ? &shared->target->resource : NULL;
}

struct devx_object *devx_object_find(const struct ucontext *context, uint64_t handle)
{
	const struct resource *resource = resource_of_handle(context, handle);

	return resource && resource->owner
		       ? container_of(resource->owner, struct devx_object, owner)
		       : NULL;
}

static void end_object(struct resource_owner *owner)
{
	struct devx_object *object = container_of(owner, struct devx_object, owner);

	devx_unsubscribe_all(&object->subscriptions);
	for (size_t i = 0; i < DEVX_OBJECT_UMEMS; i++)
		if (object->umems[i])
			object->umems[i]->users--;
	free(object);
}

static void hold_umems(struct devx_object *object, const struct devx_call *call)
{
	for (size_t i = 0; i < DEVX_OBJECT_UMEMS && call->umems[i]; i++) {
		if (object->umems[i])
			object->umems[i]->users--;
		object->umems[i] = call->umems[i];
		object->umems[i]->users++;
	}
}

static int create_object(struct method_call *method, const struct devx_command *command,
			 struct devx_call *call)
{
	struct devx_object *object = malloc(sizeof(*object));
	const int status = object ? command->run(call) : -ENOMEM;

	if (status || !call->resource) {
		free(object);
		return status ?: method_put_handle(method, DEVX_HANDLE_ATTRIBUTE, call->handle);
	}
	*object = (struct devx_object){ .owner = { devx_notice, devx_notice_completion,
						   devx_notice_wrong_key, end_object },
					.resource = call->resource };
	list_init(&object->subscriptions);
	hold_umems(object, call);
	call->resource->owner = &object->owner;
	return method_put_handle(
		method, DEVX_HANDLE_ATTRIBUTE,
		call->handle ?: devx_handle(call->resource->kind, call->resource->number));
}

static int destroy_object(struct method_call *method)
{
	const struct ucontext *context = method->udata->context;
	const uint64_t handle = attribute_number(method->header, DEVX_HANDLE_ATTRIBUTE);
	const struct devx_object *object = devx_object_find(context, handle);
	struct events_read events = { 0 };

	if (devx_handle_is(handle, DEVX_KIND_QPN_BLOCK))
		return qpn_block_release(context, devx_handle_number(handle));
	if (devx_handle_is(handle, DEVX_KIND_XRC)) {
		struct xrc_handle *shared =
			xrc_find_target(context, devx_handle_number(handle))
				?: xrc_find_domain(context, devx_handle_number(handle));

		return shared ? xrc_close(shared, &events) : -ENOENT;
	}
	return object ? resource_destroy(object->resource, &events) : -ENOENT;
}

/* As in Linux, the handle and the command must name the same object, of DEVX or of verbs. */
static int find_subject(struct method_call *method, const struct devx_command *command,
			struct devx_call *call)
{
	const uint64_t handle = attribute_number(method->header, DEVX_HANDLE_ATTRIBUTE);
	const uint32_t number = field_get32(call->in, COMMAND_NUMBER);

	call->resource = handle == devx_handle_number(handle) &&
					 !xrc_find_target(call->context, (uint32_t)handle)
				 ? resource_find(call->context, command->kind, (uint32_t)handle)
				 : resource_of_handle(call->context, handle);
	/* To the firmware, regions and indirect keys are of one kind. */
	if (!call->resource ||
	    (call->resource->kind == RESOURCE_MW ? RESOURCE_MR : call->resource->kind) !=
		    command->kind ||
	    devx_number_of(call->resource) != number)
		return decline(call->device, EINVAL,
			       "the command names the %s %#x, which is not the object of the call; "
			       "make them agree",
			       resource_kind_name(command->kind), number);
	method->qpn = command->kind == RESOURCE_QP ? number : 0;
	return 0;
}

static const struct devx_command *find_command(struct bytes in)
{
	for (size_t i = 0; i < ARRAY_SIZE(tables); i++)
		for (const struct devx_command *row = tables[i]; row->run; row++)
			if (row->opcode == field_get16(in, COMMAND_OPCODE))
				return row;
	return NULL;
}

static enum firmware_status status_of(int code)
{
	switch (code) {
	case ENOENT:
		return FIRMWARE_BAD_RESOURCE;
	case EBUSY:
		return FIRMWARE_RESOURCE_BUSY;
	case ENOMEM:
		return FIRMWARE_LIMIT_EXCEEDED;
	default:
		return FIRMWARE_BAD_PARAMETER;
	}
}

/* Linux says only that the firmware has refused, and the output says how. A limit that the user
 * has set keeps its errno, since the reply then carries a warning in place of any output. */
static int refuse(struct devx_call *call, int status)
{
	struct registry *registry = call->device->registry;
	const struct error reason = registry->refusal;
	const enum firmware_status firmware = call->status ?: status_of(-status);
	const uint32_t syndrome = (uint32_t)field_get16(call->in, COMMAND_OPCODE) << 8 | firmware;

	if (status == -EINPROGRESS || registry->refusing_limit)
		return status;
	memset(call->out.data, 0, call->out.length);
	field_set(call->out, OUTCOME_STATUS, firmware);
	field_set(call->out, OUTCOME_SYNDROME, syndrome);
	if (status == -EOPNOTSUPP && reason.code != EOPNOTSUPP)
		return decline_probe(call->device, EREMOTEIO);
	return decline(
		call->device, EREMOTEIO, "status %#x, syndrome %#x: %s", firmware, syndrome,
		reason.code == -status
			? reason.text
			: "the adapter has no room for it, or a field is not valid; check each");
}

static int check_lengths(const struct devx_command *command, struct devx_call *call)
{
	const size_t least = MAX(command->in_bytes, COMMAND_LAYOUT.size);

	if (call->in.length >= least && call->out.length >= OUTCOME_LAYOUT.size)
		return 0;
	call->status =
		call->in.length < least ? FIRMWARE_BAD_INPUT_LENGTH : FIRMWARE_BAD_OUTPUT_LENGTH;
	return decline(call->device, EINVAL,
		       "inlen is %zu and outlen %zu, but it takes at least %zu and %zu; give the "
		       "whole structures",
		       call->in.length, call->out.length, least, OUTCOME_LAYOUT.size);
}

static int run_command(struct method_call *method, enum devx_role role, struct devx_call *call)
{
	const struct devx_command *command = find_command(call->in);

	if (!command) {
		call->status = FIRMWARE_BAD_OPERATION;
		return refuse(call, decline(call->device, EINVAL,
					    "this adapter has no command with the opcode %#x; use "
					    "only what QUERY_HCA_CAP advertises",
					    field_get16(call->in, COMMAND_OPCODE)));
	}
	if (command->role != role)
		return decline(call->device, EINVAL,
			       "%s is not for this call; use the one that creates, modifies or "
			       "queries an object, or that for general commands, as it does",
			       command->name);
	method->name = command->name;
	if (check_lengths(command, call))
		return refuse(call, -EINVAL);
	if ((role == DEVX_MODIFIES || role == DEVX_QUERIES) && find_subject(method, command, call))
		return -EINVAL;

	const int status =
		role == DEVX_CREATES ? create_object(method, command, call) : command->run(call);

	if (!status && role == DEVX_MODIFIES && call->resource->owner)
		hold_umems(container_of(call->resource->owner, struct devx_object, owner), call);
	return status ? refuse(call, status) : 0;
}

static bool is_asynchronous(const struct ib_uverbs_ioctl_hdr *header)
{
	return header->method_id == MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY;
}

/* Gives the program a command's output. An asynchronous query shows its failure only there. */
static int report(struct method_call *method, struct bytes output, int status)
{
	const struct ib_uverbs_ioctl_hdr *header = method->header;

	if (is_asynchronous(header))
		return devx_send_result(
			method, attribute_number(header, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_WR_ID),
			output);
	return method_put(method, devx_command_attribute(header) + 1, output.data, output.length)
		       ?: status;
}

static int execute_command(struct method_call *method, enum devx_role role)
{
	const struct ib_uverbs_ioctl_hdr *header = method->header;
	const uint16_t input = devx_command_attribute(header);
	const uint64_t room =
		is_asynchronous(header)
			? attribute_number(header, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_OUT_LEN)
			: attribute_find(header, input + 1)->len;
	struct devx_call call = { method->udata, method->udata->context,
				  method->udata->context->device,
				  .in = method_input(method->udata->call, input),
				  .out.length = room };

	if (!call.in.length || !room || room > MAX_OUTPUT_BYTES)
		return -EINVAL;
	call.out.data = calloc(1, room);
	if (!call.out.data)
		return -ENOMEM;

	int status = run_command(method, role, &call);

	if (!status || status == -EREMOTEIO)
		status = report(method, (struct bytes){ call.out.data, room }, status);
	free(call.out.data);
	return status;
}

static int query_event_queue(struct method_call *method)
{
	const struct device *device = method->udata->context->device;
	const uint32_t vector =
		(uint32_t)attribute_number(method->header, MLX5_IB_ATTR_DEVX_QUERY_EQN_USER_VEC);
	const uint32_t number = DEVX_FIRST_EVENT_QUEUE + vector;

	return check_range(device, "the vector", vector, 0, device_comp_vectors(device) - 1)
		       ?: method_put(method, MLX5_IB_ATTR_DEVX_QUERY_EQN_DEV_EQN, &number,
				     sizeof(number));
}

#define METHOD(object, id, name)                                                                   \
	MLX5_IB_OBJECT_##object, MLX5_IB_METHOD_DEVX_##id, "mlx5dv_devx_" #name

static const struct method {
	uint16_t object, id;
	const char *name;
	int (*run)(struct method_call *method); /* NULL if it takes a command */
	enum devx_role role;
	bool cleans_up;
} methods[] = {
	{ METHOD(DEVX, OTHER, general_cmd), .role = DEVX_GENERAL },
	{ METHOD(DEVX, QUERY_EQN, query_eqn), .run = query_event_queue },
	{ METHOD(DEVX, SUBSCRIBE_EVENT, subscribe_devx_event), .run = devx_subscribe },
	{ METHOD(DEVX_OBJ, OBJ_CREATE, obj_create), .role = DEVX_CREATES },
	{ METHOD(DEVX_OBJ, OBJ_DESTROY, obj_destroy), .run = destroy_object, .cleans_up = true },
	{ METHOD(DEVX_OBJ, OBJ_MODIFY, obj_modify), .role = DEVX_MODIFIES },
	{ METHOD(DEVX_OBJ, OBJ_QUERY, obj_query), .role = DEVX_QUERIES },
	{ METHOD(DEVX_OBJ, OBJ_ASYNC_QUERY, obj_query_async), .role = DEVX_QUERIES },
	{ METHOD(DEVX_UMEM, UMEM_REG, umem_reg), .run = register_umem },
	{ METHOD(DEVX_UMEM, UMEM_DEREG, umem_dereg), .run = deregister_umem, .cleans_up = true },
	{ METHOD(DEVX_ASYNC_CMD_FD, ASYNC_CMD_FD_ALLOC, create_cmd_comp),
	  .run = devx_open_result_channel },
	{ METHOD(DEVX_ASYNC_EVENT_FD, ASYNC_EVENT_FD_ALLOC, create_event_channel),
	  .run = devx_open_event_channel },
};

int devx_execute_method(struct method_call *method)
{
	const struct ucontext *context = method->udata->context;

	for (const struct method *row = methods; row < methods + ARRAY_SIZE(methods); row++) {
		if (row->object != method->header->object_id ||
		    row->id != method->header->method_id)
			continue;
		method->name = row->name;
		if (!devx_of(context)->is_enabled)
			return -EOPNOTSUPP;
		if (!row->cleans_up && ucontext_check_alive(context))
			return -EIO;
		return row->run ? row->run(method) : execute_command(method, row->role);
	}
	return -EPROTONOSUPPORT;
}

enum verb devx_name_method(const struct call *call, uint32_t *qpn)
{
	const struct ib_uverbs_ioctl_hdr *header = method_header(call);
	const uint16_t input = devx_command_attribute(header);
	const struct bytes in = input ? method_input(call, input) : (struct bytes){ 0 };
	const struct devx_command *command = find_command(in);

	if (command && command->kind == RESOURCE_QP)
		*qpn = field_get32(in, COMMAND_NUMBER);
	return devx_verb_of(header, in);
}
