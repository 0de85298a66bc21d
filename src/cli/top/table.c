#include "cli/top/table.h"

#include "base/printable.h"
#include "cli/format.h"
#include "cli/output.h"

#include <wchar.h>

#define TEXT_BYTES 512
#define FIGURES " %-6s %9s %9s %7s %7s %7s"
#define FIGURES_COLUMNS 51
#define LABEL_COLUMNS_MIN 12
#define LABEL_COLUMNS_MAX 100
#define ERASE_LINE "\033[2K"

struct section {
	const char *list, *word, *title;
	void (*label)(const json_t *row, const json_t *aliases, char *text);
};

/* Descriptions by name, for the screen: a subnet's names are mostly GUIDs, which say little. */
static json_t *find_aliases(const json_t *nodes)
{
	json_t *aliases = json_object(), *owners = json_object(), *node;
	size_t index;

	json_array_foreach(nodes, index, node) {
		json_t *description = json_object_get(node, "description");
		const char *text = output_text(node, "description");
		const json_t *rival = json_object_get(owners, text);

		if (rival) {
			json_object_del(aliases, output_text(rival, "name"));
		} else if (json_string_length(description)) {
			json_object_set(owners, text, node);
			json_object_set(aliases, output_text(node, "name"), description);
		}
	}
	json_decref(owners);
	return aliases;
}

static const char *name_of(const json_t *row, const char *key, const json_t *aliases)
{
	const char *name = output_text(row, key);

	return json_object_get(aliases, name) ? output_text(aliases, name) : name;
}

static void label_node(const json_t *row, const json_t *aliases, char *text)
{
	(void)snprintf(text, TEXT_BYTES, "%s", name_of(row, "name", aliases));
}

static void label_port(const json_t *row, const json_t *aliases, char *text)
{
	if (json_object_get(row, "device"))
		(void)snprintf(text, TEXT_BYTES, "%s/%s:%lld", name_of(row, "node", aliases),
			       output_text(row, "device"), output_number(row, "port"));
	else if (json_object_get(row, "peer_node"))
		(void)snprintf(text, TEXT_BYTES, "%s:%lld > %s:%lld", name_of(row, "node", aliases),
			       output_number(row, "port"), name_of(row, "peer_node", aliases),
			       output_number(row, "peer_port"));
	else
		(void)snprintf(text, TEXT_BYTES, "%s:%lld", name_of(row, "node", aliases),
			       output_number(row, "port"));
}

static void label_qp(const json_t *row, const json_t *aliases, char *text)
{
	char peer[TEXT_BYTES / 2] = "";

	if (json_object_get(row, "peer_qpn"))
		(void)snprintf(peer, sizeof(peer), " > %s/%lld", name_of(row, "peer_node", aliases),
			       output_number(row, "peer_qpn"));
	(void)snprintf(text, TEXT_BYTES, "%s/%lld%s %s pid %lld", name_of(row, "node", aliases),
		       output_number(row, "qpn"), peer, output_text(row, "type"),
		       output_number(row, "pid"));
}

static const struct section sections[] = {
	{ "nodes", "node", "NODE", label_node },
	{ "ports", "port", "PORT", label_port },
	{ "qps", "qp", "QUEUE PAIR", label_qp },
};

/* Prints what fits in `columns`, and returns how many it took. A name from a topology may hold
 * control characters, which must not reach the terminal. */
static size_t print_fitting(const char *text, size_t columns)
{
	size_t used = 0;

	while (*text) {
		wchar_t character;
		const size_t length = mbrtowc(&character, text, MB_LEN_MAX, &(mbstate_t){ 0 });
		const bool shows = length <= MB_LEN_MAX && character_at(text).is_printable;
		const int width = shows ? wcwidth(character) : -1;
		const size_t needed = width < 0 ? 1 : (size_t)width;

		if (used + needed > columns)
			break;
		if (width < 0)
			putchar('?');
		else
			printf("%.*s", (int)length, text);
		used += needed;
		text += length <= MB_LEN_MAX ? length : 1;
	}
	return used;
}

