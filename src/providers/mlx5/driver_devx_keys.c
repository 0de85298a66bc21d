/* DEVX's memory keys: a direct one is a region over a UMEM, and any other an indirect key. */
#include "providers/mlx5/driver_devx.h"

#include "core/region.h"
#include "core/ucontext.h"
#include "datapath/indirect_key.h"
#include "providers/mlx5/mkey.h"
#include "providers/mlx5/umr.h"

#define RIGHTS_SHIFT 2 /* of MKEY_RIGHTS in its byte */

static uint32_t access_of(struct bytes in)
{
	return mlx5_key_access((uint8_t)(field_get8(in, MKEY_RIGHTS) << RIGHTS_SHIFT)) |
	       (field_get(in, MKEY_RELAXED_WRITES) ? IBV_ACCESS_RELAXED_ORDERING : 0U);
}

static uint64_t length_of(struct bytes in)
{
	return field_get(in, MKEY_IS_BOUNDLESS) ? UINT64_MAX : field_get(in, MKEY_LENGTH);
}

/* A list could not open with the reserved key, so that one is passed over. */
static int register_as(struct resource *pd, const struct region_request *request, uint8_t tag,
		       struct key_record **key)
{
	int status = region_register(pd, request, key);

	if (status || ((*key)->resource.number << KEY_TAG_BITS | tag) != MLX5_REPEAT_BLOCK)
		return status;

	struct key_record *unfit = *key;

	status = region_register(pd, request, key);
	resource_destroy(&unfit->resource, &(struct events_read){ 0 });
	return status;
}

static int create_direct(struct devx_call *call, struct resource *pd, struct key_record **key)
{
	const struct bytes in = call->in;
	const bool has_umem = field_get(in, MKEY_HAS_UMEM) || !field_get(in, MKEY_ON_DEMAND);
	struct region_request request = {
		.address = field_get(in, MKEY_START),
		.length = length_of(in),
		.access = access_of(in) | (has_umem ? 0U : IBV_ACCESS_ON_DEMAND),
		.pinner = { call->udata->call->process, UINT64_MAX },
		.shared = &(struct shared_runs){ 0 },
	};

	if (field_get(in, MKEY_IS_FREE))
		return decline(call->device, EINVAL,
			       "a direct key cannot be free, since no program can give it pages "
			       "later; clear free, or make it a KLM");

	int status = has_umem ? devx_locate(call, "key's memory", field_get32(in, MKEY_UMEM),
					    field_get(in, MKEY_UMEM_OFFSET), request.length,
					    &request.address)
			      : 0;

	request.iova = request.address;
	status = status ?: register_as(pd, &request, field_get8(in, MKEY_TAG), key);
	if (status)
		return status;
	/* The UMEM's pages are counted already. */
	memlock_release(&(*key)->resource);
	region_rename(*key, field_get8(in, MKEY_TAG), field_get(in, MKEY_START));
	return 0;
}

static int create_indirect(struct devx_call *call, struct resource *pd, bool has_fixed_size,
			   struct key_record **key)
{
	const struct bytes in = call->in;
	const uint32_t count = field_get32(in, MKEY_PIECES);
	struct bytes list = bytes_after(in, MKEY_LAYOUT.size);
	const struct indirect_request request = {
		.iova = field_get(in, MKEY_START),
		.length = length_of(in),
		.access = access_of(in),
		.capacity = field_get32(in, MKEY_CAPACITY),
		.process = call->udata->call->process,
		.tag = field_get8(in, MKEY_TAG),
		.piece_order = has_fixed_size ? field_get8(in, MKEY_PIECE_ORDER) : 0,
		.flags = (field_get(in, MKEY_IS_FREE) ? INDIRECT_IS_FREE : 0) |
			 (field_get(in, MKEY_MAY_CHANGE) ? INDIRECT_MAY_CHANGE : 0) |
			 (field_get(in, MKEY_PEER_MAY_INVALIDATE) ? INDIRECT_PEER_MAY_INVALIDATE
								  : 0),
	};

