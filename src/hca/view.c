#include "hca/view.h"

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

static void set_bits(struct view *view, struct attention *attention, uint32_t bits)
{
	if (!(atomic_fetch_or(&attention->bits, bits | ATTENTION_NOTIFIED) & ATTENTION_NOTIFIED))
		view->ops->notify(view, &attention->notice);
}

void attention_request(struct view *view, struct attention *attention)
{
	set_bits(view, attention, 0);
}

void attention_raise_event(struct view *view, struct attention *attention,
			   enum ibv_event_type event)
{
	set_bits(view, attention, UINT32_C(1) << event);
}
