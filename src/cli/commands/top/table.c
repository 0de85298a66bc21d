#include "cli/commands/top/table.h"

#include "base/error.h"
#include "base/printable.h"
#include "base/util.h"
#include "cli/output.h"

#include <limits.h>
#include <wchar.h>

#define TEXT_BYTES 512
#define FIGURES " %-6s %7s %7s %6s %6s %7s"
#define ERROR_FIGURES " %-*s %6s %6s"
#define LABEL_COLUMNS_MIN 12
#define LABEL_COLUMNS_MAX 100
#define ERASE_LINE "\033[2K"
#define CUT ".."
#define TOWARDS " > "

/* What a row is about: one end, perhaps its peer, and a remark. */
struct label {
	struct end {
		const char *node; /* NULL if there is no such end */
		char rest[TEXT_BYTES / 4];
	} near, far;
	char remark[FORMAT_BYTES];
};

struct screen {
	const json_t *nodes;
	size_t columns;
	int counter_columns;
};

struct section {
	const char *list, *word, *title;
	void (*label)(const json_t *row, struct label *label);
	/* Without a row, this writes the columns' heads. */
	void (*figures)(const struct screen *screen, const json_t *row, char text[TEXT_BYTES]);
};

static void label_node(const json_t *row, struct label *label)
{
	label->near.node = output_text(row, "name");
}

static void label_port(const json_t *row, struct label *label)
{
	const char *device = json_string_value(json_object_get(row, "device"));

	label->near.node = output_text(row, "node");
	label->far.node = json_string_value(json_object_get(row, "peer_node"));
	(void)snprintf(label->near.rest, sizeof(label->near.rest), "%s%s:%lld", device ? "/" : "",
		       device ?: "", output_number(row, "port"));
	(void)snprintf(label->far.rest, sizeof(label->far.rest), ":%lld",
		       output_number(row, "peer_port"));
}

static void label_qp(const json_t *row, struct label *label)
{
	label->near.node = output_text(row, "node");
	label->far.node = json_object_get(row, "peer_qpn") ? output_text(row, "peer_node") : NULL;
	(void)snprintf(label->near.rest, sizeof(label->near.rest), "/%lld",
		       output_number(row, "qpn"));
	(void)snprintf(label->far.rest, sizeof(label->far.rest), "/%lld",
		       output_number(row, "peer_qpn"));
	(void)snprintf(label->remark, sizeof(label->remark), " %s pid %lld",
		       output_text(row, "type"), output_number(row, "pid"));
}

static void write_traffic(const struct screen *screen UNUSED, const json_t *row,
			  char text[TEXT_BYTES])
{
	char amounts[5][FORMAT_BYTES];
	const double packets =
		output_real(row, "sent_packets_per_s") + output_real(row, "received_packets_per_s");

	if (!row) {
		(void)snprintf(text, TEXT_BYTES, FIGURES, "STATE", "SENT/s", "RCVD/s", "PKTS/s",
			       "ERRORS", "RETRANS");
		return;
	}
	(void)snprintf(text, TEXT_BYTES, FIGURES, output_text(row, "state"),
		       format_amount(amounts[0], output_real(row, "sent_bytes_per_s"), "", "B"),
		       format_amount(amounts[1], output_real(row, "received_bytes_per_s"), "", "B"),
		       format_amount(amounts[2], packets, "", ""),
		       format_amount(amounts[3], output_real(row, "errors"), "", ""),
		       format_amount(amounts[4], output_real(row, "retransmissions"), "", ""));
}

static void write_errors(const struct screen *screen, const json_t *row, char text[TEXT_BYTES])
{
	char amounts[2][FORMAT_BYTES];

	(void)snprintf(text, TEXT_BYTES, ERROR_FIGURES, screen->counter_columns,
		       row ? output_text(row, "counter") : "COUNTER",
		       row ? format_amount(amounts[0], output_real(row, "errors"), "", "")
			   : "TOTAL",
		       row ? format_amount(amounts[1], output_real(row, "errors_per_s"), "", "")
			   : "PER s");
}

/* Only the screen has the first. In a pipe, a row's own line names its counters. */
static const struct section sections[] = {
	{ "errors", NULL, "ERRORS", label_port, write_errors },
	{ "nodes", "node", "NODE", label_node, write_traffic },
	{ "ports", "port", "PORT", label_port, write_traffic },
	{ "qps", "qp", "QUEUE PAIR", label_qp, write_traffic },
};

/* A name from a topology may hold control characters, which must not reach the terminal. */
struct glyph {
	size_t bytes, columns;
	bool shows;
};

