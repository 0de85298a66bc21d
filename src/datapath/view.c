#include "datapath/view.h"

int view_open(struct view *view, int memory_fd, const struct view_ops *ops,
	      const struct adapter *const *adapters)
{
	int status = arena_open(&view->arena, memory_fd);

	if (status)
		return status;
	status = peer_cache_init(&view->peer_cache);
	if (status) {
		arena_close(&view->arena);
		return status;
	}
	view->root = arena_at(&view->arena, 0);
	view->ops = ops;
	view->adapters = adapters;
	return 0;
}

void view_close(struct view *view)
{
	peer_cache_destroy(view);
	arena_close(&view->arena);
}

/* The request leaves before it is marked, since a poster may be stopped in between. If the service
 * has attended by then, its count has changed and the mark is not set. */
static void set_bits(struct view *view, struct service_flags *service_flags, uint64_t bits)
{
	uint64_t word = atomic_fetch_or(&service_flags->bits, bits | SERVICE_REQUESTED);

	if (word & SERVICE_NOTIFIED)
		return;
	word |= bits | SERVICE_REQUESTED;
	view->ops->notify(view, &service_flags->service_request);
	atomic_compare_exchange_strong(&service_flags->bits, &word, word | SERVICE_NOTIFIED);
}

uint32_t service_flags_take(struct service_flags *service_flags)
{
	const uint64_t next = (atomic_load(&service_flags->bits) | UINT32_MAX) + 1;

	return (uint32_t)atomic_exchange(&service_flags->bits, next);
}

void service_request_post(struct view *view, struct service_flags *service_flags)
{
	set_bits(view, service_flags, 0);
}

void service_request_event(struct view *view, struct service_flags *service_flags,
			   enum ibv_event_type event)
{
	set_bits(view, service_flags, UINT64_C(1) << event);
}
