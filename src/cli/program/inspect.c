#include "cli/program/inspect.h"

#include "base/error.h"

#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DEFAULT_SEARCH_PATH "/bin:/usr/bin"
/* As in the kernel. */
#define SCRIPT_LINE_MAX 256
#define SCRIPT_DEPTH_MAX 5

#define NO_DEVICES ", so it will not see verbfab's devices; "
#define SECURE_MODE                                                                                \
	": whenever that gives it privileges the loader ignores LD_PRELOAD" NO_DEVICES             \
	"run a plain copy of the file"

/* The linker defines it: this program's own ELF header. */
extern const ElfW(Ehdr) __ehdr_start;

union file_start {
	ElfW(Ehdr) elf;
	char text[SCRIPT_LINE_MAX + 1];
};

bool inspect_locate(const char *name, char path[PATH_MAX])
{
	const char *folder = getenv("PATH");
	struct stat info;
	bool exists = false;

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && stat(path, &info) == 0;
	for (folder = folder ? folder : DEFAULT_SEARCH_PATH;; folder++) {
		const int length = (int)strcspn(folder, ":");
		char trial[PATH_MAX];

		if (snprintf(trial, sizeof(trial), "%.*s%s%s", length, folder, length ? "/" : "",
			     name) < PATH_MAX &&
		    stat(trial, &info) == 0 && S_ISREG(info.st_mode)) {
			memcpy(path, trial, PATH_MAX);
			exists = true;
			if (access(path, X_OK) == 0)
				return true;
		}
		folder += length;
		if (!*folder)
			return exists;
	}
}

bool inspect_is_elf(const char *path)
{
	char magic[SELFMAG];
	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return false;

	const bool is_elf =
		read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;

	close(fd);
	return is_elf;
}

static bool names_a_loader(int fd, const ElfW(Ehdr) * elf)
{
	for (size_t i = 0; i < elf->e_phnum; i++) {
		const off_t offset = (off_t)(elf->e_phoff + i * sizeof(ElfW(Phdr)));
		ElfW(Phdr) segment;

		if (pread(fd, &segment, sizeof(segment), offset) != sizeof(segment))
			break;
		if (segment.p_type == PT_INTERP)
			return true;
	}
	return false;
}

static const char *elf_obstacle(int fd, const ElfW(Ehdr) * elf, const char *path)
{
	if (elf->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
	    elf->e_machine != __ehdr_start.e_machine)
		return "is built for another architecture than verbfab" NO_DEVICES
		       "build both for the same one";
	/* The loader itself names none, and does honour LD_PRELOAD. */
	if (!names_a_loader(fd, elf) && strncmp(basename(path), "ld-linux", 8) != 0)
		return "is statically linked and loads no library" NO_DEVICES "link it dynamically";
	return NULL;
}

static const char *privilege_obstacle(const char *path)
{
	struct stat info;

	if (stat(path, &info))
		return NULL;
	if (info.st_mode & S_ISUID)
		return "is setuid" SECURE_MODE;
	if ((info.st_mode & S_ISGID) && (info.st_mode & S_IXGRP))
		return "is setgid" SECURE_MODE;
	if (getxattr(path, "security.capability", NULL, 0) > 0)
		return "has file capabilities" SECURE_MODE;
	return NULL;
}

/* Returns true for a script, and then replaces `path` with its interpreter. */
static bool inspect_file(char path[PATH_MAX])
{
	union file_start start = { .text = "" };
	const char *obstacle = NULL;
	struct stat info;

	if (stat(path, &info) || !S_ISREG(info.st_mode) || access(path, X_OK))
		return false;

	/* A program may be executable without being readable. */
	const int fd = open(path, O_RDONLY | O_CLOEXEC);

	if (fd >= 0) {
		if (read(fd, start.text, SCRIPT_LINE_MAX) >= (ssize_t)sizeof(start.elf) &&
		    memcmp(start.text, ELFMAG, SELFMAG) == 0)
			obstacle = elf_obstacle(fd, &start.elf, path);
		close(fd);
	}
	if (memcmp(start.text, "#!", 2) == 0)
		return sscanf(start.text + 2, "%255s", path) == 1;
	if (!obstacle)
		obstacle = privilege_obstacle(path);
	if (obstacle)
		log_warning("warning: %s %s", path, obstacle);
	return false;
}

void inspect_warn(const char *path)
{
	char current[PATH_MAX];

	(void)snprintf(current, sizeof(current), "%s", path);
	for (int depth = 0; depth < SCRIPT_DEPTH_MAX && inspect_file(current); depth++)
		;
}
