/* Foresees what a memory call does to pinned pages, and makes the call so that regions keep them.
 */
#include "preload/memory/internal.h"

#include <sys/shm.h>
#include <sys/stat.h>

#ifndef MADV_GUARD_INSTALL
#define MADV_GUARD_INSTALL 102
#endif

#define ADDRESS_END (UINT64_C(1) << 56)

/* What a call will do to pages, if it succeeds. */
struct effect {
	struct span unmapped[2];
	struct span discarded; /* private pages lose their contents */
	struct span removed;   /* shared pages leave their file */
	struct span protected;
	struct span relocated;
	struct span detached; /* a System V segment that begins where this does */
	struct span freed;    /* the kernel may discard those that nothing pins */
	struct span forsaken; /* they stay for now */
	struct span added;    /* to the heap */
	struct span cut;      /* offsets that leave `file` */
	struct file_id {
		dev_t device;
		uint64_t inode;
	} file;
};

/* Empty for arguments that the kernel will refuse. */
static struct span pages_of(uint64_t address, uint64_t length)
{
	const struct span pages = span_of_pages(address, length);

	return pages.start == address && pages.end <= ADDRESS_END ? pages : NO_PAGES;
}

static void foresee_remap(const uint64_t *arguments, struct effect *effect)
{
	const struct span from = pages_of(arguments[0], arguments[1]);
	const uint64_t bytes = span_bytes(pages_of(0, arguments[2]));
	const uint64_t flags = arguments[3];
	const uint64_t kept_end = from.start + MIN(bytes, span_bytes(from));

	if (!bytes)
		return;
	if (flags & MREMAP_FIXED)
		effect->unmapped[0] = pages_of(arguments[4], bytes);
	if (span_overlaps(from, effect->unmapped[0])) {
		effect->unmapped[0] = NO_PAGES;
		return;
	}
	effect->unmapped[1] = (struct span){ kept_end, from.end };
	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ||
	    (flags & MREMAP_MAYMOVE && bytes > span_bytes(from)))
		effect->relocated = (struct span){ from.start, kept_end };
}

static void foresee_advice(struct span pages, int advice, struct effect *effect)
{
	if (advice == MADV_FREE)
		effect->freed = pages;
	else if (advice == MADV_REMOVE)
		effect->removed = pages;
	else if (advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED ||
		 advice == MADV_GUARD_INSTALL)
		effect->discarded = pages;
}

static uint64_t segment_bytes(uint64_t id)
{
	struct shmid_ds segment;

	return shmctl((int)id, IPC_STAT, &segment) ? 0 : segment.shm_segsz;
}

static void foresee_break(uint64_t wanted, struct effect *effect)
{
	const uint64_t current = (uint64_t)current_break();
	const struct span pages = { align_up(wanted, page_bytes()),
				    align_up(current, page_bytes()) };

	/* A break below the heap, such as 0, only asks for the current one. */
	if (wanted && wanted < current && !span_empty(pages) && span_mapped(pages))
		effect->unmapped[0] = pages;
	effect->added = (struct span){ pages.end, pages.start };
}

/* Only whole pages leave the file; the kernel writes zeros into the others. */
static void foresee_cut(long found, const struct stat *status, uint64_t start, uint64_t end,
			struct effect *effect)
{
	if (found || start >= (uint64_t)status->st_size)
		return;
	effect->file = (struct file_id){ status->st_dev, status->st_ino };
	effect->cut = (struct span){ align_up(start, page_bytes()), align_down(end, page_bytes()) };
}

static void foresee_file_call(long number, const uint64_t *arguments, struct effect *effect)
{
	struct stat status;
	const long found = number == SYS_truncate
				   ? sys_direct(SYS_newfstatat, AT_FDCWD, arguments[0], &status, 0)
				   : sys_direct(SYS_fstat, arguments[0], &status);

	if (number != SYS_fallocate)
		foresee_cut(found, &status, arguments[1], UINT64_MAX, effect);
	else if (arguments[1] & FALLOC_FL_PUNCH_HOLE)
		foresee_cut(found, &status, arguments[2], arguments[2] + arguments[3], effect);
}

