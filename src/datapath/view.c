#include "datapath/view.h"

int view_open(struct view *view, int memory_fd, const struct view_ops *ops,
	      const struct queue_format *const *formats)
{
	int status = arena_open(&view->arena, memory_fd);

	if (status)
		return status;
	status = leases_init(&view->leases);
	if (status) {
		arena_close(&view->arena);
		return status;
	}
	view->root = arena_at(&view->arena, 0);
	view->ops = ops;
	view->formats = formats;
	return 0;
}

void view_close(struct view *view)
{
	leases_destroy(view);
	arena_close(&view->arena);
}

/* The notice leaves before it is marked, since a poster may be stopped in between. If the service
 * has attended by then, its count has changed and the mark is not set. */
static void set_bits(struct view *view, struct attention *attention, uint64_t bits)
{
	uint64_t word = atomic_fetch_or(&attention->bits, bits | ATTENTION_WANTED);

	if (word & ATTENTION_NOTIFIED)
		return;
	word |= bits | ATTENTION_WANTED;
	view->ops->notify(view, &attention->notice);
	atomic_compare_exchange_strong(&attention->bits, &word, word | ATTENTION_NOTIFIED);
}

uint32_t attention_take(struct attention *attention)
{
	const uint64_t next = (atomic_load(&attention->bits) | UINT32_MAX) + 1;

	return (uint32_t)atomic_exchange(&attention->bits, next);
}

void attention_request(struct view *view, struct attention *attention)
{
	set_bits(view, attention, 0);
}

void attention_raise_event(struct view *view, struct attention *attention,
			   enum ibv_event_type event)
{
	set_bits(view, attention, UINT64_C(1) << event);
}
