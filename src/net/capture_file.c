#include "net/capture_file.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

/* Only a pipe whose reader lags ever touches more than a batch of this. */
#define BACKLOG_BYTES (64 << 20)
#define BATCH_BYTES (256 << 10)
#define READER_PATIENCE_MS 2000

static const char SLOW_READER[] = "its reader is too slow; capture to a file instead";

static void await_room(struct capture_file *file, bool awaits)
{
	if (awaits && !file->awaits_room)
		awaits = loop_add(file->loop, &file->watch, EPOLLOUT) == 0;
	else if (!awaits && file->awaits_room)
		loop_remove(file->loop, &file->watch);
	file->awaits_room = awaits;
}

static void disconnect(struct capture_file *file)
{
	await_room(file, false);
	if (file->watch.fd >= 0)
		close(file->watch.fd);
	free(file->backlog);
	file->watch.fd = -1;
	file->backlog = NULL;
	file->begin = file->end = 0;
}

static void stop(struct capture_file *file, const char *why)
{
	if (file->stopped)
		return;
	file->stopped = why;
	log_warning("the capture to %s has stopped, but traffic goes on: %s", file->name, why);
	timer_arm_after(&file->loop->timers, file->service_flags, 0);
}

static const char *explain_failure(int code)
{
	switch (code) {
	case ENOSPC:
		return "the disk is full (no space left on device); make room, or choose another "
		       "file";
	case EDQUOT:
		return "the disk quota is used up; make room, or choose another file";
	case EFBIG:
		return "the file is too large; raise `ulimit -f`, or capture less";
	case EPIPE:
		return "its reader has gone";
	default:
		return strerror(code);
	}
}

/* Readers reject a file that ends inside a packet. A regular file's backlog begins with one, or
 * is the preamble alone. */
static void cut_torn_packet(struct capture_file *file)
{
	if (!S_ISREG(file->identity.st_mode))
		return;
	file->written_bytes -= file->begin;
	if (file->written_bytes)
		file->written_bytes += capture_record_boundary(file->backlog, file->begin);
	if (ftruncate(file->watch.fd, (off_t)file->written_bytes))
		log_warning("%s may end inside a packet: %m", file->name);
}

void capture_file_flush(struct capture_file *file)
{
	while (capture_file_has_backlog(file)) {
		const ssize_t count =
			write(file->watch.fd, file->backlog + file->begin, file->end - file->begin);

		if (count < 0 && errno == EAGAIN) {
			await_room(file, true);
			return;
		}
		if (count <= 0) {
			stop(file, explain_failure(count ? errno : ENOSPC));
			cut_torn_packet(file);
			break;
		}
		file->begin += (size_t)count;
		file->written_bytes += (size_t)count;
	}
	file->begin = file->end = 0;
	await_room(file, false);
	if (file->stopped)
		disconnect(file);
}

static void room_came(struct watch *watch, uint32_t events UNUSED)
{
	struct capture_file *file = container_of(watch, struct capture_file, watch);

	timer_arm_after(&file->loop->timers, file->service_flags, 0);
}

/* Moving up no more than has been written keeps the cost for each byte constant. */
static bool make_room(struct capture_file *file)
{
	if (file->begin && file->begin >= file->end - file->begin) {
		file->end -= file->begin;
		memmove(file->backlog, file->backlog + file->begin, file->end);
		file->begin = 0;
	}
	return BACKLOG_BYTES - file->end >= CAPTURE_RECORD_MAX;
}

void capture_file_add(struct capture_file *file, const struct packet *packet, struct timespec time)
{
	if (file->stopped)
		return;
	if (!make_room(file)) {
		stop(file, SLOW_READER);
		return;
	}

	const size_t length =
		capture_record_packet(file->format, packet, time, file->backlog + file->end);

	if (!length)
		stop(file, "it is for Ethernet, and the fabric now has InfiniBand; capture again");
	file->end += length;
	if (file->end >= BATCH_BYTES && !file->awaits_room)
		capture_file_flush(file);
	else if (!timer_armed(file->service_flags))
		timer_arm_after(&file->loop->timers, file->service_flags, 0);
}

static int claim(int fd, const char *name, struct stat *identity, struct error *err)
{
	if (fstat(fd, identity))
		return fail(err, errno, "cannot examine %s: %m", name);
	if (S_ISCHR(identity->st_mode))
		return 0;
	if (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail(err, EINVAL,
			    "%s is locked, as by another fabric's capture; choose another file",
			    name);
	if (S_ISREG(identity->st_mode) && ftruncate(fd, 0))
		return fail(err, errno, "cannot empty %s: %m; choose another file", name);
	return 0;
}

struct capture_file *capture_file_open(struct loop *loop, struct timer *service_flags, int fd,
				       const char *name, enum capture_format format,
				       struct error *err)
{
	struct capture_file *file = malloc(sizeof(*file));

	if (!file) {
		close(fd);
		fail(err, ENOMEM, "out of memory for the capture");
		return NULL;
	}
	*file = (struct capture_file){ .name = strdup(name),
				       .loop = loop,
				       .service_flags = service_flags,
				       .watch = { fd, room_came },
				       .format = format,
				       .backlog = malloc(BACKLOG_BYTES) };
	if (!file->name || !file->backlog) {
		fail(err, ENOMEM, "out of memory for the capture");
	} else if (claim(fd, name, &file->identity, err) == 0) {
		file->end = capture_record_preamble(format, file->backlog);
		capture_file_flush(file);
		return file;
	}
	capture_file_close(file, 0);
	return NULL;
}

void capture_file_close(struct capture_file *file, uint64_t deadline_ns)
{
	struct pollfd room = { .fd = file->watch.fd, .events = POLLOUT };

	capture_file_flush(file);
	while (capture_file_has_backlog(file) && clock_now_ns() < deadline_ns &&
	       poll(&room, 1, READER_PATIENCE_MS) > 0)
		capture_file_flush(file);
	if (capture_file_has_backlog(file))
		stop(file, SLOW_READER);
	disconnect(file);
	free(file->name);
	free(file);
}
