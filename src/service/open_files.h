/* service/open_files.h: keeps each device file open until no process holds it any more. */
#pragma once

#include "base/message.h"
#include "base/pool.h"
#include "uapi/file.h"

struct open_files {
	struct loop *loop;
	struct pool pool;
	uint32_t last_generation;
	void (*closed)(struct open_files *files);
};

void open_files_init(struct open_files *files, struct loop *loop,
		     void (*closed)(struct open_files *files));
void open_files_destroy(struct open_files *files);

/* Returns the program's descriptor, whose last close ends the file, or -errno. */
int open_files_open(struct open_files *files, struct node *node, uint32_t opener, const char *name,
		    struct ufile **opened);
/* NULL if it is unknown or being closed. */
struct ufile *open_files_find(const struct open_files *files, uint32_t id);
/* Closes the file now if nobody holds it. Returns 0 or -EINPROGRESS. */
int open_files_check(struct open_files *files, uint32_t id);
/* Whether a file that this process opened is still held. It searches. */
bool open_files_has_any_of(const struct open_files *files, uint32_t opener);

/* The next wait of something that keeps giving -EINPROGRESS; the first follows 0. */
static inline uint64_t retry_delay_ns(uint64_t previous_ns)
{
	return MIN(MAX(2 * previous_ns, 20 * NS_PER_US), 5 * NS_PER_MS);
}
