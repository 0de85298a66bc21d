#include "preload/redirect.h"

#include "base/sys.h"
#include "preload/device.h"
#include "preload/settings.h"
#include "uapi/sysfs/names.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/sysmacros.h>

#define LINK_TARGET_MAX 256
#define LINK_DEPTH_MAX 4
/* Stands in for a path into the tree that is too long to name anything there. */
#define MISSING_PATH "/proc/self/missing"

/* Resolves a path by hand, because links and ".." lead out of the tree and into it again.
 * Only the tree's links are read: the host's part of the path is taken as spelled. */
struct walk {
	char *real; /* the node's root, and then `view` */
	char *view; /* "" for the root directory */
	size_t length, capacity;
	bool entered; /* the path has been in the tree */
	bool too_long;
};

static void append(struct walk *walk, const char *text, size_t length)
{
	if (walk->length + length >= walk->capacity) {
		walk->too_long = true;
		return;
	}
	memcpy(walk->view + walk->length, text, length);
	walk->length += length;
	walk->view[walk->length] = '\0';
}

static void drop_last_name(struct walk *walk)
{
	const char *slash = strrchr(walk->view, '/');

	walk->length = slash ? (size_t)(slash - walk->view) : 0;
	walk->view[walk->length] = '\0';
}

/* The steps return false where the walk ends early, and leave the verdict to the kernel. */
static bool step_up(struct walk *walk)
{
	if (tree_owns(walk->view)) {
		append(walk, "/", 1);
		if (syscall(SYS_faccessat, AT_FDCWD, walk->real, F_OK) != 0)
			return false;
		drop_last_name(walk);
	}
	drop_last_name(walk);
	return true;
}

static bool walk_path(struct walk *walk, const char *path, bool follow_last, int depth);

static bool follow_link(struct walk *walk, int depth)
{
	char target[LINK_TARGET_MAX];
	long length = syscall(SYS_readlinkat, AT_FDCWD, walk->real, target, sizeof(target) - 1);

	if (length <= 0 || depth == LINK_DEPTH_MAX)
		return true;
	target[length] = '\0';
	drop_last_name(walk);
	return walk_path(walk, target, true, depth + 1);
}

static bool step(struct walk *walk, const char *name, size_t length, bool follow, int depth)
{
	if (length == 0 || (length == 1 && name[0] == '.'))
		return true;
	if (length == 2 && has_prefix(name, ".."))
		return step_up(walk);
	append(walk, "/", 1);
	append(walk, name, length);
	if (walk->too_long || !tree_owns(walk->view))
		return true;
	walk->entered = true;
	return !follow || follow_link(walk, depth);
}

static bool walk_path(struct walk *walk, const char *path, bool follow_last, int depth)
{
	while (!walk->too_long) {
		size_t length = strcspn(path, "/");
		const char *rest = path + length;

		if (!step(walk, path, length, follow_last || *rest, depth))
			return false;
		if (!*rest) {
			/* A final "/" or "/." asks for a directory. */
			if (length == 0 || strcmp(path, ".") == 0)
				append(walk, "/", 1);
			return true;
		}
		if (depth == 0 && !tree_owns(walk->view) && !tree_mentioned(rest)) {
			append(walk, rest, strlen(rest));
			return true;
		}
		path = rest + 1;
	}
	return false;
}

/* False if the path cannot concern the tree. */
static bool start_walk(struct walk *walk, struct redirect *to, int dirfd)
{
	char other_way[TREE_ROOT_MAX];
	const char *root = tree_root(other_way);
	size_t root_length = strlen(root);

	if (root_length >= sizeof(to->buffer))
		return false;
	*walk = (struct walk){ .real = to->buffer,
			       .view = to->buffer + root_length,
			       .capacity = sizeof(to->buffer) - root_length };
	walk->view[0] = '\0';
	if (to->path[0] != '/') {
		char real[TREE_PATH_MAX];

		if (!tree_real_directory(dirfd, real))
			return false;
		const char *view = tree_view(real);

		walk->entered = view != NULL;
		if (strcmp(real, "/") != 0)
			append(walk, view ? view : real, strlen(view ? view : real));
	}
	memcpy(walk->real, root, root_length);
	return walk->entered || tree_mentioned(to->path);
}

/* Only the files of ports change. The service knows them by their names in the class. */
static void refresh_if_live(const char *view)
{
	static const char class_name[] = "/infiniband/";
	const char *inside = has_prefix(view, SYSFS_PCI_DIR) ? strstr(view, class_name) : NULL;
	const char *port = inside ? strstr(inside, "/ports/") : NULL;
	const char *file = port ? strchr(port + strlen("/ports/"), '/') : NULL;
	char path[LINK_TARGET_MAX];

	if (!file || !file[1])
		return;
	size_t length = (size_t)snprintf(path, sizeof(path), SYSFS_CLASS_DIR "/%s",
					 inside + strlen(class_name));

	if (length >= sizeof(path))
		return;
	if (path[length - 1] == '/')
		path[length - 1] = '\0';
	device_refresh_path(path);
}

static bool read_device_number(const char *real, dev_t *number)
{
	char text[32] = "";
	char *colon;
	int fd = sys_open(real, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return false;
	sys_read(fd, text, sizeof(text) - 1);
	sys_close(fd);
	uint32_t major = (uint32_t)strtoul(text, &colon, 10);

	if (*colon != ':')
		return false;
	*number = makedev(major, (uint32_t)strtoul(colon + 1, NULL, 10));
	return true;
}

static void finish_walk(const struct walk *walk, struct redirect *to)
{
	if (walk->too_long) {
		to->path = MISSING_PATH;
	} else if (!tree_owns(walk->view)) {
		to->path = walk->length ? walk->view : "/";
	} else {
		bool is_device = has_prefix(walk->view, DEVICE_DIR "/") &&
				 read_device_number(walk->real, &to->device);

		to->place = is_device ? PLACE_DEVICE : PLACE_TREE;
		to->path = walk->real;
		to->view = walk->view;
		refresh_if_live(walk->view);
	}
}

static __attribute__((noinline)) void resolve(struct redirect *to, int dirfd, int at_flags)
{
	int saved_errno = errno;
	struct walk walk;

	if (start_walk(&walk, to, dirfd)) {
		walk_path(&walk, to->path, !(at_flags & AT_SYMLINK_NOFOLLOW), 0);
		if (walk.entered)
			finish_walk(&walk, to);
	}
	errno = saved_errno;
}

const char *redirect(struct redirect *to, int dirfd, const char *path, int at_flags)
{
	to->place = PLACE_HOST;
	to->path = path;
	if (!settings_get() || path_is_empty(path))
		return path;
	if (unlikely(tree_mentioned(path) || (path[0] != '/' && tree_may_hold(dirfd))))
		resolve(to, dirfd, at_flags);
	return to->path;
}
