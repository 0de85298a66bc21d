/* preload/memory/internal.h: how pins, the patched memory calls and --share-memory work together.
 * Threads: the caller serialises the use of a slab. */
#pragma once

#include "preload/memory/pins.h"
#include "preload/memory/ranges.h"

#include <stdbool.h>
#include <stdint.h>

/* Records of one size. They are never unmapped, and a free one loses only its first word. */
struct slab {
	void *first_free;
	struct span unused;
};

/* NULL when out of memory. */
void *slab_take(struct slab *slab, size_t bytes);
void slab_give(struct slab *slab, void *record);

/* The table behind the pins: where each region's pages are in this process.
 * Nothing here calls malloc, since allocators unmap memory. */

/* A pin stands for one region's hold on its pages. */
struct pin {
	struct interval name; /* by which it is found */
	struct piece *pieces;
	struct share *share; /* may be NULL */
	uint32_t key;
	uint16_t device;
	uint32_t moving; /* how many of its pieces are */
};

/* Pages of one region that lie together. Those of different regions may overlap. */
struct piece {
	struct interval interval; /* where they are */
	uint64_t registered;	  /* where the first was */
	struct pin *pin;
	struct piece *sibling;
	struct piece *next_moving;
	bool is_moving;
	bool is_hidden; /* the mapping is ours, and ends with the last piece in it */
};

/* Takes no lock. It may say yes wrongly while another thread changes the pins. */
bool pins_may_overlap(struct span pages);
/* False in a child that was made without fork's handlers. */
bool pins_are_ours(void);

/* Signals are blocked meanwhile, since a handler may unmap memory. */
void pins_lock(uint64_t *saved);
void pins_unlock(const uint64_t *saved);

/* These two need the lock of the pins. */

/* The lowest part of `pages` that is all pinned, or all not. Empty if there is none. */
struct span pins_first_stretch(struct span pages);
struct span pins_first_gap(struct span pages);

/* Takes pinned pages out of one system call's way, while the service holds up
 * their regions. Threads: the caller holds the lock of the pins throughout. */

/* How regions keep their pages. Where the kernel refuses a way, they get a copy. */
enum keeping {
	KEEP_PAGES,	    /* private ones move to a hidden mapping */
	KEEP_ALIAS,	    /* shared ones get a second, hidden mapping */
	KEEP_ALIAS_OR_STAY, /* the same, but a copy would be worse than none */
	KEEP_COPY,
	KEEP_NOTHING,	/* they went unseen, and what lies there now is not theirs */
	KEEP_FOLLOWING, /* the call itself moves them */
};

/* A move starts as all zeros. */
struct move {
	struct stretch *stretches, *last;
	bool lacks_memory, is_prepared;
	/* What the call did to the pages that are followed. */
	uint64_t shift;
	bool is_unshared;
};

/* Adds the pinned pages of `mapping`, and what the call does to them. It changes no mapping yet. */
void move_add(struct move *move, const struct mapping *mapping, enum keeping keeping,
	      enum page_loss loss);

/* Before the call. False if there is no memory to keep the pages in. */
bool move_prepare(struct move *move);
/* Always follows. If the call had no effect, the pages go back. */
void move_finish(struct move *move, bool took_effect);

/* Makes the system calls that can take pages from a program, so that its
 * regions keep them. It runs inside allocators and signal handlers, and so never calls malloc. */

struct memory_call {
	long number;
	long arguments[6];
};

static inline long current_break(void)
{
	return sys_trap(SYS_brk, 0, 0, 0, 0, 0, 0);
}

/* Returns as the kernel does, and keeps errno. */
long memory_call(const struct memory_call *call);
/* For a call that unmaps, and that someone else is about to make: regions take their pages now. */
void memory_call_forestall(const struct memory_call *call);

/* Learns of each madvise, to know which pages a forked child will lack. */
void forks_note_advice(struct span pages, int advice);

/* Follows a sanitizer's allocator, whose system calls pass libc by. */

/* Call it once. It does nothing in a program that has no sanitizer. */
void sanitizer_watch_frees(void);

/* Serialises all use of the extents and the page file.
 * Signals are blocked while it is held: a handler may write to pages, or call madvise or fork. */

void share_lock(uint64_t *saved);
void share_unlock(const uint64_t *saved);

/* For callers that change no extent. They also get in during a fork, because the forking thread
 * may be waiting for an allocator that calls madvise with its own lock held. */
void share_lock_to_read(uint64_t *saved);
void share_unlock_after_reading(const uint64_t *saved);

/* For one who wants share_lock under the lock of the pins, and calls this before taking that. Else
 * it could wait for a fork, the fork for an allocator, and the allocator for the pins. */
void share_exclude_forks(uint64_t *saved);
void share_admit_forks(const uint64_t *saved);

