#include "client/directory.h"

#include "base/clock.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#define OPEN_DIRECTORY (O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC)
#define ELSEWHERE "set " ENV_RUNTIME_DIR " to a directory of your own"
/* Room after the home for a fabric's name and the deepest file in its directory. */
#define PATH_RESERVE 512
/* Begins the name of a directory that is being removed. No fabric's name can. */
#define DEAD_PREFIX ".dead-"
#define REMOVAL_MAX_DEPTH 32
#define LISTING_BYTES 2048
/* Nobody waits longer than this for files to go. */
#define REMOVAL_PATIENCE_NS NS_PER_S
/* Nor does anybody wait at all for more of other fabrics' files than one small fabric has. */
#define SWEEP_MAX_FILES 512
#define LOWEST_PRIORITY 19

/* Under `unshare -r` every user is 0, but /tmp is still shared with the others. */
static unsigned long uid_outside_namespace(unsigned long uid, unsigned long if_unmapped)
{
	unsigned long result = if_unmapped;
	FILE *map = fopen("/proc/self/uid_map", "re");
	char line[128];

	if (!map)
		return uid;
	while (fgets(line, sizeof(line), map)) {
		char *next = line;
		const unsigned long inside = strtoul(next, &next, 10);
		const unsigned long outside = strtoul(next, &next, 10);

		if (uid - inside < strtoul(next, &next, 10))
			result = outside + uid - inside;
	}
	(void)fclose(map);
	return result;
}

/* TMPDIR may differ between two shells of one user, so it counts only where the system's folders
 * are closed. /dev/shm may be tiny. */
static const char *parent_of_home(void)
{
	const char *const usual[] = { "/tmp", "/var/tmp", getenv("TMPDIR"), "/dev/shm" };
	const char *chosen = getenv(ENV_RUNTIME_DIR);

	if (chosen && *chosen)
		return chosen;
	for (size_t i = 0; i < ARRAY_SIZE(usual); i++)
		if (usual[i] && access(usual[i], W_OK | X_OK) == 0)
			return usual[i];
	return usual[0];
}

/* The owner of a folder can put something else in the place of what is in it. Inside a user
 * namespace, root is among the users that have no number. */
static bool is_foreign(const char *path)
{
	struct stat info;

	return stat(path, &info) == 0 && info.st_uid != geteuid() && info.st_uid != 0 &&
	       uid_outside_namespace(info.st_uid, 0) != 0;
}

static int make_directory(const char *path, struct error *err)
{
	const mode_t mask = umask(0);
	const int code = mkdir(path, S_IRWXU) ? errno : 0;

	umask(mask);
	if (code)
		return fail(err, code, "cannot make %s: %s; " ELSEWHERE, path, strerror(code));
	return 0;
}

int directory_open(const char *path, struct error *err)
{
	const int fd = open(path, OPEN_DIRECTORY);
	const int code = errno;
	struct stat info;
	const char *fault = NULL;

	if (fd >= 0 ? fstat(fd, &info) : lstat(path, &info))
		fault = NULL;
	else if (!S_ISDIR(info.st_mode))
		fault = S_ISLNK(info.st_mode) ? "is a symbolic link" : "is not a directory";
	else if (info.st_uid != geteuid())
		fault = "belongs to another user";
	else if (info.st_mode & (S_IRWXG | S_IRWXO))
		fault = "is open to other users";

	if (fault) {
		if (fd >= 0)
			close(fd);
		return fail(err, EPERM, "%s %s; %s, or " ELSEWHERE, path, fault,
			    info.st_uid == geteuid() ? "remove it" : "have its owner remove it");
	}
	return fd >= 0 ? fd : fail(err, code, "cannot open %s: %s", path, strerror(code));
}

int directory_find_home(char home[PATH_MAX], struct error *err)
{
	const char *parent = parent_of_home();
	char absolute[PATH_MAX];

	if (!realpath(parent, absolute))
		return fail(err, EINVAL, "cannot use %s: %s; " ELSEWHERE, parent, strerror(errno));
	if (is_foreign(absolute))
		return fail(
			err, EPERM,
			"%s belongs to another user, who could replace your fabrics; " ELSEWHERE,
			absolute);
	if (snprintf(home, PATH_MAX, "%s/verbfab-%lu", absolute,
		     uid_outside_namespace(geteuid(), geteuid())) >= PATH_MAX - PATH_RESERVE)
		return fail(err, EINVAL, "the path %.60s... is too long; " ELSEWHERE, absolute);

	const int status = make_directory(home, err);

	if (status && status != -EEXIST)
		return status;

	const int fd = directory_open(home, err);

	return fd < 0 ? fd : close(fd);
}

