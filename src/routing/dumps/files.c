/* routing/dumps/files.c: finds the files of a dump, by their names or else by how they start. */
#include "routing/dumps/internal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>
#include <unistd.h>

#define START_BYTES (64 << 10)
#define MOST_NAMES 4
#define OPENSM_PREFIX "opensm"
#define HOW_TO_DUMP                                                                                \
	"give the folder of `opensm -D 0x43 --dump_files_dir DIR` or of ibdiagnet, or the output " \
	"of dump_fts"

static const struct {
	const char *names[MOST_NAMES]; /* the best first */
	const char *signs[2];	       /* in the start of a file of another name */
} roles[DUMP_ROLES] = {
	[DUMP_TABLES] = { { UNICAST_FILE, "opensm-lfts.dump", "ibdiagnet2.fdbs", "*.fdbs" },
			  { "dump_ucast_routes:", "Unicast lids" } },
	[DUMP_LINKS] = { { SUBNET_LIST_FILE, "ibdiagnet2.lst", "ibdiagnet.lst" },
			 { " NodeGUID:" } },
	[DUMP_SL2VL] = { { "opensm-sl2vl.dump", "ibdiagnet2.slvl", "*.slvl" }, { "#in out :" } },
	[DUMP_PATHS] = { { "ibdiagnet2.psl", "*.psl" }, { "PathRecord dump:" } },
	[DUMP_LOG] = { { "opensm.log" }, { " -> OpenSM ", " tables configured on all switches" } },
};

