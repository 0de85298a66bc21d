/* datapath/view.h: what one process, a program or the service, needs to work on shared contexts. */
#pragma once

#include "base/clock.h"
#include "base/message.h"
#include "datapath/peer_cache.h"
#include "datapath/root.h"

struct clearance;
struct courier;
struct cq;
struct address_vector;
struct datagram;
struct executor;
struct key_entry;
struct key_user;
struct overwrite;
struct passage;
struct path;
struct pending_completion;
struct qp;
struct route_report;
struct send_request;
struct srq;
struct stale_use;
struct adapter;
struct view;

#define BOUNCE_BYTES (256U * 1024)
/* A service request of this kind says that a poster has left its slot with the fence raised. */
#define REQUEST_OF_FENCE RESOURCE_KINDS
/* One of this kind says that an executor has begun to use its tap. */
#define REQUEST_OF_TAPS (RESOURCE_KINDS + 1)
/* One of this kind gives back the socket of the rail that it names. */
#define REQUEST_OF_WIRE (RESOURCE_KINDS + 2)

/* How a process reaches the service, or the service itself. */
struct view_ops {
	/* Gets the descriptors of an export. Returns 0 or -errno. */
	int (*fetch)(struct view *view, uint32_t id, struct message_fds *fds);
	void (*close)(int fd);
	/* Has the service attend to a resource soon. Never waits. */
	void (*notify)(struct view *view, const struct service_request *service_request);
	/* Brings a path's route up to date. A program has none, and leaves that to the service. */
	void (*resolve)(struct view *view, struct hca *from, struct path *path);
	/* Says in a zeroed report where a queue pair's packets end. A program has none. */
	void (*report_route)(struct view *view, struct qp *qp, struct route_report *report);
	/* The poster in that slot has kept the service waiting. A program has none. */
	void (*suspect)(struct view *view, uint32_t slot);
	/* False once a raw call has closed a fetched descriptor. The service has none. */
	bool (*is_intact)(int fd);
	/* Does work that needs more stack than a post has. The service has none. */
	void (*call_deeply)(void (*work)(void *argument), void *argument);
	/* The service has none. */
	stack_id (*capture_stack)(void);
	/* The fabric's clock, as the calling thread sees it. Without it, that is the host's. */
	uint64_t (*now_ns)(const struct view *view);
	bool owns_descriptors;	     /* so a fetch costs nothing */
	uint16_t stderr_patience_ms; /* how long an explanation waits for a full pipe */
};

/* The rare steps of a request that no fence can cover, or that need the service's own state.
 * A poster has none of them: where it meets one, it leaves the request to the service. */
struct service_steps {
	bool (*take_lock)(struct executor *executor, struct lock *lock, bool fairly);
	/* Lets atomics reach that address of a process. False while a write may have missed it. */
	bool (*admit_atomics)(struct view *view, struct export_entry *process, uint64_t address);
	bool (*page_forbids)(int32_t pid, uint64_t address, uint64_t length, bool writing);
	bool (*report_overrun)(struct view *view, struct cq *cq, uint32_t qpn);
	bool (*report_limit)(struct view *view, struct srq *srq);
	bool (*establish)(struct view *view, struct qp *qp);
	/* An unreliable message found no receive. `datagram` is NULL on a connection. */
	bool (*report_drop)(struct view *view, struct qp *qp, const struct datagram *datagram);
	bool (*report_stale_key)(struct view *view, const struct stale_use *use);
	bool (*report_overwrite)(struct view *view, struct qp *qp,
				 const struct overwrite *overwrite);
	/* Under --chaos. False if the completion is to be added at once. */
	bool (*defer_completion)(struct view *view, struct qp *qp, struct cq *cq,
				 struct pending_completion *pending);
	/* Makes the adapter's own handle for a vector; see datapath/path.h. */
	struct ah *(*learn_vector)(struct view *view, struct hca *hca, uint8_t port,
				   const struct address_vector *vector);
	/* Precedes each completion of a timed fabric, and returns its time. */
	uint64_t (*note_completion)(struct view *view, struct cq *cq);
	/* The region that key_reach_by_page finds that address in, or NULL. */
	const struct key_entry *(*find_region)(struct view *view, const struct qp *qp,
					       const struct key_user *user, uint64_t address);
	/* These two are for a message that the service carries as a poster would. */
	bool (*drain_taps)(struct view *view);
	struct clearance *(*renew_clearance)(struct view *view, const struct passage *passage,
					     uint32_t slack);
	uint8_t *bounce_buffer; /* of BOUNCE_BYTES */
};

/* Takes one of those steps. False in a poster. */
#define SERVICE_STEP(view, step, ...) ((view)->steps && (view)->steps->step(__VA_ARGS__))

/* An executor is a thread while it executes work requests; see datapath/executor.h. */
struct executor {
	struct view *view;
	struct journal *journal;
	struct fenced fenced;
	uint32_t token; /* for its locks */
	uint32_t key_count;
	uint64_t bias; /* of the locks that it holds without their words; or 0 */
	struct peer_wish wish;
	bool makes_no_lists; /* see datapath/write_list.h */
};

struct view {
	struct arena arena;
	struct root *root;
	uint32_t self; /* this process's export id */
	const struct view_ops *ops;
	const struct service_steps *steps; /* NULL in a program */
	const struct adapter *const *adapters;
	struct peer_cache peer_cache;
	struct courier *_Atomic couriers; /* of a program that can work on the wire; or NULL */
	/* Only the service has these. */
	struct executor executor;
	stack_id calling; /* of the command in hand */
	int32_t calling_pid;
};

/* Maps the fabric's memory. The caller then sets `self`. Returns 0 or -errno. */
int view_open(struct view *view, int memory_fd, const struct view_ops *ops,
	      const struct adapter *const *adapters);
void view_close(struct view *view);

static inline uint64_t view_now_ns(const struct view *view)
{
	return view->ops->now_ns ? view->ops->now_ns(view) : clock_now_ns();
}

RARE void service_request_post(struct view *view, struct service_flags *service_flags);
RARE void service_request_event(struct view *view, struct service_flags *service_flags,
				enum ibv_event_type event);

/* The service clears the flags, and gets the low bits as they were. */
uint32_t service_flags_take(struct service_flags *service_flags);

static inline bool service_is_requested(const struct service_flags *service_flags)
{
	return atomic_load(&service_flags->bits) & SERVICE_REQUESTED;
}

static inline uint32_t journal_slot(const struct view *view, const struct journal *journal)
{
	return (uint32_t)(journal - view->root->journals);
}

/* A lock's word holds the token of its holder, which is never 0. */
static inline uint32_t journal_token(const struct journal *journal, uint32_t slot)
{
	return (2 * atomic_load(&journal->epoch) + 1) * JOURNAL_SLOTS + slot;
}

/* Whether the one who had that token has been relieved since. */
static inline bool token_is_stale(const struct view *view, uint32_t token)
{
	const uint32_t slot = token % JOURNAL_SLOTS;

	return token != journal_token(&view->root->journals[slot], slot);
}

static inline struct hca *view_hca(struct view *view, uint16_t index)
{
	return arena_at(&view->arena,
			atomic_load_explicit(&view->root->devices[index], memory_order_acquire));
}
