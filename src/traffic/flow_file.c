/* traffic/flow_file.c: reads htsim's connection matrices, HPCC's flow files, and rows of names. */
#include "base/numbers.h"
#include "base/text.h"
#include "traffic/internal.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <search.h>
#include <strings.h>

#define MAX_WORDS 24
#define HPCC_WORDS 6
#define HPCC_PRIORITY_WORD 2
#define HPCC_SIZE_WORD 4
#define HPCC_START_WORD 5

struct name {
	const char *text;
	int member;
};

enum column {
	COLUMN_SOURCE,
	COLUMN_DESTINATION,
	COLUMN_SIZE,
	COLUMNS
};

struct reader {
	struct workload *traffic;
	const struct text *text;
	void *names; /* a tree of `struct name`, since finding a GUID takes a scan */
	int (*take_row)(struct reader *reader, struct error *err);
	uint64_t rows, promised_rows;
	bool has_promise, has_failures;
	struct flow_timing timing; /* of the row in hand */
	uint32_t places[COLUMNS];  /* of the columns in a row of names, from 0 */
	uint32_t column_count;

	char *words[MAX_WORDS];
	uint32_t word_count;
};

static bool is_number(const char *word, uint64_t *value)
{
	return !word[strspn(word, "0123456789")] && read_whole(word, value);
}

static bool is_host_node(const struct topology *topology, uint64_t number)
{
	return number < topology->node_count && topology->nodes[number].kind == NODE_ADAPTER;
}

/* HPCC's flows name nodes by the numbers of its topology, where switches may come first. A file
 * that would name a switch that way must count only the hosts. */
static bool names_only_hosts(const struct topology *topology, const char *rows, uint64_t count)
{
	for (const char *row = rows; count && row; row = strchr(row, '\n')) {
		uint64_t source, destination;

		row += strspn(row, " \t\n");

		const char *rest = read_whole(row, &source);

		if (!rest || !read_whole(rest + strspn(rest, " \t,;"), &destination))
			continue;
		if (!is_host_node(topology, source) || !is_host_node(topology, destination))
			return false;
		count--;
	}
	return true;
}

static int find_numbered(struct reader *reader, const char *word, struct error *err)
{
	uint64_t number;

	if (reader->traffic->counts_switches && is_number(word, &number) &&
	    is_host_node(reader->traffic->topology, number))
		return members_add_host(reader->traffic, (uint32_t)number, err);
	if (!is_number(word, &number) || number >= reader->traffic->host_count)
		return fail(err, EINVAL,
			    "\"%.60s\" is not the number of one of the topology's %u hosts, which "
			    "count from 0; give the topology that the file is for",
			    word, reader->traffic->host_count);
	return members_add_host(reader->traffic, reader->traffic->hosts[number], err);
}

static int compare_names(const void *left, const void *right)
{
	return strcmp(((const struct name *)left)->text, ((const struct name *)right)->text);
}

static int find_named(struct reader *reader, const char *word, struct error *err)
{
	uint64_t number;

	if (is_number(word, &number))
		return find_numbered(reader, word, err);

	struct name **known = tfind(&(struct name){ .text = word }, &reader->names, compare_names);

	if (known)
		return (*known)->member;

	const int member = members_add_named(reader->traffic, word, err);
	struct name *name = malloc(sizeof(*name));

	/* Without memory, the name is only looked for again. */
	if (name)
		*name = (struct name){ word, member };
	if (name && !tsearch(name, &reader->names, compare_names))
		free(name);
	return member;
}

typedef int finder(struct reader *reader, const char *word, struct error *err);

/* What a host sends to itself crosses no link, and only a simulation keeps it. */
static int add_flow(struct reader *reader, finder *find, const char *from, const char *to,
		    const char *size, struct error *err)
{
	uint64_t bytes = TRAFFIC_DEFAULT_BYTES;
	const int source = find(reader, from, err);
	const int destination = source < 0 ? source : find(reader, to, err);

	if (destination < 0 || (size && flows_read_size(size, &bytes, err)))
		return -err->code;
	reader->rows++;
	if (source == destination && !reader->traffic->is_timed)
		return 0;
	if (flows_append(reader->traffic,
			 (struct flow){ (uint32_t)source, (uint32_t)destination, bytes }, err))
		return -ENOMEM;
	return reader->traffic->is_timed ? timing_append(reader->traffic, reader->timing, err) : 0;
}

