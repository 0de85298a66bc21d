/* uapi/file.h: an open file under /dev/infiniband.
 * Operations return 0 or -errno. After -EINPROGRESS the same call is made again a little later. */
#pragma once

#include "net/fabric.h"
#include "uapi/call.h"

/* What uapi/failing keeps of a file's earlier commands. */
struct failing_state {
	uint64_t unfinished; /* a bit for each verb that is in progress */
	uint32_t verb, form;
	int status;
	bool is_probe;
};

struct ufile {
	const struct ufile_ops *ops;
	struct node *node;
	struct device *device; /* NULL for a file that serves the whole node */
	uint32_t id;	       /* never 0 */
	int our_end;	       /* hangs up once no process holds the program's descriptor */
	struct failing_state failing;
};

struct ufile_ops {
	const char *name; /* without the unit number */
	size_t bytes;	  /* of the structure that begins with struct ufile */
	/* Sets `our_end`, and returns the descriptor for the program, or -errno. A raw system call
	 * may do anything to that descriptor, so it must lead to nothing that others rely on. */
	int (*open)(struct ufile *file, uint32_t unit);
	int (*write)(struct ufile *file, struct call *call);
	/* The program has closed a descriptor that call_give_fd gave it. */
	void (*forget_fd)(struct ufile *file, uint32_t id);
	int (*close)(struct ufile *file);
};

/* `name` is like "uverbs0". Returns the descriptor for the program, or -errno. */
int ufile_open(struct node *node, const char *name, uint32_t id, struct ufile **opened);
/* Frees the file when it returns 0. */
int ufile_close(struct ufile *file);