char *dump_peek(const char *path, size_t bytes, bool at_end)
{
	struct stat facts;
	const int fd = stat(path, &facts) || !S_ISREG(facts.st_mode)
			       ? -1
			       : open(path, O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return NULL;
	bytes = MIN(bytes, (size_t)facts.st_size);

	char *text = malloc(bytes + 1);
	const ssize_t length =
		text ? pread(fd, text, bytes, at_end ? facts.st_size - (off_t)bytes : 0) : 0;
	size_t kept = 0;

	close(fd);
	for (ssize_t i = 0; i < length; i++)
		if (text[i])
			text[kept++] = text[i];
	if (text)
		text[kept] = '\0';
	return text;
}

struct candidate {
	enum dump_role role; /* DUMP_ROLES if it has none */
	size_t rank;	     /* the lower the better */
	time_t changed;
};

static struct candidate classify(const char *path)
{
	struct candidate found = { DUMP_ROLES, MOST_NAMES, 0 };

	for (enum dump_role role = 0; role < DUMP_ROLES; role++)
		for (size_t i = 0; i < MOST_NAMES && roles[role].names[i]; i++)
			if (fnmatch(roles[role].names[i], basename(path), 0) == 0)
				return (struct candidate){ role, i, 0 };

	char *start = dump_peek(path, START_BYTES, false);

	for (enum dump_role role = DUMP_ROLES; start && role--;)
		for (size_t i = 0; i < ARRAY_SIZE(roles[role].signs) && roles[role].signs[i]; i++)
			if (strstr(start, roles[role].signs[i]))
				found.role = role;
	free(start);
	return found;
}

/* Fills the roles that are still empty from a folder's files whose names have the prefix. Of
 * equals, the newest wins. */
static void search_folder(struct dump_files *files, const char *folder, const char *prefix)
{
	struct candidate best[DUMP_ROLES + 1] = { [DUMP_ROLES].role = DUMP_ROLES };
	DIR *directory = opendir(folder);
	char path[PATH_MAX];
	struct stat facts;

	for (enum dump_role role = 0; role < DUMP_ROLES; role++)
		best[role] = (struct candidate){ .role = *files->paths[role] ? DUMP_ROLES : role,
						 .rank = SIZE_MAX };
	for (const struct dirent *entry; directory && (entry = readdir(directory));) {
		if (!has_prefix(entry->d_name, prefix) || entry->d_name[0] == '.' ||
		    snprintf(path, sizeof(path), "%s/%s", folder, entry->d_name) >= PATH_MAX ||
		    stat(path, &facts))
			continue;

		struct candidate found = classify(path), *rival = &best[found.role];

		found.changed = facts.st_mtime;
		if (rival->role == DUMP_ROLES || found.rank > rival->rank ||
		    (found.rank == rival->rank && found.changed <= rival->changed))
			continue;
		*rival = found;
		memcpy(files->paths[found.role], path, sizeof(path));
	}
	if (directory)
		closedir(directory);
}

/* ibdiagnet's files differ only after the last dot, and OpenSM's all start with its name. */
static void search_beside(struct dump_files *files, const char *path)
{
	const char *name = basename(path), *dot = strrchr(name, '.');
	char folder[PATH_MAX], prefix[NAME_MAX + 1] = OPENSM_PREFIX;

	if (!dot)
		return;
	if (!has_prefix(name, OPENSM_PREFIX))
		(void)snprintf(prefix, sizeof(prefix), "%.*s", (int)(dot + 1 - name), name);
	(void)snprintf(folder, sizeof(folder), "%.*s", MAX((int)(name - path) - 1, 1),
		       name == path ? "." : path);
	search_folder(files, folder, prefix);
}

/* A file of no known kind, and a pipe, which can be read only once, are taken for tables. */
static int take_file(struct dump_files *files, const char *path, struct error *err)
{
	enum dump_role role = classify(path).role;

	if (role == DUMP_ROLES) {
		char *start = dump_peek(path, START_BYTES, false);
		const char *kind = !start ? NULL
				   : strstr(start, "Multicast mlids")
					   ? "multicast tables, as from dump_fts -M"
				   : strstr(start, "Switch: guid") ? "OpenSM's matrix of hops"
								   : topology_name_file_kind(start);

		free(start);
		if (kind)
			return fail(err, EINVAL,
				    "%.160s holds no unicast tables, but is %s; " HOW_TO_DUMP, path,
				    kind);
		role = DUMP_TABLES;
	}
	if (*files->paths[role])
		return fail(err, EINVAL,
			    "%.160s and %.160s are the same part of a dump; give one of them",
			    files->paths[role], path);
	(void)snprintf(files->paths[role], PATH_MAX, "%s", path);
	return 0;
}

static bool is_folder(const char *path)
{
	struct stat facts;

	return stat(path, &facts) == 0 && S_ISDIR(facts.st_mode);
}

static int find_files(struct dump_files *files, const char *const *paths, size_t count,
		      struct error *err)
{
	for (size_t i = 0; i < count; i++) {
		if (access(paths[i], R_OK))
			return fail(err, EINVAL,
				    "cannot read %.160s: %m; give a folder with " SUBNET_LIST_FILE
				    " and " UNICAST_FILE
				    ", ibdiagnet's folder, or the output of dump_fts",
				    paths[i]);
		if (!is_folder(paths[i]) && take_file(files, paths[i], err))
			return -EINVAL;
	}
	for (size_t i = 0; i < count; i++) {
		if (is_folder(paths[i]))
			search_folder(files, paths[i], "");
		else
			search_beside(files, paths[i]);
	}
	if (*files->paths[DUMP_TABLES])
		return 0;
	return fail(err, EINVAL,
		    "no forwarding tables are %s %.160s, such as " UNICAST_FILE
		    " or the ibdiagnet2.fdbs of `ibdiagnet -r`; " HOW_TO_DUMP,
		    is_folder(paths[0]) ? "in" : "in or beside", paths[0]);
}

int dumps_read(const char *const *paths, size_t count, struct topology *topology,
	       struct routes *routes, struct dumped_lanes *lanes, struct error *err)
{
	struct dump_files files = { 0 };
	int status = find_files(&files, paths, count, err);

	if (status == 0 && *files.paths[DUMP_LINKS])
		status = lids_read_list(topology, files.paths[DUMP_LINKS], err);
	if (status == 0 && !topology->node_count)
		status = fail(err, EINVAL,
			      "the dump of %.160s has no list of cables, such as " SUBNET_LIST_FILE
			      "; give the topology too, as in `verbfab route ibnetdiscover.txt "
			      "--tables FILE`",
			      files.paths[DUMP_TABLES]);
	if (status == 0)
		status = unicast_read(&files, topology, routes, err);
	return status ?: lanes_read(&files, topology, routes, lanes, err);
}
