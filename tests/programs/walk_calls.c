/* Lists or walks the paths by one of libc's ways, and prints what it finds.
 * usage: walk_calls WAY FLAGS PATH... */
#include <dirent.h>
#include <fcntl.h>
#include <fts.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <wordexp.h>

static int flags;

static int print_visit(const char *path, const struct stat *status, int type, struct FTW *place)
{
	char directory[PATH_MAX];

	printf("%s type %d mode %o base %d level %d in %s\n", path, type,
	       type == FTW_NS ? 0 : status->st_mode & S_IFMT, place->base, place->level,
	       getcwd(directory, sizeof(directory)));
	if ((flags & FTW_ACTIONRETVAL) && !strcmp(path + place->base, "ports"))
		return FTW_SKIP_SUBTREE;
	return 0;
}

static int by_name(const FTSENT **left, const FTSENT **right)
{
	return strcmp((*left)->fts_name, (*right)->fts_name);
}

static int walk_by_fts(char **paths)
{
	FTS *walk = fts_open(paths, flags, by_name);

	for (FTSENT *entry; walk && (entry = fts_read(walk));) {
		printf("%s info %d name %s level %d\n", entry->fts_path, entry->fts_info,
		       entry->fts_name, entry->fts_level);
		if (!strcmp(entry->fts_name, "ports"))
			fts_set(walk, entry, FTS_SKIP);
	}
	return !walk || fts_close(walk);
}

/* The buffer holds only a few entries. */
static int list_records(const char *way, const char *path)
{
	const int fd = open(path, O_RDONLY);
	_Alignas(struct dirent) char records[2 * sizeof(struct dirent)];
	const size_t room = 96; /* so that a listing takes several calls */
	ssize_t length;
	off_t base;

	do {
		if (!strcmp(way, "getdents64"))
			length = getdents64(fd, records, room);
		else if (!strcmp(way, "getdirentries"))
			length = getdirentries(fd, records, room, &base);
		else
			length = syscall(SYS_getdents64, fd, records, room);
		for (ssize_t at = 0; at < length;) {
			const struct dirent *entry = (const void *)(records + at);

			printf("%s %d\n", entry->d_name, entry->d_type);
			at += entry->d_reclen;
		}
	} while (length > 0);
	return length < 0;
}

static int list_by_scandir(const char *path)
{
	struct dirent **entries;
	const int count = scandir(path, &entries, NULL, alphasort);

	if (count < 0)
		return 1;
	for (int i = 0; i < count; i++) {
		printf("%s %d\n", entries[i]->d_name, entries[i]->d_type);
		free(entries[i]);
	}
	free((void *)entries);
	return 0;
}

static int list_by_readdir(const char *path)
{
	DIR *stream = opendir(path);

	for (const struct dirent *entry; stream && (entry = readdir(stream));)
		printf("%s %d\n", entry->d_name, entry->d_type);
	return !stream || closedir(stream);
}

static int expand(const char *words)
{
	wordexp_t fields;

	if (wordexp(words, &fields, 0))
		return 1;
	for (char **field = fields.we_wordv; *field; field++)
		puts(*field);
	wordfree(&fields);
	return 0;
}

int main(int argc, char **argv)
{
	if (argc < 4)
		return 2;

	const char *way = argv[1], *path = argv[3];

	flags = (int)strtol(argv[2], NULL, 0);
	if (!strcmp(way, "nftw"))
		return nftw(path, print_visit, 8, flags) != 0;
	if (!strcmp(way, "fts"))
		return walk_by_fts(argv + 3);
	if (!strcmp(way, "scandir"))
		return list_by_scandir(path);
	if (!strcmp(way, "readdir"))
		return list_by_readdir(path);
	return strcmp(way, "wordexp") ? list_records(way, path) : expand(path);
}
