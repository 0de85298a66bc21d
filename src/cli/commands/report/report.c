/* cli/commands/report/report.c: `report`, and `run --report`. The page has no script, and refers
 * to nothing outside itself. */
#include "cli/commands/report/report.h"

#include "cli/command.h"
#include "cli/draw/drawing.h"
#include "cli/markup.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define QPS_SHOWN 1000
#define LINKS_SHOWN 100

static json_t *volume_values(long long bytes)
{
	char text[FORMAT_BYTES];
	const char *space = strchr(format_amount(text, (double)bytes, " ", "B"), ' ');

	return json_pack("{sI ss% ss}", "bytes", (json_int_t)bytes, "amount", text,
			 (size_t)(space - text), "unit", space + 1);
}

/* Adds what counts.html needs to the row of a link or a queue pair. */
static void add_volumes(json_t *row)
{
	json_object_set_new(row, "volumes",
			    json_pack("[oo]", volume_values(output_number(row, "sent_bytes")),
				      volume_values(output_number(row, "received_bytes"))));
}

static bool is_down(const json_t *link)
{
	return output_is(link, "state", "down");
}

/* Links in trouble come first, then the busiest. */
static uint64_t link_rank(const json_t *link)
{
	return network_link_load(link) | (uint64_t)(is_down(link) || output_number(link, "errors"))
						 << 63;
}

static int compare_links(const void *left, const void *right)
{
	const uint64_t a = link_rank(*(json_t *const *)left),
		       b = link_rank(*(json_t *const *)right);

	return (a < b) - (a > b);
}

static void add_top_links(json_t *page, json_t *links, uint64_t peak_load)
{
	json_t *best[LINKS_SHOWN + 1], *link, *rows = json_array();
	size_t index, count = 0;

	json_array_foreach(links, index, link) {
		if (!link_rank(link) ||
		    (count == LINKS_SHOWN && link_rank(link) <= link_rank(best[count - 1])))
			continue;
		best[count] = link;
		qsort(best, count + 1, sizeof(json_t *), compare_links);
		count = MIN(count + 1, LINKS_SHOWN);
	}
	for (size_t i = 0; i < count; i++) {
		const double share =
			100.0 * (double)network_link_load(best[i]) / (double)MAX(peak_load, 1);

		add_volumes(best[i]);
		json_object_set_new(best[i], "down", json_boolean(is_down(best[i])));
		json_object_set_new(best[i], "percent", json_sprintf("%.0f", share));
		json_array_append(rows, best[i]);
	}
	json_object_update_new(page, json_pack("{so sI sI}", "top_links", rows, "top_link_count",
					       (json_int_t)count, "link_count",
					       (json_int_t)json_array_size(links)));
}

/* Live queue pairs and ended ones share one table. */
static void join_qps(json_t *page)
{
	json_t *qps = json_object_get(page, "qps"), *qp;
	size_t index;

	json_array_extend(qps, json_object_get(page, "ended_qps"));
	json_array_foreach(qps, index, qp)
		add_volumes(qp);
	json_object_set_new(page, "qps_left_out",
			    json_integer(output_number(page, "qps_left_out") +
					 output_number(page, "ended_qps_left_out")));
}

static double time_of(const json_t *entry)
{
	return output_real(entry, "time");
}

/* The timeline has a lane for each kind, with a mark for each entry that leads to its row. */
static void add_timeline(json_t *page)
{
	static const char *const kinds[] = { "fault", "error", "warning" };
	json_t *log = json_object_get(page, "log"), *lanes = json_array(), *entry;
	const double start = time_of(json_array_get(log, 0));
	const double span =
		MAX(time_of(json_array_get(log, json_array_size(log) - 1)) - start, 1e-3);
	char text[FORMAT_BYTES];
	size_t index;

	json_array_foreach(log, index, entry)
		json_object_update_new(
			entry,
			json_pack("{sI ss so}", "index", (json_int_t)index, "time_of_day",
				  format_time_of_day(text, time_of(entry)), "x",
				  json_sprintf("%.2f", 8 + 90 * (time_of(entry) - start) / span)));
	for (size_t lane = 0; lane < ARRAY_SIZE(kinds); lane++) {
		json_t *marks = json_array();

		json_array_foreach(log, index, entry)
			if (output_is(entry, "kind", kinds[lane]))
				json_array_append(marks, entry);
		json_array_append_new(lanes, json_pack("{ss si so}", "kind", kinds[lane], "y",
						       12 + 24 * (int)lane, "marks", marks));
	}
	json_object_update_new(page, json_pack("{so ss so}", "lanes", lanes, "start",
					       format_time_of_day(text, start), "span",
					       json_sprintf("%.3f", span)));
}

/* A subnet's names are mostly GUIDs, while the drawing shows descriptions. */
static void describe_nodes_in_rows(json_t *facts)
{
	static const char *const tables[] = { "links", "qps", "ended_qps", "log" };
	static const char *const keys[] = { "node", "peer_node" };
	json_t *labels = json_object(), *row;
	size_t index;

	json_array_foreach(json_object_get(facts, "nodes"), index, row)
		if (json_string_length(json_object_get(row, "description")))
			json_object_set_new(labels, output_text(row, "name"),
					    json_sprintf("%s (%s)", output_text(row, "description"),
							 output_text(row, "name")));
	for (size_t table = 0; table < ARRAY_SIZE(tables); table++)
		json_array_foreach(json_object_get(facts, tables[table]), index, row)
			for (size_t key = 0; key < ARRAY_SIZE(keys); key++)
				json_object_set(
					row, keys[key],
					json_object_get(labels, output_text(row, keys[key])));
	json_decref(labels);
}

