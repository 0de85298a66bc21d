#include "service/waits/blocked_call.h"

#include "base/util.h"
#include "service/proc.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DESCRIPTORS_MAX 4096U /* of one wait, beyond which the rest count as unknown */
#define EPOLL_DEPTH_MAX 2
#define CALL_ARGUMENTS 6

static const struct blocking_call {
	long number;
	enum call_kind kind;
	uint8_t timeout_at; /* the index of that argument, or 0 if it has none */
	bool is_in_ms;	    /* otherwise it is a pointer */
} blocking_calls[] = {
	{ .number = SYS_read, CALL_READ },
	{ .number = SYS_readv, CALL_READ },
	{ .number = SYS_recvfrom, CALL_READ },
	{ .number = SYS_recvmsg, CALL_READ },
	{ .number = SYS_recvmmsg, CALL_READ },
	{ .number = SYS_accept, CALL_READ },
	{ .number = SYS_accept4, CALL_READ },
	{ .number = SYS_write, CALL_WRITE },
	{ .number = SYS_writev, CALL_WRITE },
	{ .number = SYS_sendto, CALL_WRITE },
	{ .number = SYS_sendmsg, CALL_WRITE },
	{ .number = SYS_sendmmsg, CALL_WRITE },
	{ .number = SYS_sendfile, CALL_WRITE },
	{ .number = SYS_connect, CALL_WRITE },
	{ .number = SYS_openat, CALL_OPEN },
	{ .number = SYS_sched_yield, CALL_NONE },
	{ SYS_ppoll, CALL_POLL, .timeout_at = 2 },
	{ SYS_pselect6, CALL_SELECT, .timeout_at = 4 },
	{ SYS_epoll_pwait, CALL_EPOLL, .timeout_at = 3, .is_in_ms = true },
	{ SYS_futex, CALL_FUTEX, .timeout_at = 3 },
	{ .number = SYS_nanosleep, CALL_SLEEP },
	{ .number = SYS_clock_nanosleep, CALL_SLEEP },
#ifdef SYS_epoll_pwait2
	{ SYS_epoll_pwait2, CALL_EPOLL, .timeout_at = 3 },
#endif
#ifdef SYS_poll
	{ SYS_poll, CALL_POLL, .timeout_at = 2, .is_in_ms = true },
	{ SYS_select, CALL_SELECT, .timeout_at = 4 },
	{ SYS_epoll_wait, CALL_EPOLL, .timeout_at = 3, .is_in_ms = true },
#endif
};

static bool has_room(struct blocked_call *call)
{
	const bool is_full = call->descriptors++ >= DESCRIPTORS_MAX;

	call->is_incomplete |= is_full;
	return !is_full;
}

static void follow(struct blocked_call *call, struct awaited awaited, int depth);

static void follow_members(struct blocked_call *call, uint32_t fd, int depth)
{
	char line[256];

	(void)snprintf(line, sizeof(line), "fdinfo/%u", fd);

	const int opened = openat(call->directory, line, O_RDONLY | O_CLOEXEC);
	FILE *info = opened < 0 ? NULL : fdopen(opened, "r");

	if (!info) {
		if (opened >= 0)
			close(opened);
		call->is_incomplete = true;
		return;
	}
	while (fgets(line, sizeof(line), info) && has_room(call))
		if (has_prefix(line, "tfd:"))
			follow(call,
			       (struct awaited){
				       .fd = (uint32_t)proc_number_after(line, "tfd:", 10),
				       .is_read = proc_number_after(line, "events:", 16) & POLLIN,
				       .inode = proc_number_after(line, " ino:", 16) },
			       depth);
	(void)fclose(info);
}

/* A member of an epoll set comes with its inode, since it outlives the number that it had. */
static void follow(struct blocked_call *call, struct awaited awaited, int depth)
{
	char name[32], link[64] = "";

	(void)snprintf(name, sizeof(name), "fd/%u", awaited.fd);
	/* The link's text says enough, whereas a stat of just any file could wait for its server.
	 */
	if (readlinkat(call->directory, name, link, sizeof(link) - 1) > 0 &&
	    strcmp(link, "anon_inode:[eventpoll]") == 0 && depth < EPOLL_DEPTH_MAX) {
		follow_members(call, awaited.fd, depth + 1);
		return;
	}
	awaited.link = link;
	awaited.inode = awaited.inode ?: proc_link_inode(link);
	call->visit(call, &awaited);
}

void blocked_call_follow(struct blocked_call *call, uint32_t fd, bool is_read)
{
	if (has_room(call))
		follow(call, (struct awaited){ .fd = fd, .is_read = is_read }, 0);
}

static bool read_memory(struct blocked_call *call, uint64_t address, void *data, size_t bytes)
{
	const bool is_read = pread(call->memory_fd, data, bytes, (off_t)address) == (ssize_t)bytes;

	call->is_incomplete |= !is_read;
	return is_read;
}

static void follow_poll(struct blocked_call *call, uint64_t address, uint32_t count)
{
	struct pollfd entries[DESCRIPTORS_MAX + 1];

	count = MIN(count, DESCRIPTORS_MAX + 1);
	if (!read_memory(call, address, entries, count * sizeof(*entries)))
		return;
	for (uint32_t i = 0; i < count; i++)
		if (entries[i].fd >= 0)
			blocked_call_follow(call, (uint32_t)entries[i].fd,
					    entries[i].events & POLLIN);
}

static void follow_set(struct blocked_call *call, uint64_t address, uint32_t count, bool is_read)
{
	uint64_t set[DESCRIPTORS_MAX / 64];

	call->is_incomplete |= count >= DESCRIPTORS_MAX;
	count = MIN(count, DESCRIPTORS_MAX);
	if (!address || !read_memory(call, address, set, align_up(count, 64) / 8))
		return;
	for (uint32_t fd = 0; fd < count; fd++)
		if (set[fd / 64] >> fd % 64 & 1)
			blocked_call_follow(call, fd, is_read);
}

static void follow_call(struct blocked_call *call, const uint64_t *arguments)
{
	switch (call->kind) {
	case CALL_READ:
	case CALL_WRITE:
	case CALL_EPOLL:
		blocked_call_follow(call, (uint32_t)arguments[0], call->kind != CALL_WRITE);
		break;
	case CALL_POLL:
		follow_poll(call, arguments[0], (uint32_t)arguments[1]);
		break;
	case CALL_SELECT:
		follow_set(call, arguments[1], (uint32_t)arguments[0], true);
		follow_set(call, arguments[2], (uint32_t)arguments[0], false);
		break;
	default:
		break;
	}
}

bool blocked_call_read(struct blocked_call *call)
{
	struct blocking_call known = { .kind = CALL_OTHER };
	uint64_t arguments[CALL_ARGUMENTS];
	char line[256], *next;

	if (!proc_read_line(call->directory, "syscall", line, sizeof(line)))
		return false;

	/* The line is "running", or -1 outside a call, or the call's number and its arguments. */
	const long number = strtol(line, &next, 10);

	if (next == line || number < 0) {
		call->kind = CALL_NONE;
		return true;
	}
	for (size_t i = 0; i < CALL_ARGUMENTS; i++)
		arguments[i] = strtoull(next, &next, 16);
	for (size_t i = 0; i < ARRAY_SIZE(blocking_calls); i++)
		if (blocking_calls[i].number == number)
			known = blocking_calls[i];

	const uint64_t timeout = arguments[known.timeout_at];

	call->kind = known.kind;
	call->is_timed = known.timeout_at && (known.is_in_ms ? (int)timeout >= 0 : timeout != 0);
	follow_call(call, arguments);
	return true;
}
