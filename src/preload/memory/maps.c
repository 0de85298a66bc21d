/* Reads this process's mappings: by a query where the kernel has one, and else as text. */
#include "preload/fd/descriptors.h"
#include "preload/memory/ranges.h"
#include "preload/rpc.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

/* The argument of PROCMAP_QUERY, which the headers of older systems lack. */
struct query {
	uint64_t size, flags, address;
	uint64_t start, end, access, page_size, offset, inode;
	uint32_t major, minor, name_size, build_id_size;
	uint64_t name, build_id;
};

#define QUERY_REQUEST _IOWR('f', 17, struct query)
#define QUERY_PROTECTION (PROT_READ | PROT_WRITE | PROT_EXEC) /* the same bits in `access` */
#define QUERY_SHARED 0x08
#define QUERY_OR_NEXT 0x10

#define LINE_BYTES 192 /* every field, and the start of the name */

static bool is_plain(const struct mapping *mapping, const char *name)
{
	return !mapping->inode && !mapping->shared &&
	       (!name[0] || !strcmp(name, "[heap]") || !strncmp(name, "[anon:", strlen("[anon:")));
}

static int ask(int fd, uint64_t address, struct mapping *mapping)
{
	char name[96] = "";
	struct query query = { .size = sizeof(query), .flags = QUERY_OR_NEXT, .address = address };

	if (syscall(SYS_ioctl, fd, QUERY_REQUEST, &query))
		return -errno;
	/* A file's name may be long and is of no use, so only other names are asked for. */
	if (!query.inode) {
		query.name = (uintptr_t)name;
		query.name_size = sizeof(name);
		if (syscall(SYS_ioctl, fd, QUERY_REQUEST, &query))
			return -errno;
	}
	*mapping = (struct mapping){ .span = { query.start, query.end },
				     .offset = query.offset,
				     .inode = query.inode,
				     .device = makedev(query.major, query.minor),
				     .protection = (int)(query.access & QUERY_PROTECTION),
				     .shared = query.access & QUERY_SHARED };
	mapping->plain = is_plain(mapping, name);
	return 0;
}

bool maps_are_indexed(void)
{
	static _Atomic enum {
		UNKNOWN,
		INDEXED,
		TEXT_ONLY
	} known;

	if (known == UNKNOWN) {
		const int fd = sys_open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
		struct mapping lowest;

		if (fd < 0)
			return false;
		known = ask(fd, 0, &lowest) ? TEXT_ONLY : INDEXED;
		sys_close(fd);
	}
	return known == INDEXED;
}

void maps_begin(struct maps *maps, int fd)
{
	*maps = (struct maps){ .fd = fd, .as_text = !maps_are_indexed() };
}

static int read_line(struct maps *maps, char line[LINE_BYTES])
{
	for (size_t length = 0;;) {
		if (maps->used == maps->filled) {
			const ssize_t count = sys_pread(maps->fd, maps->text, sizeof(maps->text),
							maps->file_offset);

			if (count <= 0)
				return count ? -errno : -ENOENT;
			maps->file_offset += (uint64_t)count;
			maps->filled = (uint32_t)count;
			maps->used = 0;
		}

		const char next = maps->text[maps->used++];

		if (next == '\n') {
			line[length] = '\0';
			return 0;
		}
		if (length < LINE_BYTES - 1)
			line[length++] = next;
	}
}

static char take_character(char **at)
{
	return (char)(**at ? *(*at)++ : '\0');
}

/* Takes the separator too. */
static uint64_t take_field(char **at, int base)
{
	const uint64_t number = strtoull(*at, at, base);

	take_character(at);
	return number;
}

/* "START-END rwxp OFFSET MAJOR:MINOR INODE   NAME" */
static void parse_line(char *at, struct mapping *mapping)
{
	mapping->span.start = take_field(&at, 16);
	mapping->span.end = take_field(&at, 16);
	mapping->protection = take_character(&at) == 'r' ? PROT_READ : 0;
	mapping->protection |= take_character(&at) == 'w' ? PROT_WRITE : 0;
	mapping->protection |= take_character(&at) == 'x' ? PROT_EXEC : 0;
	mapping->shared = take_character(&at) == 's';
	mapping->offset = take_field(&at, 16);

	const uint32_t major = (uint32_t)take_field(&at, 16);
	const uint32_t minor = (uint32_t)take_field(&at, 16);

	mapping->device = makedev(major, minor);
	mapping->inode = take_field(&at, 10);
	mapping->plain = is_plain(mapping, at + strspn(at, " "));
}

static int read_up_to(struct maps *maps, uint64_t address)
{
	char line[LINE_BYTES] = "";

	while (maps->current.span.end <= address) {
		const int status = read_line(maps, line);

		if (status)
			return status;
		parse_line(line, &maps->current);
	}
	return 0;
}

static int find(struct maps *maps, uint64_t address, struct mapping *mapping)
{
	if (!maps->as_text)
		return ask(maps->fd, address, mapping);

	const int status = read_up_to(maps, address);

	*mapping = maps->current;
	return status;
}

int maps_find(struct maps *maps, uint64_t address, struct mapping *mapping)
{
	if (maps->fd != MAPS_SHARED)
		return find(maps, address, mapping);
	hidden_enter();
	maps->fd = own_proc_maps();

	const int status = find(maps, address, mapping);

	maps->fd = MAPS_SHARED;
	hidden_leave();
	return status;
}