static bool still_names(const char *path, int directory)
{
	struct stat held, named;

	return fstat(directory, &held) == 0 && lstat(path, &named) == 0 &&
	       held.st_dev == named.st_dev && held.st_ino == named.st_ino;
}

struct removal {
	uint64_t deadline_ns;
	uint64_t allowance; /* of files */
	int top;
	dev_t device;
	bool has_lifted;
	bool only_counts;
	bool spares_names; /* it touches no directory that still has a fabric's name */
	bool is_late;	   /* it has run out of time or allowance */
};

static struct removal removal_in_foreground(uint64_t allowance)
{
	return (struct removal){ .deadline_ns = clock_now_ns() + REMOVAL_PATIENCE_NS,
				 .allowance = allowance };
}

static void empty_directory(struct removal *removal, int directory, int depth);

/* Each level takes a descriptor and some stack. What lies too deep moves up, for another pass. */
static void lift(struct removal *removal, int parent, const char *name)
{
	char lifted[32];
	struct stat info;

	if (removal->only_counts || fstatat(parent, name, &info, AT_SYMLINK_NOFOLLOW))
		return;
	(void)snprintf(lifted, sizeof(lifted), DEAD_PREFIX "%ju", (uintmax_t)info.st_ino);
	removal->has_lifted |= renameat(parent, name, removal->top, lifted) == 0;
}

/* Follows no link, and enters no other file system. */
static void descend(struct removal *removal, int parent, const char *name, int depth)
{
	const int fd = depth < REMOVAL_MAX_DEPTH ? openat(parent, name, OPEN_DIRECTORY) : -1;
	struct stat info;

	if (fd < 0) {
		if (depth > 1 && (depth == REMOVAL_MAX_DEPTH || errno == EMFILE))
			lift(removal, parent, name);
		return;
	}
	if (fstat(fd, &info) == 0 && info.st_dev == removal->device)
		empty_directory(removal, fd, depth);
	close(fd);
}

