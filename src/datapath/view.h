/* datapath/view.h: what one process, a program or the service, needs to work on shared contexts. */
#pragma once

#include "base/message.h"
#include "datapath/peer_cache.h"
#include "datapath/root.h"

struct path;
struct queue_format;
struct view;

/* The kind of a notice that says that a slot was left with its fence raised. */
#define NOTICE_OF_FENCE RESOURCE_KINDS

/* Names something that needs the service. */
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
	/* The poster in that slot has kept the service waiting. NULL in a program. */
	void (*suspect)(struct view *view, uint32_t slot);
	/* False once a raw call has closed a fetched descriptor, and it may name another file. NULL
	 * in the service.
	 */
	bool (*is_intact)(int fd);
};

/* See datapath/executor.h. */
struct worker {
	struct view *view;
	struct actor *actor;
	struct fenced fenced;
	uint32_t token; /* for its locks */
	uint32_t key_count;
	struct lease_wish wish;
};

struct view {
	struct arena arena;
	struct root *root;
	uint32_t self; /* this process's export id */
	bool is_service;
	const struct view_ops *ops;
	const struct queue_format *const *formats; /* by enum adapter_kind */
	struct leases leases;
	struct worker worker; /* only the service has this one */
};

/* Bits 0 to 29 are asynchronous events that wait to be reported, by enum ibv_event_type. */
#define ATTENTION_WANTED (UINT64_C(1) << 30)
#define ATTENTION_NOTIFIED (UINT64_C(1) << 31)

/* Anyone sets the low 32 bits. The service clears them when it attends, and counts above them. */
struct attention {
	_Atomic uint64_t bits;
	struct notice notice;
};

/* Maps the fabric's memory. The caller then sets `self`. Returns 0 or -errno. */
int view_open(struct view *view, int memory_fd, const struct view_ops *ops,
	      const struct queue_format *const *formats);
void view_close(struct view *view);

RARE void attention_request(struct view *view, struct attention *attention);
RARE void attention_raise_event(struct view *view, struct attention *attention,
				enum ibv_event_type event);

/* For the service. Returns the low bits as they were. */
uint32_t attention_take(struct attention *attention);

static inline bool attention_is_wanted(const struct attention *attention)
{
	return atomic_load(&attention->bits) & ATTENTION_WANTED;
}

static inline uint32_t actor_slot(const struct view *view, const struct actor *actor)
{
	return (uint32_t)(actor - view->root->actors);
}

/* Never 0. */
static inline uint32_t actor_token(const struct view *view, const struct actor *actor)
{
	return (2 * atomic_load(&actor->epoch) + 1) * ACTOR_SLOTS + actor_slot(view, actor);
}

/* Whether the one who had that token has been relieved since. */
static inline bool token_is_stale(const struct view *view, uint32_t token)
{
	return token != actor_token(view, &view->root->actors[token % ACTOR_SLOTS]);
}

static inline struct hca *view_hca(struct view *view, uint16_t index)
{
	return arena_at(&view->arena,
			atomic_load_explicit(&view->root->devices[index], memory_order_acquire));
}
