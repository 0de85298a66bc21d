/* hca/view.h: what one process, a program or the service, needs to work on shared contexts. */
#pragma once

#include "base/message.h"
#include "hca/lease.h"
#include "hca/root.h"

struct path;
struct queue_format;
struct view;

/* Names a queue pair, SRQ or CQ that needs the service. */
struct notice {
	uint16_t device;
	uint16_t kind; /* enum resource_kind */
	uint32_t number;
};

struct view_ops {
	/* Gets the descriptors of an export. Returns 0 or -errno. */
	int (*fetch)(struct view *view, uint32_t id, struct message_fds *fds);
	void (*close)(int fd);
	/* Has the service attend to something soon. Never waits. */
	void (*notify)(struct view *view, const struct notice *notice);
	/* Brings a path's route up to date. NULL in a program, which leaves that to the service. */
	void (*resolve)(struct view *view, struct hca *from, struct path *path);
};

struct view {
	struct arena arena;
	struct root *root;
	uint32_t self; /* this process's export id */
	bool is_service;
	const struct view_ops *ops;
	const struct queue_format *const *formats; /* by enum adapter_kind */
	struct leases leases;
};

/* Bits 0 to 30 are asynchronous events that wait to be reported, by enum ibv_event_type. */
#define ATTENTION_NOTIFIED (UINT32_C(1) << 31)

/* Anyone sets bits; the service clears them all when it attends. */
struct attention {
	_Atomic uint32_t bits;
	struct notice notice;
};

/* Maps the fabric's memory. The caller then sets `self`. Returns 0 or -errno. */
int view_open(struct view *view, int memory_fd, const struct view_ops *ops,
	      const struct queue_format *const *formats);
void view_close(struct view *view);

RARE void attention_request(struct view *view, struct attention *attention);
RARE void attention_raise_event(struct view *view, struct attention *attention,
				enum ibv_event_type event);

static inline struct hca *view_hca(struct view *view, uint16_t index)
{
	return arena_at(&view->arena,
			atomic_load_explicit(&view->root->devices[index], memory_order_acquire));
}