static int take_named_row(struct reader *reader, struct error *err)
{
	char **words = reader->words;
	const uint32_t *places = reader->places, count = reader->word_count;

	if (count <= MAX(places[COLUMN_SOURCE], places[COLUMN_DESTINATION]) ||
	    count > reader->column_count)
		return fail(
			err, EINVAL,
			"this is no row \"SOURCE DESTINATION [SIZE]\"; give such rows, an htsim "
			"matrix or an HPCC flow file, or put a list of hosts after a pattern, as "
			"in all-to-all:node[01-04]");
	return add_flow(reader, find_named, words[places[COLUMN_SOURCE]],
			words[places[COLUMN_DESTINATION]],
			places[COLUMN_SIZE] < count ? words[places[COLUMN_SIZE]] : NULL, err);
}

/* A column that the heading does not explain could be anywhere among the others. */
static int take_row_below_heading(struct reader *reader, struct error *err)
{
	if (reader->word_count > reader->column_count)
		return fail(err, EINVAL,
			    "this row has %u columns, but the heading names only %u that are "
			    "known; keep only source, destination and size",
			    reader->word_count, reader->column_count);
	return take_named_row(reader, err);
}

/* HPCC reads only as many rows as its first line gives, and its files have notes after those. */
static int take_hpcc_row(struct reader *reader, struct error *err)
{
	char **words = reader->words;

	if (reader->rows == reader->promised_rows)
		return 0;
	if (reader->word_count != HPCC_WORDS)
		return fail(err, EINVAL,
			    "this is no row of an HPCC flow file; write \"SOURCE DESTINATION "
			    "PRIORITY PORT BYTES START\"");
	if (reader->traffic->is_timed &&
	    timing_read_hpcc(words[HPCC_PRIORITY_WORD], words[HPCC_START_WORD], &reader->timing,
			     err))
		return -EINVAL;
	return add_flow(reader, find_numbered, words[0], words[1], words[HPCC_SIZE_WORD], err);
}

static bool is_htsim_heading(const char *word)
{
	static const char *const headings[] = { "Nodes",    "Connections", "Triggers",
						"Failures", "trigger",	   "failure" };

	for (size_t i = 0; i < ARRAY_SIZE(headings); i++)
		if (strcasecmp(word, headings[i]) == 0)
			return true;
	return false;
}

static int take_htsim_row(struct reader *reader, struct error *err)
{
	char **words = reader->words;
	char *arrow = strstr(words[0], "->");
	const char *size = NULL;

	if (strcasecmp(words[0], "Connections") == 0)
		reader->has_promise =
			reader->word_count == 2 && is_number(words[1], &reader->promised_rows);
	if (reader->traffic->is_timed && strcasecmp(words[0], "trigger") == 0)
		return timing_read_trigger(reader->traffic, words + 1, reader->word_count - 1, err);
	reader->has_failures |= strcasecmp(words[0], "failure") == 0;
	if (is_htsim_heading(words[0]))
		return 0;
	if (!arrow)
		return fail(
			err, EINVAL,
			"this is no row of an htsim matrix; write \"0->5 start 0 size 2000000\"");
	*arrow = '\0';
	for (uint32_t i = 1; i + 1 < reader->word_count; i++)
		if (strcmp(words[i], "size") == 0)
			size = words[i + 1];
	if (reader->traffic->is_timed &&
	    timing_read_htsim(words + 1, reader->word_count - 1, &reader->timing, err))
		return -EINVAL;
	return add_flow(reader, find_numbered, words[0], arrow + strlen("->"), size, err);
}

static bool matches(const char *pattern, const char *word)
{
	return fnmatch(pattern, word, FNM_CASEFOLD | FNM_EXTMATCH) == 0;
}

/* Returns COLUMNS for a word that names no column, such as the second of "source host". */
static enum column column_named(const char *word)
{
	static const char *const patterns[COLUMNS] = {
		[COLUMN_SOURCE] = "@(src*|source*|from|sender)",
		[COLUMN_DESTINATION] = "@(dst*|dest*|to|receiver|target*)",
		[COLUMN_SIZE] = "*@(size|bytes|length)*",
	};
	enum column column = 0;

	while (column < COLUMNS && !matches(patterns[column], word))
		column++;
	return column;
}

