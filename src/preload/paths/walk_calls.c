/* fts and nftw. libc's own list directories by inner calls, which would miss the tree, so a walk
 * that can meet it is made here. Any other stays libc's. */
#include "preload/library.h"
#include "preload/paths/paths.h"

#include <assert.h>
#include <fts.h>
#include <ftw.h>
#include <limits.h>
#include <search.h>
#include <stdlib.h>
#include <sys/stat.h>

/* Marks our walks among their options. They never change directory, as under FTS_NOCHDIR. */
#define FTS_OURS 0x10000

static_assert(sizeof(FTS) == sizeof(FTS64) && sizeof(FTSENT) == sizeof(FTSENT64) &&
		      sizeof(struct stat) == sizeof(struct stat64),
	      "one walk serves both");

typedef int comparison(const void *, const void *);

/* The status and the path follow the name, in the same allocation. */
static FTSENT *entry_create(FTSENT *parent, const char *name)
{
	const char *above = parent ? parent->fts_path : "";
	const size_t length = strlen(name), above_length = strlen(above);
	const size_t status_offset = align_up(sizeof(FTSENT) + length, _Alignof(struct stat));
	FTSENT *entry = calloc(1, status_offset + sizeof(struct stat) + above_length + length + 2);

	if (!entry)
		return NULL;
	memcpy((char *)entry + offsetof(FTSENT, fts_name), name, length + 1);
	entry->fts_namelen = (unsigned short)length;
	entry->fts_statp = (struct stat *)((uintptr_t)entry + status_offset);
	entry->fts_path = entry->fts_accpath = (char *)(entry->fts_statp + 1);

	char *end = stpcpy(entry->fts_path, above);

	if (above_length && end[-1] != '/')
		*end++ = '/';
	entry->fts_pathlen = (unsigned short)(stpcpy(end, name) - entry->fts_path);
	entry->fts_parent = parent;
	entry->fts_level = (short)(parent ? parent->fts_level + 1 : FTS_ROOTPARENTLEVEL);
	entry->fts_instr = FTS_NOINSTR;
	return entry;
}

static void free_list(FTSENT *entry)
{
	while (entry) {
		FTSENT *next = entry->fts_link;

		free(entry);
		entry = next;
	}
}

static bool is_dot(const char *name)
{
	return !strcmp(name, ".") || !strcmp(name, "..");
}

/* Fills in the status, and returns the kind. */
static unsigned short examine(const FTS *walk, FTSENT *entry, bool follow)
{
	struct stat *status = entry->fts_statp;

	follow |= walk->fts_options & FTS_LOGICAL;
	if ((follow ? stat : lstat)(entry->fts_path, status)) {
		const int error = errno;

		if (follow && !lstat(entry->fts_path, status))
			return FTS_SLNONE;
		entry->fts_errno = error;
		return FTS_NS;
	}
	entry->fts_dev = status->st_dev;
	entry->fts_ino = status->st_ino;
	entry->fts_nlink = status->st_nlink;
	if (!S_ISDIR(status->st_mode))
		return S_ISLNK(status->st_mode)	  ? FTS_SL
		       : S_ISREG(status->st_mode) ? FTS_F
						  : FTS_DEFAULT;
	if (entry->fts_level > FTS_ROOTLEVEL && is_dot(entry->fts_name))
		return FTS_DOT;
	for (FTSENT *above = entry->fts_parent; above->fts_parent; above = above->fts_parent)
		if (above->fts_dev == entry->fts_dev && above->fts_ino == entry->fts_ino) {
			entry->fts_cycle = above;
			return FTS_DC;
		}
	return FTS_D;
}

/* The tree counts as part of the host's file system that it appears in. */
static dev_t file_system_of(const FTSENT *entry)
{
	struct redirect to;
	struct stat status;

	redirect(&to, AT_FDCWD, entry->fts_path,
		 entry->fts_info == FTS_SL ? AT_SYMLINK_NOFOLLOW : 0);
	if (to.place == PLACE_HOST || stat(tree_mount_point(to.view), &status))
		return entry->fts_dev;
	return status.st_dev;
}

/* Without the memory to sort it, the list keeps its order. */
static FTSENT *sort_list(const FTS *walk, FTSENT *list)
{
	size_t count = 0;

	for (const FTSENT *entry = list; entry; entry = entry->fts_link)
		count++;

	FTSENT **array = walk->fts_compar && count ? calloc(count, sizeof(FTSENT *)) : NULL;

	if (!array)
		return list;
	for (size_t i = 0; list; list = list->fts_link)
		array[i++] = list;
	qsort((void *)array, count, sizeof(FTSENT *), walk->fts_compar);
	while (count--) {
		array[count]->fts_link = list;
		list = array[count];
	}
	free((void *)array);
	return list;
}

