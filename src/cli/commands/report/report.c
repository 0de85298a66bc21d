/* cli/commands/report/report.c: `report`, and `run --report`. The page has no script, and refers
 * to nothing outside itself. */
#include "cli/commands/report/report.h"

#include "cli/draw/drawing.h"
#include "cli/output.h"
#include "cli/progress.h"

#include "cli/command.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINKS_SHOWN 100

static const char head[] =
	"<!DOCTYPE html>\n<html lang='en'><meta charset='utf-8'>\n"
	"<meta http-equiv='Content-Security-Policy' "
	"content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
	"<meta name='viewport' content='width=device-width, initial-scale=1'>\n"
	"<link rel='icon' href='data:,'><title>verbfab report</title>\n<style>\n"
	"body{font:14px/1.45 system-ui,sans-serif;color:#17212f;background:#f3f5f8;"
	"max-width:1400px;margin:0 auto;padding:16px 24px}\n"
	"h1{font-size:22px}h2{font-size:16px;margin:0 0 10px}p{color:#556274;margin:8px 0 0}\n"
	"section{background:#fff;border:1px solid #dde3ea;border-radius:10px;padding:16px 20px;"
	"margin:16px 0}\n"
	".fabric{display:block;margin:auto;max-width:100%;height:auto}\n"
	".rows{max-height:420px;overflow:auto}table{border-collapse:collapse;width:100%}\n"
	"th{position:sticky;top:0;background:#fff;color:#556274;font-size:12px}\n"
	"td,th{text-align:left;vertical-align:top;padding:5px 12px 5px 0;"
	"border-bottom:1px solid #e8ecf1}\n"
	".bad,.error,.down{color:#dc1c4b}.warning{color:#a66a00}.fault{color:#6d43c9}\n"
	".bar{height:10px;margin-top:5px;border-radius:3px;background:#ea7c1c;min-width:1px}\n"
	".lanes{margin-bottom:12px}.lanes text{font-size:12px;fill:currentColor}"
	".lanes circle{fill:currentColor;opacity:.7}.lanes line{stroke:#dde3ea}\n"
	"tr:target{background:#fff6d9}\n</style>\n";

static void open_table(const char *headings, FILE *out)
{
	fprintf(out, "<div class='rows'><table><thead><tr><th>%s<tbody>\n", headings);
}

static void close_table(FILE *out)
{
	fputs("</table></div>\n", out);
}

static void text_cell(const json_t *row, const char *key, FILE *out)
{
	fputs("<td>", out);
	markup_text(out, output_text(row, key));
}

/* Such as "leaf-1 port 3". */
static void place_cell(const json_t *row, const char *node, const char *word, const char *key,
		       FILE *out)
{
	text_cell(row, node, out);
	if (output_number(row, key))
		fprintf(out, " %s %lld", word, output_number(row, key));
}

static void bytes_cell(long long bytes, FILE *out)
{
	char text[FORMAT_BYTES];

	fprintf(out, "<td title='%lld bytes'>%s", bytes,
		format_amount(text, (double)bytes, "&nbsp;", "B"));
}

#define COUNT_HEADINGS "<th>Sent<th>Received<th>Errors<th>Retransmissions"