static void print_line(const json_t *row, const struct section *section)
{
	char label[TEXT_BYTES];

	section->label(row, NULL, label);
	printf("%s ", section->word);
	print_fitting(label, SIZE_MAX);
	if (json_object_get(row, "state"))
		printf(" state=%s", output_text(row, "state"));
	printf(" sent_B/s=%.0f received_B/s=%.0f sent_packets/s=%.0f received_packets/s=%.0f "
	       "errors=%lld retransmissions=%lld\n",
	       output_real(row, "sent_bytes_per_s"), output_real(row, "received_bytes_per_s"),
	       output_real(row, "sent_packets_per_s"), output_real(row, "received_packets_per_s"),
	       output_number(row, "errors"), output_number(row, "retransmissions"));
}

void table_print_lines(const json_t *sample)
{
	printf("fabric %s seconds=%.3f qps_left_out=%lld\n", output_text(sample, "fabric"),
	       output_real(sample, "seconds"), output_number(sample, "qps_left_out"));
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		size_t index;
		json_t *row;

		json_array_foreach(json_object_get(sample, sections[i].list), index, row)
			print_line(row, &sections[i]);
	}
}

static void draw_line(const char *label, const char *figures, size_t columns)
{
	const size_t spare = columns - MIN(columns, FIGURES_COLUMNS);
	const size_t room = MIN(MIN(MAX(spare, LABEL_COLUMNS_MIN), LABEL_COLUMNS_MAX), columns);

	printf("\r\n" ERASE_LINE);
	printf("%*s", (int)(room - print_fitting(label, room)), "");
	print_fitting(figures, columns - room);
}

static void draw_row(const json_t *row, const json_t *aliases, const struct section *section,
		     size_t columns)
{
	char label[TEXT_BYTES], figures[TEXT_BYTES], amounts[5][FORMAT_BYTES];
	const double packets =
		output_real(row, "sent_packets_per_s") + output_real(row, "received_packets_per_s");

	section->label(row, aliases, label);
	(void)snprintf(figures, sizeof(figures), FIGURES, output_text(row, "state"),
		       format_amount(amounts[0], output_real(row, "sent_bytes_per_s"), "", "B"),
		       format_amount(amounts[1], output_real(row, "received_bytes_per_s"), "", "B"),
		       format_amount(amounts[2], packets, "", ""),
		       format_amount(amounts[3], output_real(row, "errors"), "", ""),
		       format_amount(amounts[4], output_real(row, "retransmissions"), "", ""));
	draw_line(label, figures, columns);
}

static void draw_section(const json_t *sample, const struct section *section, size_t shown,
			 size_t columns)
{
	const json_t *rows = json_object_get(sample, section->list);
	json_t *aliases = find_aliases(json_object_get(sample, "nodes"));
	char title[TEXT_BYTES], heads[TEXT_BYTES];

	(void)snprintf(title, sizeof(title), "%s_left_out", section->list);

	const size_t all = json_array_size(rows) + (size_t)output_number(sample, title);

	(void)snprintf(title, sizeof(title), "%s (%zu of %zu)", section->title, shown, all);
	(void)snprintf(heads, sizeof(heads), FIGURES, "STATE", "SENT/s", "RCVD/s", "PKTS/s",
		       "ERRORS", "RETRANS");
	printf("\033[7m");
	draw_line(shown < all ? title : section->title, heads, columns);
	printf("\033[m");
	for (size_t i = 0; i < shown; i++)
		draw_row(json_array_get(rows, i), aliases, section, columns);
	json_decref(aliases);
}

void table_draw(const json_t *sample, size_t columns, size_t lines)
{
	const size_t count = MIN(ARRAY_SIZE(sections), lines - 1);
	size_t shown[ARRAY_SIZE(sections)] = { 0 }, left = lines - 1 - count;
	char title[TEXT_BYTES];

	/* The sections take lines in turn, so that a short one leaves more to the others. */
	for (size_t round = 0; round < lines; round++)
		for (size_t i = 0; i < count && left; i++)
			if (round < json_array_size(json_object_get(sample, sections[i].list))) {
				shown[i]++;
				left--;
			}
	(void)snprintf(title, sizeof(title), "fabric %s: what has carried traffic; q quits",
		       output_text(sample, "fabric"));
	printf("\033[H" ERASE_LINE);
	print_fitting(title, columns);
	for (size_t i = 0; i < count; i++)
		draw_section(sample, &sections[i], shown[i], columns);
	if (left)
		printf("\r\n\033[J");
}