static bool needs_status(const FTS *walk, const struct dirent *found)
{
	return (walk->fts_options & (FTS_NOSTAT | FTS_PHYSICAL)) != (FTS_NOSTAT | FTS_PHYSICAL) ||
	       found->d_type == DT_DIR || found->d_type == DT_UNKNOWN;
}

/* Lists the current directory into fts_child. Returns 0 or an errno. */
static int list_children(FTS *walk)
{
	DIR *stream = opendir(walk->fts_cur->fts_path);
	FTSENT **end = &walk->fts_child;
	int error = 0;

	if (!stream)
		return errno;
	for (const struct dirent *found; (found = readdir(stream));) {
		if (is_dot(found->d_name) && !(walk->fts_options & FTS_SEEDOT))
			continue;

		FTSENT *entry = entry_create(walk->fts_cur, found->d_name);

		if (!entry) {
			error = ENOMEM;
			break;
		}
		entry->fts_info =
			needs_status(walk, found) ? examine(walk, entry, false) : FTS_NSOK;
		*end = entry;
		end = &entry->fts_link;
	}
	closedir(stream);
	walk->fts_child = sort_list(walk, walk->fts_child);
	return error;
}

static void drop_children(FTS *walk)
{
	free_list(walk->fts_child);
	walk->fts_child = NULL;
}

static int walk_close(FTS *walk)
{
	drop_children(walk);
	for (FTSENT *entry = walk->fts_cur, *parent; entry; entry = parent) {
		parent = entry->fts_parent;
		free_list(entry);
	}
	free(walk);
	return 0;
}

/* The walk begins at an entry of the kind FTS_INIT, which the roots follow. */
static FTS *walk_open(char *const *paths, int options, comparison *compare)
{
	FTS *walk = malloc(sizeof(*walk));
	FTSENT *top = entry_create(NULL, ""), *first = entry_create(top, "");

	if (!walk || !top || !first) {
		free(walk);
		free(top);
		free(first);
		return NULL;
	}
	*walk = (FTS){ .fts_cur = first,
		       .fts_compar = compare,
		       .fts_options = options | FTS_NOCHDIR | FTS_OURS };
	first->fts_info = FTS_INIT;
	for (FTSENT *last = first; *paths; paths++, last = last->fts_link) {
		FTSENT *root = **paths ? entry_create(top, *paths) : NULL;

		if (!root) {
			walk_close(walk);
			errno = **paths ? ENOMEM : ENOENT;
			return NULL;
		}
		root->fts_info = examine(walk, root, options & FTS_COMFOLLOW);
		last->fts_link = root;
	}
	first->fts_link = sort_list(walk, first->fts_link);
	return walk;
}

static FTSENT *arrive(FTS *walk, FTSENT *entry)
{
	if (entry->fts_instr == FTS_FOLLOW) {
		entry->fts_info = examine(walk, entry, true);
		entry->fts_instr = FTS_NOINSTR;
	}
	if (entry->fts_level == FTS_ROOTLEVEL) {
		const char *name =
			entry->fts_pathlen > 1 ? last_name_of(entry->fts_path) : entry->fts_path;

		entry->fts_namelen = (unsigned short)strlen(name);
		memcpy((char *)entry + offsetof(FTSENT, fts_name), name, entry->fts_namelen + 1U);
		walk->fts_dev = file_system_of(entry);
	}
	return walk->fts_cur = entry;
}

static FTSENT *descend(FTS *walk, bool skips)
{
	FTSENT *directory = walk->fts_cur;

	if (skips || ((walk->fts_options & FTS_XDEV) && file_system_of(directory) != walk->fts_dev))
		drop_children(walk);
	else if (!walk->fts_child)
		directory->fts_errno = list_children(walk);

	FTSENT *first = walk->fts_child;

	walk->fts_child = NULL;
	if (first)
		return arrive(walk, first);
	directory->fts_info = directory->fts_errno ? FTS_DNR : FTS_DP;
	return directory;
}