/* Around a fork, in this order. One of the last two ends it. */
void share_lock_for_fork(uint64_t *saved);
void share_lock_admit_readers(void);
void share_unlock_in_parent(const uint64_t *saved);
void share_unlock_in_child(const uint64_t *saved);

/* Whether this very process has a page file. */
bool share_is_started(void);
/* For a forked child that has its own pages. */
void share_forget(void);

/* Regions take the default way for `pages`, and no page moves until share_resume. Keeps errno. */
void share_suspend(struct span pages);
void share_resume(void);

/* These two need the lock of the pins. */

/* Takes pages off the page file, while the service holds their regions. False if they must stay. */
bool share_take_back(struct span pages);
/* Whether that has happened to the share, which may be NULL. */
bool share_has_lost_pages(const struct share *share);

/* Makes a system call that starts a process or a thread. Returns as the kernel does. */
long share_clone_call(long number, const long arguments[6]);

/* Judges which pages can be moved without harm. Threads: the caller holds share_lock. */

/* The first stretch of `pages` that may move and is within one mapping. Empty if there is none. */
struct span movable_first(struct span pages);
/* Whether the process can spare the mappings for one more extent. */
bool movable_has_room(void);
/* Whether the caller, or whatever it goes on to call, has its frames there. */
bool is_live_stack(struct span pages);

/* Keeps others from pages that move. The caller holds share_lock, whose end admits them. */

/* Other processes' copies. False if one is still under way after so many tries. */
bool copies_exclude(uint32_t tries);
void copies_admit(void);
/* Makes such a copy, once its target's pages are in place. Returns as the kernel does. */
long copy_call(long number, const long arguments[6]);

/* Other threads' memory calls. False if one is under way. */
bool memory_calls_exclude(void);
void memory_calls_admit(void);

/* Asks /proc who else may be using this process's pages. Nothing here calls malloc. */

bool read_text(const char *path, char *text, size_t size);
/* Whether only so many threads can write to private memory, and no device. */
bool process_has_only_threads(uint32_t count);

static inline bool process_is_alone(void)
{
	return process_has_only_threads(1);
}

struct task {
	enum {
		TASK_RUNNING, /* or held up outside a system call */
		TASK_IN_CALL,
	} state;
	uint64_t call, arguments[6], stack; /* of one that sleeps in a call */
};

/* `text` is that of /proc/PID/syscall. */
struct task task_parse(const char *text);

typedef bool task_test(const struct task *task, void *context);

/* Whether it sleeps on a futex there that is not private, which Linux knows by its page. */
bool task_waits_in(const struct task *task, struct span pages);

/* In doubt, all of these say yes. */
bool any_other_task(task_test *test, void *context);
bool program_has_mem_file(void);
bool program_has_debugger(void);
/* These are the kernel's uses of pages that do not follow a move. The first is direct I/O or
 * io_uring. The last is a wait that no needless wake-up can end. */
bool kernel_may_do_io(void);
bool kernel_has_pins(void);
bool kernel_has_futex_in(struct span pages);
bool kernel_has_lasting_futex_in(struct span pages);

/* The kernel and libc write a thread's control block and its errno at any time. */
static inline bool holds_thread_state(struct span pages, uint64_t thread, uint64_t error)
{
	return span_overlaps(pages, span_of_pages(error, sizeof(int))) ||
	       span_overlaps(pages, span_of_pages(thread, page_bytes() / 2));
}

/* Keeps threads that wait for events from going on. Threads: the caller holds share_lock. */

/* True if no other thread can use `pages` until threads_resume. */
bool threads_halt(struct span pages);
void threads_resume(void);

/* Makes other threads wait for pages that are on the move. Nothing here calls malloc. */

/* These surround a call that must not meet frozen pages. They nest. */
void freeze_enter_call(void);
void freeze_leave_call(void);
/* Whether that futex operation fails at a frozen page, where others wait. */
bool freeze_would_fail_futex(long operation);

#define NO_FREEZER (-1)

/* NO_FREEZER unless every access can be made to wait. It excludes memory calls. */
int freezer_open(void);
void freezer_close(int freezer);

/* From one to the other, an access to a missing page of `pages` waits, also the caller's. */
bool freeze(int freezer, struct span pages);
void thaw(int freezer, struct span pages);

/* Moves the contents of `pages`, which no thread can reach, into the empty mapping at `to`. False
 * if a transfer has pinned any of them. The second function undoes all or a part of that. */
bool freezer_take_unpinned(int freezer, struct span pages, uint64_t to);
void freezer_put_back(struct span pages, uint64_t from);

/* This process's page file: hands out its offsets, and frees its
 * memory. Threads: the caller serialises every call. */

