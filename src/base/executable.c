#include "base/executable.h"

#include "base/error.h"
#include "base/netdev.h"
#include "base/sys.h"
#include "base/util.h"

#include <link.h>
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

/* Stripping leaves the names of sections. Only a static program pays for the buffer. */
static __attribute__((noinline)) bool has_section(int fd, const ElfW(Ehdr) * elf, const char *name)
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
	if (names_a_loader(fd, elf) || has_prefix(last_name_of(path), "ld-linux"))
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

static const char *search_path(void)
{
	return getenv("PATH") ?: DEFAULT_SEARCH_PATH;
}

size_t executable_path_size(const char *name)
{
	size_t longest = 0;

	for (const char *folder = search_path(); *folder; folder += strspn(folder, ":")) {
		const size_t length = strcspn(folder, ":");

		longest = MAX(longest, length);
		folder += length;
	}
	return MIN(longest + strlen(name) + sizeof("/"), (size_t)PATH_MAX);
}

/* `folder` ends at a colon, and may be empty. snprintf would need far more stack. */
static bool join(char *path, size_t size, const char *folder, const char *name)
{
	const size_t length = strcspn(folder, ":");

	if (length + (length > 0) + strlen(name) >= size)
		return false;
	stpcpy(stpcpy(mempcpy(path, folder, length), length ? "/" : ""), name);
	return true;
}

bool executable_locate(const char *name, char *path, size_t size)
{
	const char *holder = NULL;
	struct stat info = { 0 };

	if (strchr(name, '/'))
		return join(path, size, "", name) && get_status(path, &info);
	for (const char *folder = search_path();; folder++) {
		if (join(path, size, folder, name) && get_status(path, &info) &&
		    S_ISREG(info.st_mode)) {
			if (may_execute(path))
				return true;
			holder = folder;
		}
		folder += strcspn(folder, ":");
		if (!*folder)
			return holder && join(path, size, holder, name);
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
		if (!has_prefix(start.text, "#!"))
			break;

		const char *name = start.text + 2 + strspn(start.text + 2, " \t");

		*(char *)mempcpy(interpreter, name, strcspn(name, " \t\n")) = '\0';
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

/* Scripts run the system's own tools, such as ldconfig and mount, and often judge their stderr.
 * Such a tool misses the devices only if it is asked about them, or starts another program. */
static bool is_bystander(const char *path, char *const *words)
{
	static const char folders[][12] = { "/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/",
					    "/usr/lib" };
	static const char launchers[][8] = { "sudo", "su", "doas", "pkexec" };
	static const char signs[][12] = { "infiniband", "ibv_", "rdma", NETDEV_STEM };
	bool is_systems = false;

	for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
		is_systems |= has_prefix(path, folders[i]);
	for (size_t i = 0; i < ARRAY_SIZE(launchers); i++)
		if (!strcmp(last_name_of(path), launchers[i]))
			return false;
	for (; words && *words; words++)
		for (size_t i = 0; i < ARRAY_SIZE(signs); i++)
			if (strstr(*words, signs[i]))
				return false;
	return is_systems;
}

/* A bare child is taken for a loader, as Valgrind's tools are, whose program gets the library.
 * A setuid child gives root nothing. The filter would take a setuid program's privileges. */
bool executable_check(const char *path, char *const *words, bool is_command)
{
	char interpreter[SCRIPT_LINE_MAX];
	const enum executable_kind kind = inspect(&path, interpreter);
	const char *privilege = privilege_of(path);

	if (!privilege && (kind == EXECUTABLE_DYNAMIC || kind == EXECUTABLE_STATIC_GO))
		return kind == EXECUTABLE_STATIC_GO;
	if (!is_command && is_bystander(path, words))
		return false;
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
	return false;
}