static FTSENT *move_on(FTS *walk)
{
	FTSENT *entry = walk->fts_cur, *parent = entry->fts_parent;

	do {
		FTSENT *next = entry->fts_link;

		free(entry);
		entry = next;
	} while (entry && entry->fts_instr == FTS_SKIP);
	if (entry)
		return arrive(walk, entry);
	if (parent->fts_parent) {
		parent->fts_info = parent->fts_errno ? FTS_ERR : FTS_DP;
		return walk->fts_cur = parent;
	}
	free(parent);
	errno = 0;
	return walk->fts_cur = NULL;
}

static FTSENT *walk_read(FTS *walk)
{
	FTSENT *entry = walk->fts_cur;

	if (!entry)
		return NULL;

	const int instruction = entry->fts_instr;
	const bool follows = instruction == FTS_FOLLOW &&
			     (entry->fts_info == FTS_SL || entry->fts_info == FTS_SLNONE);

	entry->fts_instr = FTS_NOINSTR;
	if (instruction == FTS_AGAIN || follows) {
		drop_children(walk);
		entry->fts_info = examine(walk, entry, follows);
		return entry;
	}
	return entry->fts_info == FTS_D ? descend(walk, instruction == FTS_SKIP) : move_on(walk);
}

static FTSENT *walk_children(FTS *walk, int instruction)
{
	const FTSENT *entry = walk->fts_cur;

	errno = instruction && instruction != FTS_NAMEONLY ? EINVAL : 0;
	if (errno || !entry)
		return NULL;
	if (entry->fts_info != FTS_D)
		return entry->fts_info == FTS_INIT ? entry->fts_link : NULL;
	drop_children(walk);
	errno = list_children(walk);
	return walk->fts_child;
}

static bool is_our_walk(char *const *paths, int options)
{
	for (; !(options & ~FTS_OPTIONMASK) && *paths; paths++)
		if (tree_is_near(AT_FDCWD, *paths))
			return true;
	return false;
}

/* nftw is a walk of ours that calls a function. */

/* Returned where ftw or nftw tells nothing of an entry. */
#define UNREPORTED (-1)

struct visit {
	__nftw_func_t with_place;
	__ftw_func_t plain;
	int flags;
	int first_directory; /* under FTW_CHDIR; else -1 */
	void *seen;	     /* the directories, where links are followed */
};

static int compare_files(const void *left, const void *right)
{
	return memcmp(left, right, 2 * sizeof(uint64_t));
}

static bool is_first_visit(struct visit *visit, const FTSENT *entry)
{
	const uint64_t identity[] = { entry->fts_dev, entry->fts_ino };

	if (tfind(identity, &visit->seen, compare_files))
		return false;

	void *copy = malloc(sizeof(identity));

	if (copy && !tsearch(memcpy(copy, identity, sizeof(identity)), &visit->seen, compare_files))
		free(copy);
	return true;
}

static int directory_type(struct visit *visit, FTS *walk, FTSENT *entry)
{
	if (!(visit->flags & FTW_PHYS) && !is_first_visit(visit, entry))
		return UNREPORTED;
	if (list_children(walk))
		return FTW_DNR;
	entry->fts_number = true;
	return FTW_D;
}

/* A directory's fts_number says whether it was entered. */
static int type_of(struct visit *visit, FTS *walk, FTSENT *entry)
{
	if (entry->fts_info == FTS_NS)
		return FTW_NS;
	if ((visit->flags & FTW_MOUNT) && file_system_of(entry) != walk->fts_dev)
		return UNREPORTED;
	switch (entry->fts_info) {
	case FTS_D:
		return directory_type(visit, walk, entry);
	case FTS_DP:
		return entry->fts_number ? FTW_DP : UNREPORTED;
	case FTS_SL:
		return FTW_SL;
	case FTS_SLNONE:
		return visit->plain ? FTW_NS : FTW_SLN;
	case FTS_F:
	case FTS_DEFAULT:
		return FTW_F;
	default:
		return UNREPORTED;
	}
}

static int report(const struct visit *visit, const FTSENT *entry, int type)
{
	const char *path = entry->fts_path;
	struct FTW place = { (int)(last_name_of(path) - path), entry->fts_level };

	if (visit->plain)
		return visit->plain(path, entry->fts_statp, type);
	if (visit->first_directory < 0)
		return visit->with_place(path, entry->fts_statp, type, &place);

	/* As in libc, the function runs in a directory itself once that is done. */
	char *directory = strndup(path, type == FTW_DP ? PATH_MAX : (size_t)place.base);
	int result = !directory || (*directory && chdir(directory)) ? -1 : 0;

	free(directory);
	result = result ?: visit->with_place(path, entry->fts_statp, type, &place);
	return fchdir(visit->first_directory) ? -1 : result;
}