/* `facts` is the service's snapshot of traffic, with "log" and "log_left_out" added. It gains the
 * other values of report.html. */
static int page_write(json_t *facts, FILE *out, struct error *err)
{
	json_t *network = network_of_traffic(facts);
	struct drawing drawing;
	const int status = drawing_init(&drawing, network, err);

	if (status == 0) {
		json_object_set_new(facts, "drawing", drawing_svg_values(&drawing));
		describe_nodes_in_rows(facts);
		add_timeline(facts);
		add_top_links(facts, json_object_get(network, "links"), drawing.peak_load);
		join_qps(facts);
		markup_write(out, "report.html", json_incref(facts));
	}
	drawing_destroy(&drawing);
	json_decref(network);
	return status;
}

int report_file_open(struct report_file *file, const char *path, struct error *err)
{
	const int flags = O_WRONLY | O_CREAT | O_NOCTTY | O_CLOEXEC;

	*file = (struct report_file){ .path = path, .fd = -1 };
	if (!path)
		return 0;
	file->fd = open(path, flags | O_EXCL, DEFFILEMODE);
	file->is_new = file->fd >= 0;
	if (file->fd < 0 && errno == EEXIST)
		file->fd = open(path, flags, DEFFILEMODE);
	if (file->fd < 0)
		return fail(err, EINVAL,
			    "cannot write the report to %s: %m; give a file that you can write",
			    path);
	return 0;
}

void report_file_close(struct report_file *file)
{
	if (file->is_new)
		unlink(file->path);
	if (file->fd >= 0)
		close(file->fd);
}

static int gather(struct client *client, json_t **facts, struct error *err)
{
	json_t *log;
	int status =
		client_call(client, "traffic",
			    json_pack("{sb si}", "ended", true, "max_qps", QPS_SHOWN), facts, err);

	if (status == 0)
		status = client_call(client, "log", NULL, &log, err);
	if (status)
		return status;
	json_object_set(*facts, "log", json_object_get(log, "entries"));
	json_object_set(*facts, "log_left_out", json_object_get(log, "lost"));
	json_decref(log);
	return 0;
}

static int print(json_t *facts, bool as_json, FILE *out, struct error *err)
{
	if (!as_json)
		return page_write(facts, out, err);
	output_json(out, facts, JSON_INDENT(2));
	return 0;
}

static bool write_all(int fd, const char *data, size_t length)
{
	for (ssize_t count; length; data += count, length -= (size_t)count) {
		count = write(fd, data, length);
		if (count < 0)
			return false;
	}
	return true;
}

/* The part that needs new room goes first, so a full disk or a limit leaves the old page whole. */
static bool replace_content(int fd, const char *data, size_t length)
{
	struct stat old;

	if (fstat(fd, &old) || !S_ISREG(old.st_mode) || !length)
		return write_all(fd, data, length);

	const size_t head = MIN((size_t)old.st_size, length - 1);

	if (lseek(fd, (off_t)head, SEEK_SET) >= 0 && write_all(fd, data + head, length - head))
		return !lseek(fd, 0, SEEK_SET) && write_all(fd, data, head) &&
		       !ftruncate(fd, (off_t)length);

	const int code = errno;

	if (ftruncate(fd, old.st_size) == 0)
		errno = code;
	return false;
}

static int save(struct report_file *file, json_t *facts, bool as_json, struct error *err)
{
	char *page = NULL;
	size_t length = 0;
	FILE *out = open_memstream(&page, &length);
	int status = out ? print(facts, as_json, out, err) : 0;
	const bool has_failed = !out || ferror(out);

	if ((out && fclose(out)) || has_failed)
		status = fail(err, ENOMEM, "out of memory for the report");
	if (status == 0 && !replace_content(file->fd, page, length))
		status = fail(err, EIO, "cannot write the report to %s: %m", file->path);
	file->is_new &= status != 0;
	free(page);
	return status;
}

int report_write(struct report_file *file, struct client *client, bool as_json, struct error *err)
{
	json_t *facts;

	progress_stage("making the report");

	int status = gather(client, &facts, err);

	if (isatty(file->path ? file->fd : STDOUT_FILENO))
		progress_end();
	if (status == 0)
		status = file->path ? save(file, facts, as_json, err)
				    : print(facts, as_json, stdout, err);
	progress_end();
	json_decref(facts);
	return status;
}

static int report(const struct arguments *arguments, struct error *err)
{
	struct client client;
	struct report_file file = { .fd = -1 };
	int status = command_open_client(&client, arguments, err);

	if (status == 0)
		status = report_file_open(&file, arguments->file, err);
	if (status == 0)
		status = report_write(&file, &client, arguments->wants_json, err);
	report_file_close(&file);
	client_close(&client);
	return status;
}

const struct command command_report = {
	.name = "report",
	.usage = "[FILE] [--fabric NAME] [--json]",
	.summary = "Write an HTML page of a fabric's topology, load, queue pairs and errors.",
	.example = "verbfab report fabric.html",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.operands = OPERANDS_FILE,
	.run = report,
};