static struct glyph glyph_at(const char *text)
{
	wchar_t character;
	const size_t length = mbrtowc(&character, text, MB_LEN_MAX, &(mbstate_t){ 0 });
	const int width =
		length <= MB_LEN_MAX && character_at(text).is_printable ? wcwidth(character) : -1;

	return (struct glyph){ length <= MB_LEN_MAX ? length : 1, width < 0 ? 1 : (size_t)width,
			       width >= 0 };
}

static size_t columns_of(const char *text)
{
	size_t columns = 0;

	for (; *text; text += glyph_at(text).bytes)
		columns += glyph_at(text).columns;
	return columns;
}

/* Prints what fits in `columns`, and returns how many it took. */
static size_t print_fitting(const char *text, size_t columns)
{
	size_t used = 0;

	for (struct glyph glyph; *text; text += glyph.bytes) {
		glyph = glyph_at(text);
		if (used + glyph.columns > columns)
			break;
		printf("%.*s", glyph.shows ? (int)glyph.bytes : 1, glyph.shows ? text : "?");
		used += glyph.columns;
	}
	return used;
}

/* Counts the nodes whose names begin with `head` bytes of this one, and end in `tail`. */
static size_t count_alike(const json_t *nodes, const char *name, size_t head, const char *tail)
{
	const size_t tail_length = strlen(tail);
	const json_t *node;
	size_t index, count = 0;

	json_array_foreach(nodes, index, node) {
		const char *other = output_text(node, "name");
		const size_t length = strlen(other);

		count += length >= head + tail_length && strncmp(other, name, head) == 0 &&
			 strcmp(other + length - tail_length, tail) == 0;
	}
	return count;
}

/* A name that is too long loses the part that best leaves it told apart from the other nodes, and
 * of those, the earliest. */
static void shorten(const json_t *nodes, const char *name, size_t columns, char text[TEXT_BYTES])
{
	const size_t all = columns_of(name), lost = all + strlen(CUT) - columns;
	size_t fewest = SIZE_MAX;

	(void)snprintf(text, TEXT_BYTES, "%s", name);
	if (all <= columns || columns <= strlen(CUT))
		return;
	for (const char *cut = name; fewest > 1 && columns_of(cut) >= lost;
	     cut += glyph_at(cut).bytes) {
		const char *tail = cut;

		for (size_t skipped = 0; skipped < lost; tail += glyph_at(tail).bytes)
			skipped += glyph_at(tail).columns;

		const size_t alike = count_alike(nodes, name, (size_t)(cut - name), tail);

		if (alike < fewest)
			(void)snprintf(text, TEXT_BYTES, "%.*s" CUT "%s", (int)(cut - name), name,
				       tail);
		fewest = MIN(fewest, alike);
	}
}

static size_t print_end(const json_t *nodes, const struct end *end, size_t columns)
{
	char name[TEXT_BYTES];

	shorten(nodes, end->node, columns - MIN(columns, columns_of(end->rest)), name);

	const size_t used = print_fitting(name, columns);

	return used + print_fitting(end->rest, columns - used);
}

/* The row's own name has the first claim to the room, and its peer's the next. */
static size_t print_label(const json_t *nodes, const json_t *row, const struct section *section,
			  size_t columns)
{
	struct label label = { 0 };

	section->label(row, &label);

	size_t used = print_end(nodes, &label.near, columns);

	if (label.far.node &&
	    columns - used >= strlen(TOWARDS) + strlen(label.far.rest) +
				      MIN(columns_of(label.far.node), LABEL_COLUMNS_MIN)) {
		used += print_fitting(TOWARDS, columns - used);
		used += print_end(nodes, &label.far, columns - used);
	}
	if (columns - used >= strlen(label.remark))
		used += print_fitting(label.remark, columns - used);
	return used;
}

static void print_line(const json_t *row, const struct section *section)
{
	const char *counter;
	json_t *count;

	printf("%s ", section->word);
	print_label(NULL, row, section, SIZE_MAX);
	if (json_object_get(row, "state"))
		printf(" state=%s", output_text(row, "state"));
	printf(" sent_B/s=%.0f received_B/s=%.0f sent_packets/s=%.0f received_packets/s=%.0f "
	       "errors=%lld retransmissions=%lld",
	       output_real(row, "sent_bytes_per_s"), output_real(row, "received_bytes_per_s"),
	       output_real(row, "sent_packets_per_s"), output_real(row, "received_packets_per_s"),
	       output_number(row, "errors"), output_number(row, "retransmissions"));
	json_object_foreach(json_object_get(row, "errors_by_counter"), counter, count)
		printf(" %s=%lld", counter, json_integer_value(count));
	putchar('\n');
}