/* A spreadsheet starts with the names of its columns. */
static bool is_column_heading(const struct reader *reader)
{
	const char *word = reader->words[0];

	return column_named(word) != COLUMNS &&
	       topology_find_place(reader->traffic->topology, word, &(struct topology_place){ 0 },
				   &(struct error){ 0 });
}

static int take_column_heading(struct reader *reader, struct error *err)
{
	uint32_t *places = reader->places;

	reader->column_count = 0;
	for (enum column column = 0; column < COLUMNS; column++)
		places[column] = COLUMNS;
	for (uint32_t i = 0; i < reader->word_count; i++) {
		const enum column column = column_named(reader->words[i]);

		if (matches("?(*[!a-z])@([kmg]?(i)b|@(k|kilo|m|mega|g|giga)bytes)?([!a-z]*)",
			    reader->words[i]))
			return fail(err, EINVAL,
				    "the heading \"%.60s\" has a unit; write it in each size "
				    "instead, as in 64k",
				    reader->words[i]);
		if (column != COLUMNS && places[column] == COLUMNS)
			places[column] = reader->column_count++;
	}
	if (places[COLUMN_SOURCE] == COLUMNS || places[COLUMN_DESTINATION] == COLUMNS)
		return fail(err, EINVAL,
			    "this heading lacks a source or a destination; name the columns "
			    "source, destination and size");
	reader->take_row = take_row_below_heading;
	return 0;
}

static int take_first_row(struct reader *reader, struct error *err)
{
	reader->has_promise =
		reader->word_count == 1 && is_number(reader->words[0], &reader->promised_rows);
	if (reader->has_promise) {
		const struct topology *topology = reader->traffic->topology;
		const struct text *text = reader->text;

		reader->traffic->counts_switches =
			topology->has_numbered_nodes &&
			names_only_hosts(topology, text->data + MIN(text->offset, text->length),
					 reader->promised_rows);
		reader->take_row = take_hpcc_row;
		return 0;
	}
	reader->take_row = is_htsim_heading(reader->words[0]) || strstr(reader->words[0], "->")
				   ? take_htsim_row
				   : take_named_row;
	return is_column_heading(reader) ? take_column_heading(reader, err)
					 : reader->take_row(reader, err);
}

static void split(struct reader *reader, char *line)
{
	reader->word_count = 0;
	for (char *word;
	     reader->word_count < MAX_WORDS && (word = strsep(&line, " \t,;\"")) && *word != '#';)
		if (*word)
			reader->words[reader->word_count++] = word;
}

static int read_rows(struct reader *reader, struct text *text, const char *path, struct error *err)
{
	struct error cause;

	for (char *line; (line = text_next_line(text));) {
		split(reader, line);
		if (reader->word_count && reader->take_row(reader, &cause))
			return fail(err, cause.code, "%s:%u: %s", path, text->line, cause.text);
	}
	if (reader->has_promise && reader->rows < reader->promised_rows)
		return fail(err, EINVAL,
			    "%s promises %" PRIu64 " flows and has %" PRIu64
			    "; give the whole file, or correct the count",
			    path, reader->promised_rows, reader->rows);
	if (!reader->traffic->flow_count)
		return fail(err, EINVAL,
			    "%s has no flow between two hosts; write rows \"SOURCE DESTINATION "
			    "[SIZE]\"",
			    path);
	if (!reader->traffic->is_timed)
		return 0;
	if (reader->has_failures)
		log_warning("%s: failures name htsim's own switches, and are left out; give a rule "
			    "such as --fault 'dead node=SWITCH:PORT' for each",
			    path);
	return timing_resolve_triggers(reader->traffic, path, err);
}

int flow_file_read(struct workload *traffic, const char *path, struct error *err)
{
	struct text text;
	struct reader reader = { traffic, &text, .take_row = take_first_row,
				 .places = { COLUMN_SOURCE, COLUMN_DESTINATION, COLUMN_SIZE },
				 .column_count = COLUMNS };
	int status = text_read(&text, path, TRAFFIC_MAX_FILE_BYTES, err);

	if (status)
		return status == -ENOMEM ? status : -(err->code = EINVAL);
	status = read_rows(&reader, &text, path, err);
	tdestroy(reader.names, free);
	text_release(&text);
	return status;
}