	if (count > request.capacity || count > list.length / MLX5_SEGMENT_BYTES)
		return decline(
			call->device, EINVAL,
			"translations_octword_actual_size is %u, but the key has room for %u "
			"entries and the command holds %zu; make them agree",
			count, request.capacity, list.length / MLX5_SEGMENT_BYTES);
	if (has_fixed_size && !request.piece_order)
		return decline(call->device, EINVAL,
			       "log_entity_size is 0; give the size of a KSM's pieces");

	const int status = indirect_key_create(pd, &request, key);

	if (status)
		return status;
	list.length = (size_t)count * MLX5_SEGMENT_BYTES;
	mlx5_set_pieces(resource_view(pd), (*key)->entry, 0, list);
	indirect_publish(resource_view(pd), (*key)->entry);
	return 0;
}

static int create_key(struct devx_call *call)
{
	const uint64_t mode = mkey_mode(call->in);
	struct resource *pd = devx_find(call, RESOURCE_PD, field_get32(call->in, MKEY_PD));
	struct key_record *key = NULL;

	if (!pd)
		return -ENOENT;
	if (field_get(call->in, MKEY_HAS_SIGNATURE) || field_get(call->in, MKEY_CRYPTO))
		return decline(call->device, EINVAL,
			       "this adapter has neither signatures nor crypto; make a plain key");
	if (mode < MODE_DIRECT || mode > MODE_KSM)
		return decline(call->device, EINVAL,
			       "the access mode is %ju; use MTT over a UMEM, KLM or KSM",
			       (uintmax_t)mode);

	const int status = mode == MODE_DIRECT ? create_direct(call, pd, &key)
					       : create_indirect(call, pd, mode == MODE_KSM, &key);

	return status ?: devx_made(call, key ? &key->resource : NULL);
}

static int query_key(struct devx_call *call)
{
	const struct key_entry *entry = ((const struct key_record *)call->resource)->entry;
	const struct writable_bytes out = call->out;

	field_set(out, MKEY_MODE, MODE_DIRECT);
	field_set(out, MKEY_RIGHTS, mlx5_key_flags(entry->access) >> RIGHTS_SHIFT);
	field_set(out, MKEY_RELAXED_WRITES, (entry->access & IBV_ACCESS_RELAXED_ORDERING) != 0);
	field_set(out, MKEY_QPN, MLX5_NUMBER_MASK);
	field_set(out, MKEY_TAG, entry->key & KEY_TAG_MASK);
	field_set(out, MKEY_PD, entry->pd);
	field_set(out, MKEY_START, entry->range.iova);
	field_set(out, MKEY_IS_BOUNDLESS, entry->range.length == UINT64_MAX);
	field_set(out, MKEY_LENGTH, entry->range.length == UINT64_MAX ? 0 : entry->range.length);
	if (entry->kind != KEY_INDIRECT)
		return 0;
	field_set(out, MKEY_MODE, entry->piece_order ? MODE_KSM : MODE_KLM);
	field_set(out, MKEY_IS_FREE, (entry->indirect_flags & INDIRECT_IS_FREE) != 0);
	field_set(out, MKEY_MAY_CHANGE, (entry->indirect_flags & INDIRECT_MAY_CHANGE) != 0);
	field_set(out, MKEY_PEER_MAY_INVALIDATE,
		  (entry->indirect_flags & INDIRECT_PEER_MAY_INVALIDATE) != 0);
	field_set(out, MKEY_CAPACITY, entry->capacity);
	field_set(out, MKEY_PIECE_ORDER, entry->piece_order);
	return 0;
}

const struct devx_command devx_key_commands[] = {
	{ DEVX_COMMAND(CREATE_MKEY, CREATES, create_key), .in_bytes = DEVX_CONTEXT_BYTES },
	{ DEVX_COMMAND(QUERY_MKEY, QUERIES, query_key), .kind = RESOURCE_MR },
	{ 0 },
};
