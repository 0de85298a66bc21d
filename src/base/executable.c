#include "base/executable.h"

#include "base/error.h"
#include "base/sys.h"
#include "base/util.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#define DEFAULT_SEARCH_PATH "/bin:/usr/bin"
/* These are the kernel's limits for scripts. */
#define SCRIPT_LINE_MAX 256
#define SCRIPT_DEPTH_MAX 5

/* A linker puts these among the first. */
#define SEGMENTS_MAX 16

/* The linker defines it: our own ELF header. */
extern const ElfW(Ehdr) __ehdr_start __attribute__((visibility("hidden")));

enum executable_kind {
	EXECUTABLE_UNKNOWN, /* missing, unreadable, or of no format that we know */
	EXECUTABLE_DYNAMIC,
	EXECUTABLE_STATIC,
	EXECUTABLE_STATIC_GO,
	EXECUTABLE_BARE,    /* static, and without a C library */
	EXECUTABLE_FOREIGN, /* for another architecture */
};

union file_start {
	ElfW(Ehdr) elf;
	char text[SCRIPT_LINE_MAX + 1];
};

static bool names_a_loader(int fd, const ElfW(Ehdr) * elf)
{
	ElfW(Phdr) segments[SEGMENTS_MAX];
	const ssize_t length =
		sys_pread(fd, segments, MIN(sizeof(segments), elf->e_phnum * sizeof(*segments)),
			  elf->e_phoff);

	for (ssize_t i = 0; i < length / (ssize_t)sizeof(*segments); i++)
		if (segments[i].p_type == PT_INTERP)
			return true;
	return false;
}

/* Stripping leaves the names of sections. */
static bool has_section(int fd, const ElfW(Ehdr) * elf, const char *name)
{
	ElfW(Shdr) table;
	char names[2048];

	if (sys_pread(fd, &table, sizeof(table), elf->e_shoff + elf->e_shstrndx * sizeof(table)) !=
	    sizeof(table))
		return false;

	const ssize_t length =
		sys_pread(fd, names, MIN(sizeof(names), table.sh_size), table.sh_offset);

	return length > 0 && memmem(names, (size_t)length, name, strlen(name) + 1);
}

static enum executable_kind elf_kind(int fd, const ElfW(Ehdr) * elf, const char *path)
{
	if (elf->e_ident[EI_CLASS] != __ehdr_start.e_ident[EI_CLASS] ||
	    elf->e_machine != __ehdr_start.e_machine)
		return EXECUTABLE_FOREIGN;
	/* The loader itself names none, and does honour LD_PRELOAD. */
	if (names_a_loader(fd, elf) || has_prefix(basename(path), "ld-linux"))
		return EXECUTABLE_DYNAMIC;
	if (has_section(fd, elf, ".go.buildinfo"))
		return EXECUTABLE_STATIC_GO;
	return has_section(fd, elf, ".init") ? EXECUTABLE_STATIC : EXECUTABLE_BARE;
}

static bool get_status(const char *path, struct stat *status)
{
	return sys_direct(SYS_newfstatat, AT_FDCWD, path, status, 0) == 0;
}

static bool may_execute(const char *path)
{
	return sys_direct(SYS_faccessat, AT_FDCWD, path, X_OK) == 0;
}

bool executable_locate(const char *name, char path[PATH_MAX])
{
	const char *folder = getenv("PATH");
	struct stat info = { 0 };
	bool exists = false;

	if (strchr(name, '/'))
		return snprintf(path, PATH_MAX, "%s", name) < PATH_MAX && get_status(path, &info);
	for (folder = folder ? folder : DEFAULT_SEARCH_PATH;; folder++) {
		const int length = (int)strcspn(folder, ":");
		char trial[PATH_MAX];

		if (snprintf(trial, sizeof(trial), "%.*s%s%s", length, folder, length ? "/" : "",
			     name) < PATH_MAX &&
		    get_status(trial, &info) && S_ISREG(info.st_mode)) {
			memcpy(path, trial, PATH_MAX);
			exists = true;
			if (may_execute(path))
				return true;
		}
		folder += length;
		if (!*folder)
			return exists;
	}
}

/* Opening a device or a pipe would have effects. */
static int open_program(const char *path)
{
	struct stat status = { 0 };

	if (!get_status(path, &status) || !S_ISREG(status.st_mode) || !may_execute(path))
		return -1;
	return sys_open(path, O_RDONLY | O_CLOEXEC);
}

/* While `*path` names a script, moves it on to the interpreter. */
static enum executable_kind inspect(const char **path, char interpreter[SCRIPT_LINE_MAX])
{
	enum executable_kind kind = EXECUTABLE_UNKNOWN;

	for (int depth = 0, fd; depth < SCRIPT_DEPTH_MAX && (fd = open_program(*path)) >= 0;
	     depth++) {
		union file_start start = { .text = "" };

		if (sys_read(fd, start.text, SCRIPT_LINE_MAX) >= (ssize_t)sizeof(start.elf) &&
		    memcmp(start.text, ELFMAG, SELFMAG) == 0)
			kind = elf_kind(fd, &start.elf, *path);
		sys_close(fd);
		if (!has_prefix(start.text, "#!") ||
		    sscanf(start.text + 2, "%255s", interpreter) != 1)
			break;
		*path = interpreter;
	}
	return kind;
}

static const char *privilege_of(const char *path)
{
	struct stat status = { 0 };

	if (!get_status(path, &status) || !S_ISREG(status.st_mode))
		return NULL;
	if (status.st_mode & S_ISUID)
		return "is setuid";
	if ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP))
		return "is setgid";
	if (sys_direct(SYS_getxattr, path, "security.capability", NULL, 0) > 0)
		return "has file capabilities";
	return NULL;
}

/* A bare child is taken for a loader, as Valgrind's tools are, whose program gets the library.
 * Root's scripts often run mount and its like, which give root nothing.
 * The filter would take a setuid program's privileges. */
bool executable_check(const char *path, bool is_command)
{
	char interpreter[SCRIPT_LINE_MAX];
	const enum executable_kind kind = inspect(&path, interpreter);
	const char *privilege = privilege_of(path);

	if (kind == EXECUTABLE_FOREIGN)
		log_warning("warning: %s is built for another architecture than verbfab" NO_DEVICES
			    "build both for the same one",
			    path);
	else if (kind == EXECUTABLE_STATIC || (kind == EXECUTABLE_BARE && is_command))
		log_warning("warning: %s is statically linked and loads no library" NO_DEVICES
			    "link it dynamically",
			    path);
	else if (privilege && (is_command || geteuid() != 0))
		log_warning("warning: %s %s: whenever that gives it privileges the loader ignores "
			    "LD_PRELOAD" NO_DEVICES "run a plain copy of the file",
			    path, privilege);
	return kind == EXECUTABLE_STATIC_GO && !privilege;
}
