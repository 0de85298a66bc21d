/* Gives each kind of child a copy of the pages that lie on the page file, as of private memory. */
#include "base/error.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/memory/internal.h"

#include <linux/sched.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>

static uint64_t mask_before_fork;

/* Only the kernel can copy pages at the instant of a fork while other threads write to them. So
 * their regions take the default way from here on. */
static void unshare_among_threads(void)
{
	share_suspend(share_is_started() && process_is_alone() ? NO_PAGES : EVERYWHERE);
}

/* It calls the service, and so runs before the other handlers have taken their locks. */
WATCHES_FORKS(FORK_UNSHARING) static void watch_forks_among_threads(void)
{
	pthread_atfork(unshare_among_threads, NULL, NULL);
}

/* The child's copy is taken before the fork, so that the parent need not wait for the child. */
static void before_fork(void)
{
	struct span rest = EVERYWHERE;

	share_lock_for_fork(&mask_before_fork);
	if (extents_count())
		extents_verify(EVERYWHERE);
	for (struct extent *extent; (extent = extents_next(&rest));) {
		if (extent->state != EXTENT_SHARED)
			continue;
		if (is_live_stack(extent->interval.span)) {
			log_warning("fork was called on a stack in registered memory, which peers "
				    "now no longer reach; run without --share-memory");
			extent_detach(extent);
		} else {
			extent_copy_to_parked(extent);
		}
	}
	share_lock_admit_readers();
}

static void after_fork_in_parent(void)
{
	struct span rest = EVERYWHERE;

	for (const struct extent *extent; (extent = extents_next(&rest));)
		if (extent->state == EXTENT_SHARED)
			span_advise(extent_parked(extent), MADV_DONTNEED);
	share_unlock_in_parent(&mask_before_fork);
	share_resume();
}

static void make_private_in_child(struct extent *extent)
{
	const struct span pages = extent->interval.span;
	const struct span parked = extent_parked(extent);

	if (!span_mapped(parked) || !span_mapped(pages)) { /* MADV_DONTFORK */
		span_unmap(pages);
	} else if (extent->state == EXTENT_SHARED) {
		if (extent_unpark(extent))
			return;
		page_store_map(extent->offset, pages, extent->protection, MAP_PRIVATE);
		span_advise(pages, MADV_POPULATE_WRITE);
	} else if (!is_live_stack(pages) && extent_restore(extent)) {
		return;
	}
	span_unmap(parked);
}

static void after_fork_in_child(void)
{
	struct span rest = EVERYWHERE;

	for (struct extent *extent; (extent = extents_next(&rest));)
		if (extent_is_mapped(extent))
			make_private_in_child(extent);
	share_forget();
	share_unlock_in_child(&mask_before_fork);
}

/* For a fork that runs no handlers. Returns whether end_bare_fork must follow. */
static bool begin_bare_fork(void)
{
	if (!share_is_started())
		return false;
	unshare_among_threads();
	before_fork();
	/* Else the child could inherit the lock that keeps sections out. */
	hidden_enter();
	return true;
}

static void end_bare_fork(bool is_child)
{
	const int saved_errno = errno;

	hidden_leave();
	if (is_child)
		after_fork_in_child();
	else
		after_fork_in_parent();
	errno = saved_errno;
}

/* A thread shares our tables, and so does a child of vfork, which only prepares for an exec. */
static bool is_apart(uint64_t flags)
{
	return !(flags & CLONE_VM) || !(flags & (CLONE_THREAD | CLONE_VFORK));
}

/* A call that the kernel will refuse counts as making a thread. */
static struct clone_args clone_arguments(long number, const long *arguments)
{
	const uint64_t given = (uint64_t)arguments[0];
	struct clone_args asked = { 0 };

	if (number == SYS_clone)
		asked = (struct clone_args){ .flags = given, .stack = (uint64_t)arguments[1] };
	else if (number == SYS_clone3 && (uint64_t)arguments[1] >= CLONE_ARGS_SIZE_VER0 &&
		 page_readable(align_down(given, page_bytes())))
		memcpy(&asked, (const void *)given, CLONE_ARGS_SIZE_VER0);
	else if (number == SYS_clone3)
		asked.flags = CLONE_VM | CLONE_THREAD;
	return asked;
}

long share_clone_call(long number, const long arguments[6])
{
	const struct clone_args asked = clone_arguments(number, arguments);
	/* Such a child goes on from here, with memory and descriptors of its own. */
	const bool is_plain =
		!asked.stack &&
		!(asked.flags & (CLONE_VM | CLONE_FILES | CLONE_VFORK | CLONE_SETTLS));
	const bool copies = is_plain && begin_bare_fork();

	if (!is_plain && is_apart(asked.flags))
		share_stop();

	const long child = sys_trap(number, arguments[0], arguments[1], arguments[2], arguments[3],
				    arguments[4], 0);

	if (copies)
		end_bare_fork(!child);
	return child;
}

/* Nothing of ours runs in this child, so the kernel must be able to copy all its pages. */
INTERPOSE int clone(int (*function)(void *), void *stack, int flags, void *argument, ...)
{
	va_list rest;

	va_start(rest, argument);

	pid_t *parent_tid = va_arg(rest, pid_t *);
	void *storage = va_arg(rest, void *);
	pid_t *child_tid = va_arg(rest, pid_t *);

	va_end(rest);
	if (is_apart((uint32_t)flags))
		share_stop();
	return NEXT(clone)(function, stack, flags, argument, parent_tid, storage, child_tid);
}

ALIAS(__clone, clone);

#if __GLIBC_PREREQ(2, 34)
INTERPOSE pid_t _Fork(void) /* NOLINT(bugprone-reserved-identifier) */
{
	const bool copies = begin_bare_fork();
	const pid_t child = NEXT(_Fork)();

	if (copies)
		end_bare_fork(!child);
	return child;
}
#endif

/* Ours run closest to the fork, so that other handlers see private memory. */
WATCHES_FORKS(FORK_SHARED_MEMORY) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