void table_print_lines(const json_t *sample)
{
	printf("fabric %s seconds=%.*f qps_left_out=%lld\n", output_text(sample, "fabric"),
	       json_is_true(json_object_get(sample, "timed")) ? 6 : 3,
	       output_real(sample, "seconds"), output_number(sample, "qps_left_out"));
	for (size_t i = 1; i < ARRAY_SIZE(sections); i++) {
		size_t index;
		json_t *row;

		json_array_foreach(json_object_get(sample, sections[i].list), index, row)
			print_line(row, &sections[i]);
	}
}

/* Without a row, this draws the section's title and heads. */
static void draw_line(const struct screen *screen, const struct section *section, const json_t *row,
		      const char *title)
{
	char figures[TEXT_BYTES];

	section->figures(screen, row, figures);

	const size_t spare = screen->columns - MIN(screen->columns, strlen(figures));
	const size_t room =
		MIN(MIN(MAX(spare, LABEL_COLUMNS_MIN), LABEL_COLUMNS_MAX), screen->columns);

	printf("\r\n" ERASE_LINE "%s", !row			      ? "\033[7m"
				       : output_number(row, "errors") ? "\033[1m"
								      : "");

	const size_t used =
		row ? print_label(screen->nodes, row, section, room) : print_fitting(title, room);

	printf("%*s", (int)(room - used), "");
	print_fitting(figures, screen->columns - room);
	printf("\033[m");
}

static void draw_section(const struct screen *screen, const json_t *lists,
			 const struct section *section, size_t shown)
{
	const json_t *rows = json_object_get(lists, section->list);
	char title[TEXT_BYTES];

	(void)snprintf(title, sizeof(title), "%s_left_out", section->list);

	const size_t all = json_array_size(rows) + (size_t)output_number(lists, title);

	(void)snprintf(title, sizeof(title), "%s (%zu of %zu)", section->title, shown, all);
	draw_line(screen, section, NULL, shown < all ? title : section->title);
	for (size_t i = 0; i < shown; i++)
		draw_line(screen, section, json_array_get(rows, i), "");
}

/* Makes a row for each counter of each port that has errors. */
static json_t *list_errors(const json_t *sample, struct screen *screen)
{
	json_t *rows = json_array(), *port, *count;
	const char *counter;
	size_t index;

	json_array_foreach(json_object_get(sample, "ports"), index, port)
		json_object_foreach(json_object_get(port, "errors_by_counter"), counter, count) {
			const json_t *rates = json_object_get(port, "errors_by_counter_per_s");
			json_t *row = json_copy(port);

			json_object_update_new(row, json_pack("{ss sO sf}", "counter", counter,
							      "errors", count, "errors_per_s",
							      output_real(rates, counter)));
			json_array_append_new(rows, row);
			screen->counter_columns =
				MAX(screen->counter_columns, (int)strlen(counter));
		}
	return rows;
}

void table_draw(const json_t *sample, size_t columns, size_t lines)
{
	struct screen screen = { json_object_get(sample, "nodes"), columns, sizeof("COUNTER") };
	json_t *lists = json_copy((json_t *)sample), *errors = list_errors(sample, &screen);
	const size_t first = !json_array_size(errors);
	const size_t end = MIN(ARRAY_SIZE(sections), first + lines - 1);
	size_t shown[ARRAY_SIZE(sections)] = { 0 }, left = lines - 1 - (end - first);
	char title[TEXT_BYTES];

	/* Errors may have half of the lines. The sections take the rest in turn, so that a short
	 * one leaves more to the others. */
	shown[0] = MIN(json_array_size(errors), left / 2);
	left -= shown[0];
	json_object_set_new(lists, "errors", errors);
	for (size_t round = 0; round < lines; round++)
		for (size_t i = first; i < end && left; i++)
			if (round == shown[i] &&
			    round < json_array_size(json_object_get(lists, sections[i].list))) {
				shown[i]++;
				left--;
			}
	(void)snprintf(title, sizeof(title), "fabric %s%s: errors first, then the busiest; q quits",
		       output_text(sample, "fabric"),
		       json_is_true(json_object_get(sample, "timed")) ? ", in simulated time" : "");
	printf("\033[H" ERASE_LINE);
	print_fitting(title, columns);
	for (size_t i = first; i < end; i++)
		draw_section(&screen, lists, &sections[i], shown[i]);
	if (left)
		printf("\r\n\033[J");
	json_decref(lists);
}
