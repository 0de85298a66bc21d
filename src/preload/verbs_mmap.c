#include "preload/verbs/verbs.h"

#include "preload/attachment.h"
#include "proto/service/uverbs_abi.h"
#include "providers/usnic/usnic.h"

static void *refuse(void)
{
	errno = EINVAL;
	return MAP_FAILED;
}

static void *map_arena(const struct map_request *map, uint64_t offset)
{
	return arena_map(&attachment.view.arena, map->address, map->length, map->protection,
			 map->flags, offset);
}

static struct queue *find_queue(const struct file *file, uint64_t name)
{
	struct view *view = &attachment.view;
	struct hca *hca = view_hca(view, file->device);
	const uint32_t handle = (uint32_t)(name >> RING_HANDLE_SHIFT);

	if (name == ring_name(RING_CQ, handle)) {
		struct cq *cq = cq_find(view, hca, handle);

		return cq ? &cq->guarded.queue : NULL;
	}
	if (name == ring_name(RING_SRQ, handle)) {
		struct srq *srq = table_find(&view->arena, &hca->srqs, handle);

		return srq ? &srq->guarded.queue : NULL;
	}

	struct qp *qp = verbs_own_qp(file, handle);

	if (qp && name == ring_name(RING_SEND, handle))
		return &qp->sender.queue;
	return qp && name == ring_name(RING_RECV, handle) ? &qp->own_queue.guarded.queue : NULL;
}

/* Each ring can be mapped once, from its start. */
static void *map_rxe_ring(const struct file *file, const struct map_request *map)
{
	struct queue *queue = find_queue(file, map->offset);
	const uint64_t offset = queue ? queue->offset : 0;
	uint32_t id = file->id;

	if (!offset || !map->length || map->length > queue->bytes ||
	    !atomic_compare_exchange_strong(&queue->offered_to, &id, 0))
		return refuse();
	return map_arena(map, offset);
}

/* Nobody reads the doorbell page. */
static void *map_hns_doorbells(const struct map_request *map)
{
	if (map->offset || map->length > (size_t)getpagesize() || !(map->flags & MAP_SHARED))
		return refuse();
	return sys_mmap(map->address, map->length, map->protection, map->flags | MAP_ANONYMOUS, -1,
			0);
}

/* `part` is the number of the context's virtual function, once it has one. */
static void *map_usnic_registers(const struct file *file, const struct map_request *map)
{
	const uint64_t page = (uint64_t)getpagesize();

	if (!file->part || map->offset != file->part * page ||
	    align_up(map->length, page) != align_up(sizeof(struct usnic_bar), page))
		return refuse();
	return map_arena(map, map->offset);
}

void *verbs_mmap(struct file *file, const struct map_request *request)
{
	switch (view_hca(&attachment.view, file->device)->kind) {
	case ADAPTER_HNS:
		return map_hns_doorbells(request);
	case ADAPTER_USNIC:
		return map_usnic_registers(file, request);
	default:
		return map_rxe_ring(file, request);
	}
}
