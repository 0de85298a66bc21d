/* cli/commands/report/report.c: `report`, and `run --report`. The page has no script, and refers
 * to nothing outside itself. */
#include "cli/commands/report/report.h"

#include "cli/command.h"
#include "cli/draw/drawing.h"
#include "cli/markup.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <stdlib.h>
#include <time.h>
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

/* Links in trouble come first, the worst at the top, and then the busiest. */
static int compare_links(const void *left, const void *right)
{
	const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
	const double a_load = network_link_load(a), b_load = network_link_load(b);

	return network_compare_trouble(a, b) ?: (a_load < b_load) - (a_load > b_load);
}

static void add_link_values(json_t *link, double peak_load)
{
	add_volumes(link);
	json_object_update_new(
		link,
		json_pack("{ss so* so}", "trouble", trouble_name(network_link_trouble(link)),
			  "counters", network_describe_errors(link), "percent",
			  json_sprintf("%.0f", 100 * network_link_load(link) / MAX(peak_load, 1))));
}

static void add_top_links(json_t *page, json_t *links, double peak_load)
{
	json_t *best[LINKS_SHOWN + 1], *link, *rows = json_array();
	size_t index, count = 0;

	json_array_foreach(links, index, link) {
		const bool is_idle = network_link_load(link) <= 0 && !network_link_trouble(link) &&
				     !output_number(link, "errors");

		if (is_idle ||
		    (count == LINKS_SHOWN && compare_links(&link, &best[count - 1]) >= 0))
			continue;
		best[count] = link;
		qsort(best, count + 1, sizeof(json_t *), compare_links);
		count = MIN(count + 1, LINKS_SHOWN);
	}
	for (size_t i = 0; i < count; i++) {
		add_link_values(best[i], peak_load);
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

/* A file's name is enough for a title, and the page has the whole path under it. */
static void add_heading(json_t *page, const struct drawing *drawing)
{
	const char *path = json_string_value(json_object_get(page, "topology"));
	const char *slash = path ? strrchr(path, '/') : NULL;
	const time_t made = (time_t)output_number(page, "time");
	struct tm local = { 0 };
	char date[64] = "";

	localtime_r(&made, &local);
	(void)strftime(date, sizeof(date), "%Y-%m-%d %H:%M:%S %Z", &local);
	json_object_update_new(
		page, json_pack("{ss* ss* ss si si si}", "topology_name", slash ? slash + 1 : path,
				"topology_path", slash ? path : NULL, "date", date, "down",
				drawing->cables.down, "with_errors", drawing->cables.with_errors,
				"slow", drawing->cables.slow));
}

/* `facts` is the service's snapshot of traffic, with "log" and "log_left_out" added. It
 * gains the other values of report.html. */
static int page_write(void *facts, FILE *out, struct error *err)
{
	json_t *network = network_of_traffic(facts);
	struct drawing drawing;
	const int status = drawing_init(&drawing, network, err);

	if (status == 0) {
		json_object_set_new(facts, "drawing", drawing_svg_values(&drawing));
		add_heading(facts, &drawing);
		add_timeline(facts);
		add_top_links(facts, json_object_get(network, "links"), drawing.cables.load);
		join_qps(facts);
		markup_write(out, "report.html", json_incref(facts));
	}
	drawing_destroy(&drawing);
	json_decref(network);
	return status;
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

static int json_write(void *facts, FILE *out, struct error *err UNUSED)
{
	output_json(out, facts, JSON_INDENT(2));
	return 0;
}

int report_write(struct report_file *file, struct client *client, bool as_json, struct error *err)
{
	report_printer *print = as_json ? json_write : page_write;
	json_t *facts;

	progress_stage("making the report");

	int status = gather(client, &facts, err);

	if (isatty(file->path ? file->fd : STDOUT_FILENO))
		progress_end();
	if (status == 0)
		status = file->path ? report_file_save(file, print, facts, err)
				    : print(facts, stdout, err);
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