static void count_cells(const json_t *row, FILE *out)
{
	const long long errors = output_number(row, "errors");

	bytes_cell(output_number(row, "sent_bytes"), out);
	bytes_cell(output_number(row, "received_bytes"), out);
	fprintf(out, "<td%s>%lld<td>%lld", errors ? " class='bad'" : "", errors,
		output_number(row, "retransmissions"));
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

static void write_links(json_t *links, uint64_t peak_load, FILE *out)
{
	json_t *best[LINKS_SHOWN + 1], *link;
	size_t index, count = 0;

	json_array_foreach(links, index, link) {
		if (!link_rank(link) ||
		    (count == LINKS_SHOWN && link_rank(link) <= link_rank(best[count - 1])))
			continue;
		best[count] = link;
		qsort(best, count + 1, sizeof(json_t *), compare_links);
		count = MIN(count + 1, LINKS_SHOWN);
	}
	fputs("<section id='links'><h2>Link load</h2>\n", out);
	if (count)
		open_table("From<th>To<th>State" COUNT_HEADINGS "<th style='width:16%'>Load", out);
	for (size_t i = 0; i < count; i++) {
		fputs("<tr>", out);
		place_cell(best[i], "node", "port", "port", out);
		place_cell(best[i], "peer_node", "port", "peer_port", out);
		fputs(is_down(best[i]) ? "<td class='down'>down" : "<td>up", out);
		count_cells(best[i], out);
		fprintf(out, "<td><div class='bar' style='width:%.0f%%'></div>\n",
			100.0 * (double)network_link_load(best[i]) / (double)MAX(peak_load, 1));
	}
	if (count)
		close_table(out);
	fprintf(out,
		"<p>%zu of %zu links: those that are down or had errors, then the busiest. "
		"Idle ones are left out.</p></section>\n",
		count, json_array_size(links));
}

static void write_qp_rows(json_t *qps, FILE *out)
{
	json_t *qp;
	size_t index;

	json_array_foreach(qps, index, qp) {
		fputs("<tr>", out);
		place_cell(qp, "node", "QP", "qpn", out);
		fprintf(out, "<td>%lld", output_number(qp, "pid"));
		text_cell(qp, "type", out);
		text_cell(qp, "state", out);
		fputs(json_object_get(qp, "ended") ? ", destroyed" : "", out);
		place_cell(qp, "peer_node", "QP", "peer_qpn", out);
		count_cells(qp, out);
		fputc('\n', out);
	}
}

static void write_qps(json_t *facts, FILE *out)
{
	json_t *live = json_object_get(facts, "qps"), *ended = json_object_get(facts, "ended_qps");
	const long long left_out =
		output_number(facts, "qps_left_out") + output_number(facts, "ended_qps_left_out");

	fputs("<section id='qps'><h2>Queue pairs</h2>\n", out);
	if (json_array_size(live) + json_array_size(ended)) {
		open_table("Queue pair<th>Process<th>Type<th>State<th>Peer" COUNT_HEADINGS, out);
		write_qp_rows(live, out);
		write_qp_rows(ended, out);
		close_table(out);
	} else {
		fputs("<p>No queue pair exists, and none has had traffic.</p>", out);
	}
	if (left_out)
		fprintf(out, "<p>%lld more are left out.</p>", left_out);
	fputs("</section>\n", out);
}

static double time_of(const json_t *entry)
{
	return output_real(entry, "time");
}

static void write_time(const json_t *entry, FILE *out)
{
	char text[FORMAT_BYTES];

	fputs(format_time_of_day(text, time_of(entry)), out);
}

/* A lane for each kind, with a mark for each entry that leads to its row. */
static void write_lanes(json_t *log, FILE *out)
{
	static const char *const kinds[] = { "fault", "error", "warning" };
	const json_t *first = json_array_get(log, 0), *entry;
	const json_t *last = json_array_get(log, json_array_size(log) - 1);
	const double span = MAX(time_of(last) - time_of(first), 1e-3);
	size_t index;

	fputs("<svg class='lanes' width='100%' height='96' aria-label='Timeline'>\n", out);
	for (size_t lane = 0; lane < ARRAY_SIZE(kinds); lane++) {
		fprintf(out,
			"<g class='%s' transform='translate(0 %zu)'><text y='4'>%ss</text>"
			"<line x1='8%%' x2='98%%'/>\n",
			kinds[lane], 12 + 24 * lane, kinds[lane]);
		json_array_foreach(log, index, entry)
			if (output_is(entry, "kind", kinds[lane]))
				fprintf(out, "<a href='#e%zu'><circle cx='%.2f%%' r='6'/></a>\n",
					index, 8 + 90 * (time_of(entry) - time_of(first)) / span);
		fputs("</g>\n", out);
	}
	fputs("<text x='8%' y='88'>", out);
	write_time(first, out);
	fprintf(out, "</text><text x='98%%' y='88' text-anchor='end'>+%.3f s</text></svg>\n", span);
}

static void write_timeline(json_t *facts, FILE *out)
{
	const long long left_out = output_number(facts, "log_left_out");
	json_t *log = json_object_get(facts, "log"), *entry;
	size_t index;

	fputs("<section id='timeline'><h2>Faults and errors</h2>\n", out);
	if (!json_array_size(log)) {
		fputs("<p>No fault fired, and nothing failed.</p></section>\n", out);
		return;
	}
	write_lanes(log, out);
	open_table("Time<th>Kind<th>Where<th>Process<th>What happened", out);
	json_array_foreach(log, index, entry) {
		fprintf(out, "<tr id='e%zu'><td>", index);
		write_time(entry, out);
		fputs("<td class='", out);
		markup_text(out, output_text(entry, "kind"));
		fputs("'>", out);
		markup_text(out, output_text(entry, "kind"));
		place_cell(entry, "node", "QP", "qpn", out);
		fprintf(out, "<td>%.0lld", output_number(entry, "pid"));
		text_cell(entry, "text", out);
		fputc('\n', out);
	}
	close_table(out);
	if (left_out)
		fprintf(out, "<p>%lld older entries are left out.</p>", left_out);
	fputs("</section>\n", out);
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

/* `facts` is the service's snapshot of traffic, with "log" and "log_left_out" added. */
static int page_write(json_t *facts, FILE *out, struct error *err)
{
	json_t *network = network_of_traffic(facts);
	struct drawing drawing;
	const int status = drawing_init(&drawing, network, err);

	if (status == 0) {
		fprintf(out, "%s<h1>Fabric ", head);
		markup_text(out, output_text(facts, "fabric"));
		fputs("</h1>\n<section id='topology'><h2>Topology</h2>\n", out);
		drawing_write_svg(&drawing, out);
		fputs("<p>Grey is under 5% of the busiest cable's load, yellow to brown is more, "
		      "and dashed red is "
		      "down. A box's border shows the cables within it. Point at either for more."
		      "</p></section>\n",
		      out);
		describe_nodes_in_rows(facts);
		write_timeline(facts, out);
		write_links(json_object_get(network, "links"), drawing.peak_load, out);
		write_qps(facts, out);
		fputs("</html>\n", out);
	}
	drawing_destroy(&drawing);
	json_decref(network);
	return status;
}

#define QPS_SHOWN 1000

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