/* Returns the descriptor, the same one until page_store_close, or -errno. */
int page_store_open(void);
void page_store_close(void);

/* The next function needs no lock. */
bool page_store_is_behind(const struct mapping *mapping);

/* Whether `mapping` shows the file's byte at `offset` at `address`. */
bool page_store_backs(const struct mapping *mapping, uint64_t address, uint64_t offset);

/* Whether exactly `pages` is one mapping of the file. Quick even where maps are not indexed. */
bool page_store_backs_exactly(struct span pages);

/* Replaces `pages` in one step. `sharing` is MAP_SHARED or MAP_PRIVATE. */
bool page_store_map(uint64_t offset, struct span pages, int protection, int sharing);

/* Moves stretches of the program's pages onto the page file, and back.
 *
 * The program's own mapping is not destroyed but emptied and parked at another address. It thus
 * keeps what the kernel does not tell us, such as MADV_DONTFORK, and merges with its neighbours
 * again when it returns.
 *
 * Threads: the caller serialises every call, and has blocked signals. Nothing here calls malloc,
 * since allocators call madvise. */

/* Each fork copies all that is shared. */
#define EXTENT_BYTES_MAX (UINT64_C(1) << 30)

enum extent_state {
	EXTENT_SHARED,	 /* the program and its peers see the file's pages */
	EXTENT_DETACHED, /* a private mapping of the file, until it is safe to restore */
	EXTENT_RESTORED, /* the program has its own mapping back */
	EXTENT_VANISHED, /* the program unmapped or replaced it */
};

/* Extents never overlap. One that has lost its mapping stays while peers may use its offsets. */
struct extent {
	struct interval interval;
	uint64_t offset;
	uint64_t parked;
	int protection; /* as last verified */
	enum extent_state state;
	struct extent *next_free;
};

static inline bool extent_is_mapped(const struct extent *extent)
{
	return extent->state == EXTENT_SHARED || extent->state == EXTENT_DETACHED;
}

static inline uint64_t extent_offset_of(const struct extent *extent, uint64_t address)
{
	return extent->offset + (address - extent->interval.span.start);
}

static inline struct span extent_parked(const struct extent *extent)
{
	return (struct span){ extent->parked, extent->parked + span_bytes(extent->interval.span) };
}

/* The next function needs no lock. */
uint32_t extents_count(void);
uint64_t extents_bytes_left(void);

/* Takes the lowest extent that overlaps `*rest`, and moves the start of `*rest` past it. */
struct extent *extents_next(struct span *rest);

/* Makes `pages` begin and end between extents. */
void extents_cut(struct span pages);

/* Compares the extents that overlap `pages` with the mappings, and cuts them until each has one
 * state and one protection. False when the mappings cannot be read. */
bool extents_verify(struct span pages);

/* Without a freezer, nothing else may write to `pages` meanwhile. They are as they were if this
 * fails. Unless the caller `is_alone`, it also fails where the kernel would leave a hole for
 * another's mmap. */
bool extent_create(struct span pages, bool is_alone, int freezer);

/* Gives the program empty private pages in place of `pages`, which the extent backs. Regions keep
 * the file's. It changes no extent: that part has vanished when it is next verified. */
void extent_discard(const struct extent *extent, struct span pages, int protection);

/* The following take an extent that is mapped and has just been verified. */

/* Ends the sharing without losing another thread's stores. */
void extent_detach(struct extent *extent);

/* Copies the extent's pages into its parked mapping. */
void extent_copy_to_parked(const struct extent *extent);

/* Puts the parked mapping, as it is, back in place. */
bool extent_unpark(struct extent *extent);

/* Copies and unparks the extent. Nothing else may write to the extent meanwhile. */
bool extent_restore(struct extent *extent);

/* Grows the program's mapping, which ends with this extent, in place. */
bool extent_append(struct extent *extent, uint64_t length);

/* Frees an extent that is not mapped, and its part of the file. */
void extent_destroy(struct extent *extent);

/* For a forked child: drops the table, and touches neither mappings nor file. */
void extents_forget(void);

/* Makes memory calls treat pages on the page file as the private memory
 * that they stand for. */

/* Whether the page file has any pages. */
bool disguise_is_needed(void);

/* Takes the pages off the page file, since /proc/PID/mem passes only the protection of private
 * ones by. Their regions must be held. Returns whether any have left. */
bool disguise_before_protecting(struct span pages);

/* These two make the call, and return as the kernel does. */
long disguise_madvise(uint64_t address, uint64_t length, int advice);
/* Sets `*unshared` if pages have left the page file, which a call that fails may do too. */
long disguise_mremap(uint64_t address, uint64_t old_length, uint64_t new_length, int flags,
		     uint64_t target, bool *unshared);
