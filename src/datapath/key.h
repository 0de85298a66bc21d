/* datapath/key.h: the protection table: checks a key, translates the range that it covers, and
 * binds memory windows. */
#pragma once

#include "datapath/executor.h"
#include "datapath/memory.h"

/* A key is an index into the table above a tag, which changes when the entry is used again. */
#define KEY_TAG_BITS 8
#define KEY_TAG_MASK UINT32_C(0xff)
#define RKEY_FLIP 0x80	     /* sets an R_Key apart from its L_Key under --chaos */
#define KEY_RESERVED_INDEX 1 /* the adapter's own L_Key, over its fixed region */
#define NULL_KEY (KEY_RESERVED_INDEX << KEY_TAG_BITS | KEY_TAG_MASK)
#define KEY_FIRST_REGION 2
#define KEY_FIRST_MW (KEY_FIRST_REGION + HCA_MAX_MR)
#define KEY_TABLE_SIZE (KEY_FIRST_MW + HCA_MAX_MW)

enum key_kind {
	KEY_FREE,
	KEY_RESERVED,
	KEY_NULL, /* in its place: an L_Key of any PD, which reads zeros and discards writes */
	KEY_REGION,
	KEY_MW_1,
	KEY_MW_2,
	KEY_INDIRECT,
};

enum indirect_flag {
	INDIRECT_IS_FREE = 1 << 0, /* it has not been configured, or has been invalidated since */
	INDIRECT_MAY_CHANGE = 1 << 1, /* by work requests */
	INDIRECT_PEER_MAY_INVALIDATE = 1 << 2,
};

/* The memory behind a key. */
struct key_range {
	uint64_t iova, length;
	uint64_t address; /* of the first byte, as it was registered */
	struct umem umem;
};

#define KEY_HISTORY 2
#define ACCESS_REMOTE (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)

static inline bool access_writes(uint32_t access)
{
	return access & ~(uint32_t)IBV_ACCESS_REMOTE_READ;
}

struct retired_key {
	uint32_t key;
	int32_t pid;
	stack_id registered, deregistered;
};

/* The other fields change only while `valid_key` is 0 and no executor holds the entry. */
struct key_entry {
	alignas(CACHE_LINE) _Atomic uint32_t valid_key;
	uint32_t pd;
	uint32_t access;	/* IBV_ACCESS_* */
	uint8_t kind;		/* enum key_kind */
	uint8_t rkey_flip;	/* 0, or RKEY_FLIP if the R_Key is not `key` itself */
	uint8_t indirect_flags; /* enum indirect_flag */
	uint8_t piece_order;	/* an indirect key whose pieces all have that size; or 0 */
	struct key_range range;
	uint32_t key;		 /* the latest, valid or not */
	_Atomic bool ever_bound; /* a region: windows may refer to it */
	shm_ref region;		 /* a window: what it is bound to */
	union {
		uint32_t qpn; /* a window of type 2: the only queue pair that may use it */
		_Atomic uint32_t revision; /* a region: see key_revise */
	};
	uint32_t capacity; /* an indirect key: the most pieces that it can have */
	uint32_t repeats;  /* an indirect key: how often its list is gone through */
	int32_t pid;	   /* of its owner */
	stack_id registered;
	struct retired_key retired[KEY_HISTORY]; /* the entry's last keys, by their low bits */
};

enum key_fault {
	KEY_OK,
	KEY_UNKNOWN,
	KEY_OTHER_PD,
	KEY_OTHER_QP,
	KEY_NO_RIGHT,
	KEY_OUT_OF_BOUNDS,
};

/* Who wants to touch memory, and how. `access` is 0 for a local read. */
struct key_user {
	struct hca *hca;
	uint32_t pd;
	uint32_t qpn;
	uint32_t access;
};

/* An access to pages that the program has given back. */
struct stale_use {
	const struct key_user *user;
	uint32_t key;
	uint64_t iova, address;
	struct key_entry *region;
	const struct translation *pages;
};

static inline struct key_entry *key_find(struct view *view, struct hca *hca, uint32_t key)
{
	return table_find(&view->arena, &hca->keys, key >> KEY_TAG_BITS);
}

static inline uint32_t key_remote(const struct key_entry *entry)
{
	return entry->key ^ entry->rkey_flip;
}

static inline void key_set_tag(struct key_entry *entry, uint32_t tag)
{
	entry->key = (entry->key & ~KEY_TAG_MASK) | (tag & KEY_TAG_MASK);
}

