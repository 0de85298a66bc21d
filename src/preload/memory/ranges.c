#include "preload/memory/ranges.h"
#include "preload/fd/descriptors.h"
#include "preload/memory/pins.h"
#include "preload/rpc.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/sysmacros.h>

/* A treap, ordered by start. A hash of each node's own address serves as its priority. */

static uint64_t priority(const struct interval *node)
{
	const uint64_t mixed = (uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ (mixed >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
}

static bool before(const struct interval *a, const struct interval *b)
{
	if (a->span.start != b->span.start)
		return a->span.start < b->span.start;
	return (uintptr_t)a < (uintptr_t)b;
}

static uint64_t reach_of(const struct interval *node)
{
	return node ? node->reach : 0;
}

static struct interval *refresh(struct interval *node)
{
	const uint64_t below = MAX(reach_of(node->left), reach_of(node->right));

	node->reach = MAX(node->span.end, below);
	return node;
}

/* Hangs the nodes of `tree` that come before `key` on `low`, and the others on `high`. */
static void split(struct interval *tree, const struct interval *key, struct interval **low,
		  struct interval **high)
{
	if (!tree) {
		*low = NULL;
		*high = NULL;
	} else if (before(tree, key)) {
		split(tree->right, key, &tree->right, high);
		*low = refresh(tree);
	} else {
		split(tree->left, key, low, &tree->left);
		*high = refresh(tree);
	}
}

static struct interval *join(struct interval *low, struct interval *high)
{
	if (!low || !high)
		return low ? low : high;
	if (priority(low) > priority(high)) {
		low->right = join(low->right, high);
		return refresh(low);
	}
	high->left = join(low, high->left);
	return refresh(high);
}

static struct interval *with(struct interval *tree, struct interval *node)
{
	if (!tree || priority(node) > priority(tree)) {
		split(tree, node, &node->left, &node->right);
		return refresh(node);
	}
	if (before(node, tree))
		tree->left = with(tree->left, node);
	else
		tree->right = with(tree->right, node);
	return refresh(tree);
}

static struct interval *without(struct interval *tree, const struct interval *node)
{
	if (tree == node)
		return join(tree->left, tree->right);
	if (before(node, tree))
		tree->left = without(tree->left, node);
	else
		tree->right = without(tree->right, node);
	return refresh(tree);
}

void intervals_add(struct intervals *set, struct interval *interval)
{
	set->root = with(set->root, interval);
}

void intervals_remove(struct intervals *set, struct interval *interval)
{
	set->root = without(set->root, interval);
}

__attribute__((no_sanitize("thread"))) struct interval *intervals_first(const struct intervals *set,
									struct span span)
{
	const volatile struct interval *node = set->root;

	while (node) {
		const volatile struct interval *left = node->left;

		if (left && left->reach > span.start)
			node = left;
		else if (node->span.end > span.start)
			return span_overlaps(node->span, span) ? (struct interval *)node : NULL;
		else
			node = node->right;
	}
	return NULL;
}

void intervals_visit(const struct intervals *set, struct span span,
		     void (*visit)(struct interval *interval, void *context), void *context)
{
	for (struct interval *node = set->root; reach_of(node) > span.start; node = node->right) {
		intervals_visit(&(struct intervals){ node->left }, span, visit, context);
		if (node->span.start >= span.end)
			return;
		if (node->span.end > span.start)
			visit(node, context);
	}
}

/* The highest end among the intervals that start at or below `address`. */
static uint64_t reach_from(const struct interval *node, uint64_t address)
{
	uint64_t reach = 0;

	while (node) {
		if (node->span.start > address) {
			node = node->left;
			continue;
		}
		reach = MAX(reach, reach_of(node->left));
		reach = MAX(reach, node->span.end);
		node = node->right;
	}
	return reach;
}

struct span intervals_first_gap(const struct intervals *set, struct span span)
{
	while (!span_empty(span)) {
		const uint64_t reach = reach_from(set->root, span.start);

		if (reach <= span.start)
			break;
		span.start = reach;
	}

	const struct interval *next = intervals_first(set, span);

	if (next)
		span.end = next->span.start;
	return span;
}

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

/* Decides whether the kernel could pin a range, while touching as little of it as possible. */

/* Faulting pages in commits them, so it is kept for ranges where that beats a look-up. */
#define POPULATE_MAX_BYTES (UINT64_C(16) << 10)

#define POPULATE_MAX_BYTES_UNINDEXED (UINT64_C(1) << 20)

static int check_mappings(int fd, struct span pages, int protection)
{
	struct mapping mapping;
	struct maps maps;

	maps_begin(&maps, fd);
	for (; !span_empty(pages); pages.start = mapping.span.end) {
		if (maps_find(&maps, pages.start, &mapping) || mapping.span.start > pages.start ||
		    !(mapping.protection & protection))
			return -EFAULT;
		/* If any page lies beyond the end of its file, the last one does. */
		if (mapping.inode &&
		    !page_readable(MIN(mapping.span.end, pages.end) - page_bytes()))
			return -EFAULT;
		/* A pin for writing takes private copies, which later changes of the file miss. */
		if (mapping.inode && !mapping.shared && protection == PROT_WRITE)
			span_advise(span_common(mapping.span, pages), MADV_POPULATE_WRITE);
	}
	return 0;
}

/* For a process that has no descriptor left, or no /proc. */
static int check_without_maps(struct span pages, int populate)
{
	const struct span first = { pages.start, pages.start + page_bytes() };
	const struct span last = { pages.end - page_bytes(), pages.end };
	const bool can_populate = !sys_madvise(NULL, 0, populate);

	for (uint64_t page = pages.start; page < pages.end; page += page_bytes())
		if (!page_readable(page))
			return -EFAULT;
	if (can_populate && (span_advise(first, populate) || span_advise(last, populate)))
		return -EFAULT;
	return 0;
}

int region_check(uint64_t address, uint64_t length, bool writable)
{
	const struct span pages = span_of_pages(address, length);
	const int populate = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	if (span_empty(pages))
		return length ? -EFAULT : 0;
	if (span_bytes(pages) <=
	    (maps_are_indexed() ? POPULATE_MAX_BYTES : POPULATE_MAX_BYTES_UNINDEXED)) {
		if (!span_advise(pages, populate))
			return 0;
		/* Other errors also mean an old kernel, or a shortage of memory. */
		if (errno == EFAULT)
			return -EFAULT;
	}

	const int protection = writable ? PROT_WRITE : PROT_READ;

	/* Threads can share a descriptor for queries, but not for reading text. */
	if (maps_are_indexed() && !check_mappings(MAPS_SHARED, pages, protection))
		return 0;

	const int fd = sys_open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return check_without_maps(pages, populate);

	const int status = check_mappings(fd, pages, protection);

	sys_close(fd);
	return status;
}

int region_prefetch(uint64_t address, uint64_t length, bool writable)
{
	const int populate = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	return span_advise(span_of_pages(address, length), populate)
		       ? region_check(address, length, writable)
		       : 0;
}
