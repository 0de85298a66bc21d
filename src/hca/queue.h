/* hca/queue.h: the rings that a program shares with its adapter, behind one interface.
 * The program may write anything into a ring. So our own index is kept here, theirs is masked,
 * and a request is copied out before it is checked. */
#pragma once

#include "hca/lock.h"
#include "hca/request.h"

enum queue_role {
	QUEUE_SEND,
	QUEUE_RECV,
	QUEUE_COMPLETION
};

/* A ring that the program made in its private memory. The addresses are the program's. */
struct ring_place {
	uint64_t entries;
	uint64_t doorbell;  /* the record of the program's index; 0 for an SRQ that keeps none */
	uint64_t extension; /* a send queue's further scatter entries, or an SRQ's index queue */
	uint32_t extension_count; /* of those scatter entries */
	uint32_t process;	  /* its export id; 0 for a ring in the arena */
	uint8_t completion_bytes; /* of a CQ's entry */
};

struct queue {
	uint64_t offset; /* in the arena; 0 for a private ring */
	uint32_t bytes;
	uint32_t mask;		 /* of an index */
	uint32_t capacity;	 /* how many entries fit; at most `mask` */
	_Atomic uint32_t cursor; /* our index */
	uint32_t seen;		 /* the program's, when we last looked */
	enum adapter_kind kind;
	enum queue_role role;
	uint16_t max_inline;
	uint8_t max_sge;
	uint8_t slot_order;
	bool is_gated; /* while posts can fail, only a doorbell that succeeds moves `seen` */
	struct ring_place place;
};

/* Each `ring` is what queue_ring returned. */
struct queue_format {
	/* Given the role and the least `mask`, `max_sge` and `max_inline`, sets what they will be,
	 * and `slot_order` and `bytes`; and `capacity`, if that is not `mask`. */
	void (*shape)(struct queue *queue);
	void (*initialize)(const struct queue *queue, void *ring);
	/* Copies what is waiting into a new ring that is large enough, and sets its indexes. */
	void (*move)(struct queue *to, void *to_ring, const struct queue *from, void *from_ring);
	uint32_t (*program_index)(const struct queue *queue, void *ring);
	/* Takes back the requests after `seen`. */
	void (*withdraw)(const struct queue *queue, void *ring);
	void (*publish_cursor)(const struct queue *queue, void *ring);
	void (*read_send)(const struct queue *queue, void *ring, uint32_t index, bool datagram,
			  struct send_request *request);
	/* These two return false if the ring cannot be reached just now. */
	bool (*read_recv)(const struct queue *queue, void *ring, struct recv_request *request);
	bool (*write_completion)(const struct queue *queue, void *ring, const struct ibv_wc *wc);
	/* Only for a provider that starts again at index 0 when its queue pair is reset. */
	void (*restart)(const struct queue *queue, void *ring);
	/* Only for a provider that drops a queue pair's completions, when it is reset or destroyed,
	 * without recording its new index: how many of them are waiting. */
	uint32_t (*count_completions)(const struct queue *queue, void *ring, uint32_t qpn);
};

static inline const struct queue_format *queue_format(const struct view *view,
						      const struct queue *queue)
{
	return view->formats[queue->kind];
}

static inline bool queue_exists(const struct queue *queue)
{
	return queue->offset || queue->place.process;
}

void *queue_private_ring(struct view *view, const struct queue *queue);

/* A ring in the arena is its address here. A private one has none, and stands for the view that
 * reaches it: see hca/private_ring.h. NULL if it cannot be reached just now. */
static inline void *queue_ring(struct view *view, const struct queue *queue)
{
	return likely(queue->offset) ? arena_ring(&view->arena, queue->offset)
				     : queue_private_ring(view, queue);
}

/* Whether a thread of the program watches its doorbell, and rings at each change. */
static inline bool queue_is_polled(const struct queue *queue)
{
	return queue->kind == ADAPTER_HNS;
}

static inline uint32_t queue_cursor(const struct queue *queue)
{
	return atomic_load_explicit(&queue->cursor, memory_order_relaxed);
}

/* Looks at the program's index, and returns how many entries are in the ring. */
static inline uint32_t queue_count(const struct view *view, struct queue *queue, void *ring)
{
	if (likely(!queue->is_gated) || !call_is_judged(view->root, JUDGED_POST_SEND))
		queue->seen = queue_format(view, queue)->program_index(queue, ring) & queue->mask;
	return (queue->role == QUEUE_COMPLETION ? queue_cursor(queue) - queue->seen
						: queue->seen - queue_cursor(queue)) &
	       queue->mask;
}

/* These two spare the program's cache line while what we last saw is enough. */
static inline bool queue_has_request(const struct view *view, struct queue *queue, void *ring)
{
	return queue->seen != queue_cursor(queue) || queue_count(view, queue, ring);
}

static inline bool queue_has_room(const struct view *view, struct queue *queue, void *ring)
{
	return ((queue_cursor(queue) - queue->seen) & queue->mask) < queue->capacity ||
	       queue_count(view, queue, ring) < queue->capacity;
}

static inline void queue_advance(const struct view *view, struct queue *queue, void *ring)
{
	atomic_store_explicit(&queue->cursor, (queue_cursor(queue) + 1) & queue->mask,
			      memory_order_release);
	queue_format(view, queue)->publish_cursor(queue, ring);
}

/* Forgets the requests that are waiting. */
RARE void queue_discard(const struct view *view, struct queue *queue, void *ring);

/* The same when the queue pair is reset. */
RARE void queue_reset(struct view *view, struct queue *queue);

/* Where one side of a queue pair stands with its current request. Every change gives the word a
 * new value, so that a late repair cannot take effect twice. */
enum phase {
	PHASE_IDLE,
	PHASE_CLAIMED,
	PHASE_COMPLETED,
	PHASE_MASK
};

struct stage {
	_Atomic uint32_t word;
};

static inline enum phase stage_phase(const struct stage *stage)
{
	return (enum phase)(atomic_load_explicit(&stage->word, memory_order_acquire) & PHASE_MASK);
}

static inline uint32_t stage_next(uint32_t word, enum phase phase)
{
	return (word | PHASE_MASK) + 1 + phase;
}

static inline void stage_set(struct stage *stage, enum phase phase)
{
	const uint32_t word = atomic_load_explicit(&stage->word, memory_order_relaxed);

	atomic_store_explicit(&stage->word, stage_next(word, phase), memory_order_release);
}

/* A receive queue or CQ, which many processes change. Advancing it and changing a stage must
 * happen together, so the holder records that intent for whoever inherits the lock. */
struct guarded_queue {
	struct lock lock;
	struct queue queue;
	struct {
		_Atomic shm_ref stage;
		uint32_t stage_word, cursor; /* as they were */
		enum phase phase;	     /* as it will be */
		_Atomic bool is_published;
	} intent;
	bool was_inherited; /* until cq_repair has seen to the dead holder's event */
};

/* Returns the ring, or NULL if the queue is busy. */
void *guarded_queue_lock(struct view *view, struct guarded_queue *guarded);
/* Comes before anything that the program could see. One of the next two follows. */
void guarded_queue_intend(struct view *view, struct guarded_queue *guarded, struct stage *stage,
			  enum phase phase);
void guarded_queue_advance(struct view *view, struct guarded_queue *guarded, void *ring,
			   struct stage *stage);

static inline void guarded_queue_drop_intent(struct guarded_queue *guarded)
{
	atomic_store_explicit(&guarded->intent.stage, 0, memory_order_release);
}
