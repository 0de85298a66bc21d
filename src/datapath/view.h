/* datapath/view.h: what one process, a program or the service, needs to work on shared contexts. */
#pragma once

#include "base/message.h"
#include "datapath/peer_cache.h"
#include "datapath/root.h"

struct path;
struct queue_format;
struct view;

/* The kind of a notice that says that a slot was left with its fence raised. */
#define REQUEST_OF_FENCE RESOURCE_KINDS

/* Names something that needs the service. */
struct service_request {
	uint16_t device;
	uint16_t kind; /* enum resource_kind */
	uint32_t number;
};

struct view_ops {
	/* Gets the descriptors of an export. Returns 0 or -errno. */
	int (*fetch)(struct view *view, uint32_t id, struct message_fds *fds);
	void (*close)(int fd);
	/* Has the service attend to something soon. Never waits. */
	void (*notify)(struct view *view, const struct service_request *service_request);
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
struct executor {
	struct view *view;
	struct journal *journal;
	struct fenced fenced;
	uint32_t token; /* for its locks */
	uint32_t key_count;
	struct peer_wish wish;
};

struct view {
	struct arena arena;
	struct root *root;
	uint32_t self; /* this process's export id */
	bool is_service;
	const struct view_ops *ops;
	const struct queue_format *const *formats; /* by enum adapter_kind */
	struct peer_cache peer_cache;
	struct executor executor; /* only the service has this one */
};

/* Bits 0 to 29 are asynchronous events that wait to be reported, by enum ibv_event_type. */
#define SERVICE_REQUESTED (UINT64_C(1) << 30)
#define SERVICE_NOTIFIED (UINT64_C(1) << 31)

/* Anyone sets the low 32 bits. The service clears them when it attends, and counts above them. */
struct service_flags {
	_Atomic uint64_t bits;
	struct service_request service_request;
};

/* Maps the fabric's memory. The caller then sets `self`. Returns 0 or -errno. */
int view_open(struct view *view, int memory_fd, const struct view_ops *ops,
	      const struct queue_format *const *formats);
void view_close(struct view *view);

RARE void service_request_post(struct view *view, struct service_flags *service_flags);
RARE void service_request_event(struct view *view, struct service_flags *service_flags,
				enum ibv_event_type event);

/* For the service. Returns the low bits as they were. */
uint32_t service_flags_take(struct service_flags *service_flags);

static inline bool service_is_requested(const struct service_flags *service_flags)
{
	return atomic_load(&service_flags->bits) & SERVICE_REQUESTED;
}

static inline uint32_t journal_slot(const struct view *view, const struct journal *journal)
{
	return (uint32_t)(journal - view->root->journals);
}

/* Never 0. */
static inline uint32_t journal_token(const struct view *view, const struct journal *journal)
{
	return (2 * atomic_load(&journal->epoch) + 1) * JOURNAL_SLOTS + journal_slot(view, journal);
}

/* Whether the one who had that token has been relieved since. */
static inline bool token_is_stale(const struct view *view, uint32_t token)
{
	return token != journal_token(view, &view->root->journals[token % JOURNAL_SLOTS]);
}

static inline struct hca *view_hca(struct view *view, uint16_t index)
{
	return arena_at(&view->arena,
			atomic_load_explicit(&view->root->devices[index], memory_order_acquire));
}
