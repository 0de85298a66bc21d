/* net/capture_file.h: one capture file or pipe. Where it cannot go on, it stops and says why. */
#pragma once

#include "base/error.h"
#include "base/list.h"
#include "base/loop.h"
#include "net/capture_record.h"

#include <sys/stat.h>

struct capture_file {
	struct list link;
	uint32_t holders;
	char *name;
	const char *stopped; /* why; NULL while it takes packets */
	uint64_t written_bytes;

	struct loop *loop;
	struct timer *
		service_flags; /* armed when there is something to write, or the file has stopped */
	struct watch watch;    /* the descriptor is -1 once closed */
	bool awaits_room;
	struct stat identity;
	enum capture_format format;
	uint8_t *backlog;
	size_t begin, end; /* of what is yet to be written */
};

/* Takes over `fd`, and empties a regular file. NULL on failure. */
struct capture_file *capture_file_open(struct loop *loop, struct timer *service_flags, int fd,
				       const char *name, enum capture_format format,
				       struct error *err);
/* Waits for a reader that still takes data, but not beyond the deadline. */
void capture_file_close(struct capture_file *file, uint64_t deadline_ns);

void capture_file_add(struct capture_file *file, const struct packet *packet, struct timespec time);
/* Writes what it can without waiting. */
void capture_file_flush(struct capture_file *file);

static inline bool capture_file_has_backlog(const struct capture_file *file)
{
	return file->begin < file->end;
}