static int visit_all(struct visit *visit, FTS *walk)
{
	const int unwanted = visit->flags & FTW_DEPTH ? FTW_D : FTW_DP;

	for (FTSENT *entry; (entry = walk_read(walk));) {
		if (entry->fts_info == FTS_NS && entry->fts_level == FTS_ROOTLEVEL)
			return (int)sys_result(-entry->fts_errno);

		const int type = type_of(visit, walk, entry);
		const int result =
			type == UNREPORTED || type == unwanted ? 0 : report(visit, entry, type);

		if (result && (!(visit->flags & FTW_ACTIONRETVAL) ||
			       (result != FTW_SKIP_SUBTREE && result != FTW_SKIP_SIBLINGS)))
			return result;
		if (result || type != FTW_D || !walk->fts_child)
			entry->fts_instr = FTS_SKIP;
		if (result == FTW_SKIP_SIBLINGS) {
			free_list(entry->fts_link);
			entry->fts_link = NULL;
		}
	}
	return 0;
}

static int visit_from(const char *path, struct visit visit)
{
	char *root = strdupa(path);

	for (size_t length = strlen(root); length > 1 && root[length - 1] == '/'; length--)
		root[length - 1] = '\0';
	visit.first_directory = visit.flags & FTW_CHDIR ? open(".", O_PATH | O_CLOEXEC) : -1;
	if ((visit.flags & FTW_CHDIR) && visit.first_directory < 0)
		return -1;

	FTS *walk = walk_open((char *[]){ root, NULL },
			      visit.flags & FTW_PHYS ? FTS_PHYSICAL : FTS_LOGICAL, NULL);
	const int result = walk ? visit_all(&visit, walk) : -1;

	if (walk)
		walk_close(walk);
	if (visit.first_directory >= 0)
		close(visit.first_directory);
	tdestroy(visit.seen, free);
	return result;
}

/* libc has each of these twice, with and without "64" in its name. Its fts_set suits ours too. */
#define DEFINE_WALK_CALLS(bits)                                                                    \
	INTERPOSE FTS##bits *fts##bits##_open(                                                     \
		char *const *paths, int options,                                                   \
		int (*compare)(const FTSENT##bits **, const FTSENT##bits **))                      \
	{                                                                                          \
		if (!is_our_walk(paths, options))                                                  \
			return NEXT(fts##bits##_open)(paths, options, compare);                    \
		return (FTS##bits *)walk_open(paths, options, (comparison *)compare);              \
	}                                                                                          \
	INTERPOSE FTSENT##bits *fts##bits##_read(FTS##bits *walk)                                  \
	{                                                                                          \
		if (!(walk->fts_options & FTS_OURS))                                               \
			return NEXT(fts##bits##_read)(walk);                                       \
		return (FTSENT##bits *)walk_read((FTS *)walk);                                     \
	}                                                                                          \
	INTERPOSE FTSENT##bits *fts##bits##_children(FTS##bits *walk, int instruction)             \
	{                                                                                          \
		if (!(walk->fts_options & FTS_OURS))                                               \
			return NEXT(fts##bits##_children)(walk, instruction);                      \
		return (FTSENT##bits *)walk_children((FTS *)walk, instruction);                    \
	}                                                                                          \
	INTERPOSE int fts##bits##_close(FTS##bits *walk)                                           \
	{                                                                                          \
		if (!(walk->fts_options & FTS_OURS))                                               \
			return NEXT(fts##bits##_close)(walk);                                      \
		return walk_close((FTS *)walk);                                                    \
	}                                                                                          \
	INTERPOSE int ftw##bits(const char *path, __ftw##bits##_func_t function, int descriptors)  \
	{                                                                                          \
		if (!tree_is_near(AT_FDCWD, path))                                                 \
			return NEXT(ftw##bits)(path, function, descriptors);                       \
		return visit_from(path, (struct visit){ .plain = (__ftw_func_t)function });        \
	}                                                                                          \
	INTERPOSE int nftw##bits(const char *path, __nftw##bits##_func_t function,                 \
				 int descriptors, int flags)                                       \
	{                                                                                          \
		if (!tree_is_near(AT_FDCWD, path))                                                 \
			return NEXT(nftw##bits)(path, function, descriptors, flags);               \
		return visit_from(path, (struct visit){ .with_place = (__nftw_func_t)function,     \
							.flags = flags });                         \
	}

DEFINE_WALK_CALLS()
DEFINE_WALK_CALLS(64)
