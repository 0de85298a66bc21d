#include "preload/letterbox.h"

#include "base/sys.h"
#include "preload/library.h"
#include "preload/memory/ranges.h"

#include <poll.h>
#include <sched.h>

/* The looks are counted and not timed, since a program may have replaced the clock. */
#define SPIN_LOOKS 200

static struct letterbox *_Atomic letterboxes;

void letterboxes_bind(struct letterbox *all)
{
	if (!is_watched_by_tool())
		letterboxes = all;
}

/* A processor that sleeps takes longer to wake than most commands take. But a caller that spins on
 * the service's own would keep it from answering. */
void letterbox_begin_call(struct letterbox_user *user, struct request *request)
{
	struct letterbox *all = letterboxes;

	if (!all || !user->ticket || all[user->ticket % LETTERBOXES].ticket != user->ticket)
		return;

	const uint32_t processor = (uint32_t)sched_getcpu() + 1;

	if (processor != user->served_on && spin_is_worthwhile(&user->spins))
		request->spins_on = processor;
	user->awaited = &all[user->ticket % LETTERBOXES];
	letterbox_open(&user->awaited->reply_slot);
}

/* The socket turns a bad pointer of the program's into EFAULT, where a copy would crash. */
static bool can_be_copied(const struct iovec *part)
{
	const uint64_t page_bytes = (uint64_t)getpagesize();
	const uint64_t first = align_down((uintptr_t)part->iov_base, page_bytes);
	const uint64_t last = align_down((uintptr_t)part->iov_base + part->iov_len - 1, page_bytes);

	return !part->iov_len || (part->iov_len <= LETTERBOX_BYTES && page_readable(first) &&
				  (last == first || page_readable(last)));
}

bool letterbox_send(const struct letterbox_user *user, const struct iovec *parts, size_t part_count)
{
	const int saved_errno = errno;
	struct letterbox *letterbox = user->awaited;
	bool can_go = letterbox && letterbox->request_slot == LETTERBOX_OPEN;

	/* The first part is our own struct request. */
	for (size_t i = 1; can_go && i < part_count; i++)
		can_go = can_be_copied(&parts[i]);
	errno = saved_errno;
	return can_go && letterbox_put(letterbox, &letterbox->request_slot, parts, part_count);
}

bool letterbox_spin(struct letterbox_user *user, const int *socket)
{
	bool has_come = false;

	for (uint32_t look = 0; !has_come && look < SPIN_LOOKS; look++) {
		struct pollfd wanted = { __atomic_load_n(socket, __ATOMIC_RELAXED), POLLIN, 0 };
		struct timespec at_once = { 0 };

		has_come = letterbox_is_filled(&user->awaited->reply_slot) ||
			   sys_trap(SYS_ppoll, (long)&wanted, 1, (long)&at_once, 0, 0, 0) > 0;
	}
	spin_note_outcome(&user->spins, has_come);
	return has_come;
}

const struct letterbox *letterbox_end_call(struct letterbox_user *user)
{
	struct letterbox *letterbox = user->awaited;

	user->awaited = NULL;
	return letterbox && letterbox_close(&letterbox->reply_slot) ? letterbox : NULL;
}
