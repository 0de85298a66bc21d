#include "topology/file.h"

#include "base/text.h"
#include "topology/file/cables.h"
#include "topology/file/port_guids.h"
#include "topology/file/record.h"
#include "topology/file/scan.h"
#include "topology/file/setting.h"
#include "topology/write.h"

#include <errno.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define MAX_FILES 4096
#define MAX_DEPTH 16

struct source {
	struct source *opened_before, *includer;
	uint32_t depth;
	struct text text;
	char path[];
};

struct sources {
	struct source *last_opened, *current;
	uint32_t count;
	size_t bytes;
};

static int open_source(struct sources *sources, const char *path, struct error *err)
{
	const size_t path_size = strlen(path) + 1;
	struct source *source = calloc(1, sizeof(*source) + path_size);

	if (!source)
		return fail(err, ENOMEM, "out of memory for %s", path);
	memcpy(source->path, path, path_size);
	source->opened_before = sources->last_opened;
	source->includer = sources->current;
	source->depth = sources->current ? sources->current->depth + 1 : 0;
	sources->last_opened = sources->current = source;
	sources->count++;

	const int result = text_read(&source->text, path, TOPOLOGY_MAX_BYTES, err);

	sources->bytes += source->text.length;
	return result;
}

static void close_sources(struct sources *sources)
{
	while (sources->last_opened) {
		struct source *source = sources->last_opened;

		sources->last_opened = source->opened_before;
		text_release(&source->text);
		free(source);
	}
}

/* Looks beside the including file first, and then where ibsim does, in the working directory. */
static int include(struct reader *reader, struct sources *sources, char *rest)
{
	const char *name = scan_quoted(&rest), *includer = sources->current->path;
	const char *slash = strrchr(includer, '/');
	char beside[PATH_MAX];
	struct error cause;

	if (!name)
		return reader_fail_syntax(reader, "include", "include \"FILE\"");
	if (sources->current->depth == MAX_DEPTH || sources->count == MAX_FILES ||
	    sources->bytes > TOPOLOGY_MAX_BYTES)
		return reader_fail(reader, reader->place,
				   "includes go past %u levels, %u files or %zu MiB; "
				   "check that no file includes itself",
				   MAX_DEPTH, MAX_FILES, TOPOLOGY_MAX_BYTES >> 20);
	snprintf(beside, sizeof(beside), "%.*s%s",
		 slash && *name != '/' ? (int)(slash + 1 - includer) : 0, includer, name);
	reader->node = NO_NODE;
	if (open_source(sources, access(beside, F_OK) == 0 ? beside : name, &cause))
		return reader_fail(reader, reader->place, "%s", cause.text);
	return 0;
}

/* A line of no known kind is a prompt, a tool's warning or a heading, and is skipped. */
static int read_line(struct reader *reader, struct sources *sources, char *line)
{
	int result;

	if (strncmp(line, WIDE_LIDS_REMARK, strlen(WIDE_LIDS_REMARK)) == 0)
		reader->has_wide_lids = true;
	if (scan_is_done(&line))
		return 0;
	if ((result = record_read_port(reader, line)) || (result = setting_read(reader, line)) ||
	    (result = record_read_node(reader, line)))
		return MIN(result, 0);
	if (scan_word(&line, "include") && scan_peek(&line) != ':')
		return include(reader, sources, line);
	if (scan_word(&line, "chassis"))
		reader->is_grouped = true;
	else if (scan_word(&line, "do") && scan_is_letter(scan_peek(&line)))
		reader_warn(reader, reader->place,
			    "ibsim's console commands are skipped; "
			    "use `verbfab link` or `verbfab counter` once the fabric runs");
	return 0;
}

static int read_lines(struct reader *reader, struct sources *sources)
{
	int result = 0;

	while (result == 0 && sources->current) {
		struct source *source = sources->current;
		char *line = text_next_line(&source->text);

		reader->place = (struct place){ source->path, MAX(source->text.line, 1) };
		reader->line_is_open = line && source->text.line_is_open;
		if (line) {
			result = read_line(reader, sources, line);
		} else {
			sources->current = source->includer;
			reader->node = NO_NODE;
		}
	}
	return result;
}

static int read_topology(struct reader *reader, struct sources *sources)
{
	int result = read_lines(reader, sources);

	if (result)
		return result;
	if (reader->settings.awaits_node.line)
		return reader_fail_cut_off(reader, reader->settings.awaits_node);
	if (reader->topology->node_count == 0)
		return reader_fail(
			reader, reader->place,
			"the file ends without any node; give an ibsim net file, or the "
			"output of ibnetdiscover without options that list nodes or ports");
	result = cables_connect(reader);
	return result ? result : port_guids_settle(reader);
}

int topology_read_file(struct topology *topology, const char *path, struct warnings *warnings,
		       struct error *err)
{
	struct sources sources = { 0 };
	struct reader reader = {
		.topology = topology,
		.warnings = warnings,
		.err = err,
		.place = { .path = path },
		.node = NO_NODE,
		/* Only the pages that are used take memory. */
		.node_places = calloc(TOPOLOGY_MAX_NODES, sizeof(struct place)),
	};
	int result =
		reader.node_places ? open_source(&sources, path, err) : reader_fail_memory(&reader);

	settings_init(&reader.settings);
	if (result == 0)
		result = read_topology(&reader, &sources);
	tdestroy(reader.aliases, free);
	free(reader.has_given_guid);
	free(reader.claims);
	free(reader.node_places);
	close_sources(&sources);
	return result;
}