static void remove_entry(struct removal *removal, int parent, const struct dirent64 *entry,
			 int depth)
{
	if (removal->is_late || strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
		return;
	if (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN)
		descend(removal, parent, entry->d_name, depth + 1);
	if (!removal->only_counts && unlinkat(parent, entry->d_name, 0))
		unlinkat(parent, entry->d_name, AT_REMOVEDIR);
	removal->is_late = removal->is_late || --removal->allowance == 0 ||
			   clock_now_ns() > removal->deadline_ns;
}

/* This takes neither memory nor a descriptor, since a fabric may be ending for lack of them. */
static void empty_directory(struct removal *removal, int directory, int depth)
{
	_Alignas(struct dirent64) char entries[LISTING_BYTES];

	lseek(directory, 0, SEEK_SET);
	while (!removal->is_late) {
		const ssize_t length = getdents64(directory, entries, sizeof(entries));

		if (length <= 0)
			break;
		for (ssize_t at = 0; at < length;) {
			const struct dirent64 *entry = (const struct dirent64 *)(entries + at);

			remove_entry(removal, directory, entry, depth);
			at += entry->d_reclen;
		}
	}
}

/* The directory gives up its name first, so that a new fabric can have it at once. */
static void remove_locked(struct removal *removal, int directory, const char *home,
			  const char *path)
{
	char dead[PATH_MAX];
	struct stat info;

	if (fstat(directory, &info) || snprintf(dead, sizeof(dead), "%s/" DEAD_PREFIX "%ju", home,
						(uintmax_t)info.st_ino) >= PATH_MAX)
		return;
	/* A service may have been killed while it removed its own. */
	if (!still_names(path, directory) || rename(path, dead) == 0)
		path = dead;
	if (!still_names(path, directory))
		return;
	removal->top = directory;
	removal->device = info.st_dev;
	if (removal->allowance <= SWEEP_MAX_FILES) {
		struct removal trial = *removal;

		trial.only_counts = true;
		empty_directory(&trial, directory, 0);
		removal->is_late = trial.is_late;
	}
	do {
		removal->has_lifted = false;
		empty_directory(removal, directory, 0);
	} while (removal->has_lifted);
	rmdir(path);
}

static void remove_if_dead(struct removal *removal, const char *home, const char *name)
{
	char path[PATH_MAX];

	if (((name[0] == '.' || removal->spares_names) && !has_prefix(name, DEAD_PREFIX)) ||
	    snprintf(path, sizeof(path), "%s/%s", home, name) >= PATH_MAX)
		return;

	const int fd = open(path, OPEN_DIRECTORY);

	if (fd < 0)
		return;
	if (flock(fd, LOCK_EX | LOCK_NB) == 0)
		remove_locked(removal, fd, home, path);
	close(fd);
}

static void sweep(struct removal *removal, const char *home)
{
	DIR *listing = opendir(home);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		remove_if_dead(removal, home, entry->d_name);
	closedir(listing);
}

/* Leaves the rest to an orphan that holds nothing of ours, so that nobody waits for it. It removes
 * only what has given up its name. If it is killed, the next sweep goes on. */
static void finish_in_background(const char *home)
{
	const pid_t child = fork();

	if (child > 0)
		waitpid(child, NULL, 0);
	if (child != 0)
		return;
	closefrom(0);
	setsid();
	if (chdir("/") == 0 && fork() == 0) {
		sigset_t none;

		sigemptyset(&none);
		sigprocmask(SIG_SETMASK, &none, NULL);
		setpriority(PRIO_PROCESS, 0, LOWEST_PRIORITY);
		sweep(&(struct removal){ .deadline_ns = UINT64_MAX,
					 .allowance = UINT64_MAX,
					 .spares_names = true },
		      home);
	}
	_exit(EXIT_SUCCESS);
}

void directory_remove(int directory, const char *path)
{
	struct removal removal = removal_in_foreground(UINT64_MAX);
	char home[PATH_MAX];

	(void)snprintf(home, sizeof(home), "%.*s", (int)(basename(path) - path), path);
	remove_locked(&removal, directory, home, path);
	if (!removal.is_late)
		return;
	flock(directory, LOCK_UN);
	finish_in_background(home);
}

void directory_sweep(const char *home)
{
	struct removal removal = removal_in_foreground(SWEEP_MAX_FILES);

	sweep(&removal, home);
	if (removal.is_late)
		finish_in_background(home);
}

/* Another's sweep may take the directory between its making and its locking. */
int directory_claim(const char *home, const char *path, struct error *err)
{
	directory_sweep(home);

	const int status = make_directory(path, err);

	if (status)
		return status == -EEXIST ? -EAGAIN : status;

	const int fd = directory_open(path, err);

	if (fd == -ENOENT)
		return -EAGAIN;
	if (fd < 0) {
		rmdir(path);
		return fd;
	}

	const int code = flock(fd, LOCK_EX | LOCK_NB) ? errno : still_names(path, fd) ? 0 : EAGAIN;

	if (!code)
		return fd;
	close(fd);
	return fail(err, code, "cannot lock %s: %s; " ELSEWHERE, path, strerror(code));
}

const char *directory_fabric_name(const char *path)
{
	return basename(path);
}

bool directory_is_private(const char *path)
{
	return has_prefix(basename(path), FABRIC_PRIVATE_PREFIX);
}

static int open_socket(int directory, const char *name, int type, bool listens)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	const struct sockaddr *generic = (const struct sockaddr *)&address;
	const int fd = socket(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);

	if (fd < 0)
		return -errno;
	/* An address has room for only 107 bytes. */
	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/%s", directory,
		       name);
	if (listens ? bind(fd, generic, sizeof(address)) ||
			      fchmodat(directory, name, S_IRUSR | S_IWUSR, 0) ||
			      listen(fd, SOMAXCONN)
		    : connect(fd, generic, sizeof(address))) {
		const int code = errno;

		close(fd);
		return -code;
	}
	return fd;
}

int directory_listen(int directory, const char *name, int type)
{
	return open_socket(directory, name, type, true);
}

int directory_connect(int directory, const char *name, int type)
{
	return open_socket(directory, name, type, false);
}