static void foresee(const struct memory_call *call, struct effect *effect)
{
	const uint64_t *arguments = (const uint64_t *)call->arguments;
	const struct span pages = pages_of(arguments[0], arguments[1]);

	switch (call->number) {
	case SYS_mmap:
		if ((arguments[3] & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED)
			effect->unmapped[0] = pages;
		break;
	case SYS_munmap:
	case SYS_remap_file_pages:
		effect->unmapped[0] = pages;
		break;
	case SYS_mremap:
		foresee_remap(arguments, effect);
		break;
	case SYS_madvise:
		foresee_advice(pages, (int)arguments[2], effect);
		break;
	case SYS_mprotect:
	case SYS_pkey_mprotect:
		if (call->number == SYS_pkey_mprotect || ~arguments[2] & (PROT_READ | PROT_WRITE))
			effect->protected = pages;
		break;
	case SYS_shmat:
		if (arguments[2] & SHM_REMAP && arguments[1])
			effect->unmapped[0] = pages_of(
				align_down(arguments[1], arguments[2] & SHM_RND ? page_bytes() : 1),
				segment_bytes(arguments[0]));
		break;
	case SYS_shmdt:
		effect->detached = pages_of(arguments[0], ADDRESS_END - arguments[0]);
		break;
	case SYS_brk:
		foresee_break(arguments[0], effect);
		break;
	default:
		foresee_file_call(call->number, arguments, effect);
	}
}

static bool may_meet_pins(const struct effect *effect)
{
	return pins_may_overlap(effect->unmapped[0]) || pins_may_overlap(effect->unmapped[1]) ||
	       pins_may_overlap(effect->discarded) || pins_may_overlap(effect->protected) ||
	       pins_may_overlap(effect->relocated) || pins_may_overlap(effect->detached) ||
	       pins_may_overlap(effect->freed) || pins_may_overlap(effect->forsaken) ||
	       !span_empty(effect->removed) || !span_empty(effect->cut);
}

/* Takes the next mapping that holds a pinned page of `*rest`, and cuts it down to `*rest`. */
static bool next_pinned(struct maps *maps, struct span *rest, struct mapping *mapping)
{
	for (struct span pinned; !span_empty(pinned = pins_first_stretch(*rest));) {
		const int status = maps_find(maps, pinned.start, mapping);

		if (status == -ENOENT)
			break;
		/* Without the list of mappings, this is the likeliest kind. */
		if (status)
			*mapping = (struct mapping){ .span = pinned,
						     .protection = PROT_READ | PROT_WRITE };

		const struct span part = span_common(mapping->span, *rest);

		rest->start = mapping->span.end;
		mapping->offset += part.start - mapping->span.start;
		mapping->span = part;
		if (!span_empty(part))
			return true;
	}
	return false;
}

#define for_each_pinned(mapping, maps, pages)                                                      \
	for (struct span rest = (maps_begin(maps, MAPS_SHARED), pages);                            \
	     next_pinned(maps, &rest, mapping);)

static struct file_id file_of(const struct mapping *mapping)
{
	return (struct file_id){ mapping->device, mapping->inode };
}

static bool is_of_file(const struct mapping *mapping, struct file_id file)
{
	return mapping->device == file.device && mapping->inode == file.inode;
}

static struct span offsets_of(const struct mapping *mapping, struct span pages)
{
	const uint64_t first = mapping->offset + (pages.start - mapping->span.start);

	return (struct span){ first, first + span_bytes(pages) };
}

/* Pages leave every mapping of their file, and private copies do too if it is cut short. */
static void plan_cut(struct move *move, struct file_id file, struct span offsets, bool is_hole)
{
	struct mapping mapping;
	struct maps maps;

	for_each_pinned(&mapping, &maps, EVERYWHERE) {
		const struct span lost = span_common(offsets, offsets_of(&mapping, mapping.span));

		if (!is_of_file(&mapping, file) || span_empty(lost) || (is_hole && !mapping.shared))
			continue;
		mapping.span.start += lost.start - mapping.offset;
		mapping.span.end = mapping.span.start + span_bytes(lost);
		move_add(move, &mapping, KEEP_COPY, LOSS_DISCARDED);
	}
}

static void plan_removal(struct move *move, struct span pages)
{
	struct mapping mapping;
	struct maps maps;

	for (; !span_empty(pages); pages.start = mapping.span.end) {
		maps_begin(&maps, MAPS_SHARED);
		if (maps_find(&maps, pages.start, &mapping) || !span_overlaps(mapping.span, pages))
			return;
		if (mapping.shared)
			plan_cut(move, file_of(&mapping),
				 offsets_of(&mapping, span_common(mapping.span, pages)), true);
	}
}

/* The kernel detaches each part of the segment that lies where it was first attached. */
static void plan_detachment(struct move *move, struct span from)
{
	struct mapping first, mapping;
	struct maps maps;

	maps_begin(&maps, MAPS_SHARED);
	if (maps_find(&maps, from.start, &first) || !first.shared)
		return;
	for_each_pinned(&mapping, &maps, pages_of(from.start, segment_bytes(first.inode)))
		if (is_of_file(&mapping, file_of(&first)) &&
		    mapping.offset == mapping.span.start - from.start)
			move_add(move, &mapping, KEEP_ALIAS, LOSS_UNMAPPED);
}

static void plan(struct move *move, const struct effect *effect)
{
	struct mapping mapping;
	struct maps maps;

	for (size_t i = 0; i < ARRAY_SIZE(effect->unmapped); i++)
		for_each_pinned(&mapping, &maps, effect->unmapped[i])
			move_add(move, &mapping, mapping.shared ? KEEP_ALIAS : KEEP_PAGES,
				 LOSS_UNMAPPED);
	/* The page file stands for private memory. */
	for_each_pinned(&mapping, &maps, effect->discarded)
		if (!mapping.shared || page_store_is_behind(&mapping))
			move_add(move, &mapping, mapping.shared ? KEEP_ALIAS : KEEP_PAGES,
				 LOSS_DISCARDED);
	/* Private pages can have no alias, but /proc/PID/mem passes their protection by. */
	for_each_pinned(&mapping, &maps, effect->protected)
		if (mapping.shared)
			move_add(move, &mapping,
				 page_store_is_behind(&mapping) ? KEEP_FOLLOWING
								: KEEP_ALIAS_OR_STAY,
				 LOSS_NONE);
	for_each_pinned(&mapping, &maps, effect->forsaken)
		move_add(move, &mapping, KEEP_COPY, LOSS_UNMAPPED);
	for_each_pinned(&mapping, &maps, effect->relocated)
		move_add(move, &mapping, KEEP_FOLLOWING, LOSS_MOVED);
	if (!span_empty(effect->detached))
		plan_detachment(move, effect->detached);
	if (!span_empty(effect->cut))
		plan_cut(move, effect->file, effect->cut, effect->cut.end < ADDRESS_END);
	plan_removal(move, effect->removed);
}

static long pass_on(const struct memory_call *call, bool *unshared)
{
	const long *in = call->arguments;

	if (call->number == SYS_madvise) {
		forks_note_advice(pages_of((uint64_t)in[0], (uint64_t)in[1]), (int)in[2]);
		return disguise_madvise((uint64_t)in[0], (uint64_t)in[1], (int)in[2]);
	}
	if (call->number == SYS_mremap)
		return disguise_mremap((uint64_t)in[0], (uint64_t)in[1], (uint64_t)in[2],
				       (int)in[3], (uint64_t)in[4], unshared);
	return sys_trap(call->number, in[0], in[1], in[2], in[3], in[4], in[5]);
}

/* The kernel never reclaims a pinned page, so that one stays the program's too. */
static long free_unpinned(struct span pages)
{
	long result = 0;

	for (struct span gap; !span_empty(gap = pins_first_gap(pages)); pages.start = gap.end)
		result = disguise_madvise(gap.start, span_bytes(gap), MADV_FREE) ?: result;
	return result;
}

static bool took_effect(const struct memory_call *call, long result)
{
	if (call->number == SYS_brk)
		return result == call->arguments[0];
	/* These report a hole, but have done some or all of the rest. */
	if (call->number == SYS_madvise || call->number == SYS_mprotect)
		return !result || result == -ENOMEM;
	return !sys_error(result);
}

/* The addresses that the call has just given to the program. */
static struct span newly_mapped(const struct memory_call *call, const struct effect *effect,
				long result)
{
	const uint64_t *arguments = (const uint64_t *)call->arguments;
	const uint64_t start = (uint64_t)result;

	if (!took_effect(call, result))
		return NO_PAGES;
	switch (call->number) {
	case SYS_mmap:
		return pages_of(start, arguments[1]);
	case SYS_mremap:
		return (struct span){
			start + (start == arguments[0] ? align_up(arguments[1], page_bytes()) : 0),
			pages_of(start, arguments[2]).end
		};
	case SYS_shmat:
		return pages_of(start, segment_bytes(arguments[0]));
	default:
		return effect->added;
	}
}

static void move_now(struct move *move)
{
	move_finish(move, move_prepare(move));
}

/* A region that still names such addresses has lost its pages to a call that passed libc by. */
static void clear_of_pins(struct span pages)
{
	struct move move = { 0 };

	move_add(&move, &(struct mapping){ .span = pages }, KEEP_NOTHING, LOSS_UNMAPPED);
	move_now(&move);
}

static RARE long call_among_pins(const struct memory_call *call, const struct effect *effect)
{
	struct move move = { 0 };
	long result;

	if (!span_empty(effect->freed))
		return free_unpinned(effect->freed);
	plan(&move, effect);
	if (move_prepare(&move)) {
		move.is_unshared = disguise_before_protecting(effect->protected);
		result = pass_on(call, &move.is_unshared);
		clear_of_pins(newly_mapped(call, effect, result));
	} else { /* Better that the memory stays than that a region loses it. */
		result = call->number == SYS_brk ? current_break() : -ENOMEM;
	}
	if (call->number == SYS_mremap)
		move.shift = (uint64_t)(result - call->arguments[0]);
	move_finish(&move, move.is_prepared && took_effect(call, result));
	return result;
}

static long call_beside_pins(const struct memory_call *call, const struct effect *effect)
{
	const long result = pass_on(call, &(bool){ false });
	const struct span pages = newly_mapped(call, effect, result);
	uint64_t mask;

	if (pins_may_overlap(pages) && pins_are_ours()) {
		pins_lock(&mask);
		clear_of_pins(pages);
		pins_unlock(&mask);
	}
	return result;
}

static __attribute__((noinline)) long call_with_care(const struct memory_call *call)
{
	struct effect effect = { 0 };
	uint64_t mask, outer_mask;

	foresee(call, &effect);
	if (!may_meet_pins(&effect) || !pins_are_ours())
		return call_beside_pins(call, &effect);

	const bool may_unshare = disguise_is_needed() &&
				 (call->number == SYS_mremap || !span_empty(effect.protected));

	if (may_unshare)
		share_exclude_forks(&outer_mask);
	pins_lock(&mask);

	const long result = call_among_pins(call, &effect);

	pins_unlock(&mask);
	if (may_unshare)
		share_admit_forks(&outer_mask);
	return result;
}

long memory_call(const struct memory_call *call)
{
	const int saved_errno = errno;

	freeze_enter_call();

	const long result = pins_may_overlap(EVERYWHERE) ? call_with_care(call)
							 : pass_on(call, &(bool){ false });

	freeze_leave_call();
	errno = saved_errno;
	return result;
}

static void forestall(const struct effect *effect)
{
	const int saved_errno = errno;
	struct move move = { 0 };
	uint64_t mask;

	if (!may_meet_pins(effect) || !pins_are_ours())
		return;
	pins_lock(&mask);
	plan(&move, effect);
	move_now(&move);
	pins_unlock(&mask);
	errno = saved_errno;
}

void memory_call_forestall(const struct memory_call *call)
{
	const int saved_errno = errno;
	struct effect effect = { 0 };

	foresee(call, &effect);
	errno = saved_errno;
	forestall(&effect);
}

/* For pages that will be unmapped unseen, and are in use until then: regions take a copy now. */
static void memory_forsake(struct span pages)
{
	forestall(&(struct effect){ .forsaken = pages });
}

/* A larger block has a mapping to itself, which ends at some time after the block is freed. */
#define POOLED_BYTES_MAX (UINT64_C(128) << 10)

#define IF_PRESENT(name) __asm__("__sanitizer_" name) __attribute__((weak, visibility("default")))

int install_hooks(void (*allocated)(const void *block, size_t bytes),
		  void (*freeing)(const void *block)) IF_PRESENT("install_malloc_and_free_hooks");
int is_allocated(const void *block) IF_PRESENT("get_ownership");
size_t allocated_bytes(const void *block) IF_PRESENT("get_allocated_size");

/* A sanitizer takes a hook for free only together with one for malloc. */
static void after_malloc(const void *block UNUSED, size_t bytes UNUSED)
{
}

/* A bad pointer is left for the sanitizer to report. */
static void before_free(const void *block)
{
	if (!pins_may_overlap((struct span){ (uintptr_t)block, UINT64_MAX }) ||
	    !is_allocated(block))
		return;

	const size_t bytes = allocated_bytes(block);

	if (bytes > POOLED_BYTES_MAX)
		memory_forsake(span_of_pages((uintptr_t)block, bytes));
}

void sanitizer_watch_frees(void)
{
	if (install_hooks && is_allocated && allocated_bytes)
		install_hooks(after_malloc, before_free);
}