/* The key as its entry has it. A provider may name a region by either key to bind a window. */
static inline uint32_t key_unflipped(const struct key_entry *entry, const struct key_user *user,
				     uint32_t key)
{
	if (likely(!entry->rkey_flip))
		return key;
	return user->access & ACCESS_REMOTE ||
			       (user->access & IBV_ACCESS_MW_BIND && key != entry->key)
		       ? key ^ entry->rkey_flip
		       : key;
}

/* Returns the first fault among the local keys that give `length` bytes. It holds no key. */
enum key_fault key_judge_list(struct view *view, const struct key_user *user,
			      const struct ibv_sge *sges, uint64_t length);
/* Without holding the entry, the verdict may be stale. */
enum key_fault key_judge(const struct key_entry *entry, const struct key_user *user, uint32_t key,
			 uint64_t iova, uint64_t length);

/* For an adapter that has addresses and no keys: how many bytes from `address` on lie in the pages
 * of the entry, if that is a region which the user may reach. The same caveat holds. */
uint64_t key_reach_by_page(const struct key_entry *entry, const struct key_user *user,
			   uint64_t address);

/* On KEY_OK, `*found` stays valid until the executor drops its keys. A poster is refused the first
 * stale use of a region, so that the service explains it. */
enum key_fault key_check(struct executor *executor, const struct key_user *user, uint32_t key,
			 uint64_t iova, uint64_t length, struct key_entry **found);

/* A range of any key that is not indirect. */
static inline struct span key_span(const struct key_entry *entry, uint32_t access, uint64_t iova,
				   uint32_t length)
{
	const struct key_range *range = &entry->range;

	if (unlikely(entry->kind == KEY_NULL))
		iova = access_writes(access) ? UMEM_NULL_SINK : 0;
	return (struct span){ .umem = &range->umem,
			      .address = range->address + (iova - range->iova),
			      .length = length,
			      .process = range->umem.process };
}

/* Appends a range that key_check has passed. Only the pieces of an indirect key can fail. */
enum key_fault key_translate(struct executor *executor, const struct key_user *user,
			     const struct key_entry *entry, uint64_t iova, uint32_t length,
			     struct spans *spans);

/* Checks and appends `length` bytes of a scatter list, from `offset` on. The list is long enough.
 */
enum key_fault key_gather(struct executor *executor, const struct key_user *user,
			  const struct ibv_sge *sge, uint32_t offset, uint32_t length,
			  struct spans *spans);

/* Ends the permits for a region. The service has withdrawn its key or its pages, and has yet to
 * look for their holders. */
static inline void key_revise(struct key_entry *entry)
{
	if (entry->kind == KEY_REGION)
		atomic_fetch_add(&entry->revision, 1);
}

/* Makes the key invalid. True once no byte can move under it any more; else call again later. */
bool key_retire(struct view *view, struct key_entry *entry);

/* Binds memory windows, and invalidates them and indirect keys, as work requests ask.
 * Only the service does. */

struct mw_bind {
	uint64_t iova, length;
	uint32_t region_key, mw_key, new_key;
	uint32_t access;
};

enum mw_result {
	MW_DONE,
	MW_BUSY, /* the old key is still in use: repeat the call later */
	MW_REFUSED,
};

/* What the region must allow (C10-73, C10-74). */
static inline uint32_t mw_bind_needs(const struct mw_bind *bind)
{
	const bool writable = bind->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

	return IBV_ACCESS_MW_BIND | (writable ? IBV_ACCESS_LOCAL_WRITE : 0);
}

/* The executor must hold no key. */
enum mw_result mw_bind(struct executor *executor, const struct key_user *user,
		       const struct mw_bind *bind);
enum mw_result mw_invalidate_local(struct view *view, const struct key_user *user, uint32_t key);

/* Invalidates for a send with invalidate. The caller holds the receiver of `user->qpn`, the only
 * way into a window, so only an indirect key can be busy. */
RARE enum mw_result mw_invalidate_remote(struct view *view, const struct key_user *user,
					 uint32_t key);

/* For a span that a key was translated to. */
static inline const struct key_entry *span_key(const struct span *span)
{
	return container_of(span->umem, const struct key_entry, range.umem);
}

/* Whether bytes for those spans may be placed later. A window may be invalidated meanwhile, and
 * pages on demand may fault. */
static inline bool spans_are_pinned(const struct spans *spans)
{
	for (const struct span *span = spans->at; span < spans->at + spans->count; span++)
		if (span_key(span)->kind != KEY_REGION || span->umem->on_demand)
			return false;
	return true;
}
