/* cli/draw/drawing.c: groups a network's nodes into boxes, and its links into lines. */
#include "cli/draw/drawing.h"

#include "cli/output.h"

#include <errno.h>
#include <stdlib.h>

#define HOSTS_SHOWN_MAX 16
#define MESH_MAX 64
/* A tree within these limits shows every switch. Any other has rows of at most ROW_MAX boxes. */
#define WHOLE_ROW_MAX 200
#define WHOLE_LINES_MAX 2000
#define ROW_MAX 36

static void add_cables(struct cables *sum, struct cables more)
{
	sum->count += more.count;
	sum->down += more.down;
	sum->with_errors += more.with_errors;
	sum->slow += more.slow;
	sum->notes |= more.notes;
	sum->load = MAX(sum->load, more.load);
}

static int compare_lines(const void *left, const void *right)
{
	const struct line *a = left, *b = right;

	return a->from != b->from ? (int)a->from - (int)b->from : (int)a->to - (int)b->to;
}

/* Leaves the lines sorted, one for each pair of boxes. */
static void merge_lines(struct drawing *drawing)
{
	struct line *lines = drawing->lines;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < drawing->line_count; i++)
		if (lines[i].from > lines[i].to)
			lines[i] = (struct line){ lines[i].to, lines[i].from, lines[i].cables };
	qsort(lines, drawing->line_count, sizeof(*lines), compare_lines);
	for (uint32_t i = 0; i < drawing->line_count; i++)
		if (lines[i].from == lines[i].to)
			add_cables(&drawing->boxes[lines[i].from].inner, lines[i].cables);
		else if (kept && compare_lines(&lines[kept - 1], &lines[i]) == 0)
			add_cables(&lines[kept - 1].cables, lines[i].cables);
		else
			lines[kept++] = lines[i];
	drawing->line_count = kept;
}

/* Box i has become box `place[i]`. */
static void follow_boxes(struct drawing *drawing, const uint32_t *place)
{
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		drawing->lines[i].from = place[drawing->lines[i].from];
		drawing->lines[i].to = place[drawing->lines[i].to];
	}
	merge_lines(drawing);
}

/* Box i joins box `into[i]`, which stays itself. Overwrites `into`. */
static void merge_boxes(struct drawing *drawing, uint32_t *into)
{
	struct box *boxes = drawing->boxes;
	uint32_t *place = into + drawing->box_count;
	uint32_t kept = 0;

	for (uint32_t i = 0; i < drawing->box_count; i++)
		if (into[i] != i) {
			boxes[into[i]].switches += boxes[i].switches;
			boxes[into[i]].hosts += boxes[i].hosts;
			add_cables(&boxes[into[i]].inner, boxes[i].inner);
		}
	for (uint32_t i = 0; i < drawing->box_count; i++)
		if (into[i] == i) {
			boxes[kept] = boxes[i];
			place[i] = kept++;
		}
	for (uint32_t i = 0; i < drawing->box_count; i++)
		into[i] = place[into[i]];
	drawing->box_count = kept;
	follow_boxes(drawing, into);
}

static void choose_notes(struct drawing *drawing, const json_t *links)
{
	const json_t *link;
	size_t index;

	json_array_foreach(links, index, link) {
		uint32_t place = drawing->note_count;

		if (!network_link_trouble(link))
			continue;
		for (; place && network_compare_trouble(link, drawing->notes[place - 1]) < 0;
		     place--)
			if (place < DRAWING_NOTES_MAX)
				drawing->notes[place] = drawing->notes[place - 1];
		if (place < DRAWING_NOTES_MAX)
			drawing->notes[place] = link;
		drawing->troubled_count++;
		drawing->note_count = MIN(drawing->troubled_count, DRAWING_NOTES_MAX);
	}
}

static struct cables cable_of(const struct drawing *drawing, const json_t *link)
{
	const enum trouble trouble = network_link_trouble(link);
	struct cables cable = { .count = 1,
				.down = trouble == TROUBLE_DOWN,
				.with_errors = trouble == TROUBLE_ERRORS,
				.slow = json_object_get(link, "slower_than") != NULL,
				.load = network_link_load(link) };

	for (uint32_t i = 0; i < drawing->note_count; i++)
		cable.notes |= (uint32_t)(drawing->notes[i] == link) << i;
	return cable;
}

/* A node inside a switch gets a box that holds neither switch nor host. */
static void read_network(struct drawing *drawing, json_t *network)
{
	json_t *places = json_object(), *item;
	size_t index;

	json_array_foreach(json_object_get(network, "nodes"), index, item) {
		const bool is_switch = output_is(item, "kind", "switch");
		const bool is_internal = json_is_true(json_object_get(item, "internal"));

		json_object_set_new(places, output_text(item, "name"),
				    json_integer((json_int_t)index));
		drawing->boxes[drawing->box_count++] = (struct box){
			.label = output_text(item, "name"),
			.description = json_string_value(json_object_get(item, "description")),
			.chassis = json_string_value(json_object_get(item, "chassis")),
			.switches = is_switch,
			.hosts = !is_switch && !is_internal,
			.frame = NO_FRAME,
		};
		drawing->switches += is_switch;
		drawing->hosts += !is_switch && !is_internal;
		drawing->internal_nodes += is_internal;
	}
	choose_notes(drawing, json_object_get(network, "links"));
	json_array_foreach(json_object_get(network, "links"), index, item) {
		const struct cables cable = cable_of(drawing, item);

		drawing->lines[drawing->line_count++] = (struct line){
			(uint32_t)output_number(places, output_text(item, "node")),
			(uint32_t)output_number(places, output_text(item, "peer_node")), cable
		};
		add_cables(&drawing->cables, cable);
	}
	drawing->load_unit = json_string_value(json_object_get(network, "load_unit"));
	json_decref(places);
	merge_lines(drawing);
}

/* An end node with cables to several switches joins the first, and its other cables stay with
 * theirs. Those inside a switch always join it. */
static void fold_end_nodes(struct drawing *drawing, bool keeps_hosts, uint32_t *into)
{
	for (uint32_t i = 0; i < drawing->box_count; i++)
		into[i] = i;
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		struct line *line = &drawing->lines[i];
		const bool from_switch = drawing->boxes[line->from].switches;
		const uint32_t end = from_switch ? line->to : line->from;
		const uint32_t leaf = from_switch ? line->from : line->to;
		struct box *box = &drawing->boxes[end];

		if (box->switches || !drawing->boxes[leaf].switches)
			continue;
		box->leaf_label = box->leaf_label ?: drawing->boxes[leaf].label;
		if (keeps_hosts && box->hosts)
			continue;
		if (into[end] == end)
			into[end] = leaf;
		line->from = line->to = leaf;
	}
	merge_boxes(drawing, into);
}

static int compare_boxes(const void *left, const void *right, void *boxes)
{
	const struct box *a = (struct box *)boxes + *(const uint32_t *)left;
	const struct box *b = (struct box *)boxes + *(const uint32_t *)right;

	if (a->level != b->level)
		return a->level < b->level ? -1 : 1;
	if (a->frame != b->frame)
		return a->frame < b->frame ? -1 : 1;
	return strverscmp(a->leaf_label ?: "", b->leaf_label ?: "")
		       ?: strverscmp(a->label, b->label);
}

static void sort_boxes(struct drawing *drawing, uint32_t *order)
{
	uint32_t *place = order + drawing->box_count;

	for (uint32_t i = 0; i < drawing->box_count; i++)
		order[i] = i;
	qsort_r(order, drawing->box_count, sizeof(*order), compare_boxes, drawing->boxes);
	for (uint32_t i = 0; i < drawing->box_count; i++)
		place[order[i]] = i;
	follow_boxes(drawing, place);
	for (uint32_t i = 0; i < drawing->box_count; i++)
		while (place[i] != i) {
			const uint32_t other = place[i];
			const struct box moved = drawing->boxes[other];

			drawing->boxes[other] = drawing->boxes[i];
			drawing->boxes[i] = moved;
			place[i] = place[other];
			place[other] = other;
		}
}

uint32_t drawing_row_end(const struct drawing *drawing, uint32_t first)
{
	uint32_t end = first;

	while (end < drawing->box_count && drawing->boxes[end].level == drawing->boxes[first].level)
		end++;
	return end;
}

/* Pods, and the rows of two levels, repeat themselves. A tree of directors does not. */
static bool shows_every_switch(const struct drawing *drawing)
{
	for (uint32_t first = 0, end; first < drawing->box_count; first = end) {
		end = drawing_row_end(drawing, first);
		if (end - first > WHOLE_ROW_MAX)
			return false;
	}
	return drawing->line_count <= WHOLE_LINES_MAX ||
	       (drawing->top_level > 2 && !drawing->has_pods);
}

/* A row that is too long becomes a box for each pod or chassis, and outside those, for each few
 * neighbours. */
static void group_rows(struct drawing *drawing, uint32_t *into)
{
	const struct box *boxes = drawing->boxes;

	for (uint32_t first = 0, end; first < drawing->box_count; first = end) {
		end = drawing_row_end(drawing, first);
		for (uint32_t i = first, head = first; i < end; i++) {
			const bool is_one_box = drawing->has_pods || boxes[i].frame != NO_FRAME;

			if (end - first <= ROW_MAX || boxes[i].frame != boxes[head].frame ||
			    (!is_one_box && i - head == howmany(end - first, ROW_MAX)))
				head = i;
			into[i] = head;
		}
	}
	merge_boxes(drawing, into);
}

static bool are_joined(const struct drawing *drawing, uint32_t from, uint32_t to)
{
	const struct line key = { .from = from, .to = to };

	return bsearch(&key, drawing->lines, drawing->line_count, sizeof(key), compare_lines);
}

/* A dragonfly's groups are runs of switches that all have cables to each other. */
static void group_meshes(struct drawing *drawing, uint32_t *into)
{
	for (uint32_t first = 0, end; first < drawing->box_count; first = end) {
		for (end = first + 1; end < drawing->box_count; end++) {
			uint32_t member = first;

			while (member < end && are_joined(drawing, member, end))
				member++;
			if (member < end)
				break;
		}
		for (uint32_t i = first; i < end; i++)
			into[i] = end - first > 3 ? first : i;
	}
	merge_boxes(drawing, into);
}

static void group(struct drawing *drawing, uint32_t *scratch)
{
	fold_end_nodes(drawing, drawing->is_tree && drawing->hosts <= HOSTS_SHOWN_MAX, scratch);
	if (drawing->is_tree) {
		sort_boxes(drawing, scratch);
		frames_assign(drawing, scratch);
		sort_boxes(drawing, scratch);
		if (!shows_every_switch(drawing))
			group_rows(drawing, scratch);
	} else if (drawing->box_count > MESH_MAX) {
		group_meshes(drawing, scratch);
	}
}

int drawing_init(struct drawing *drawing, json_t *network, struct error *err)
{
	const size_t nodes = json_array_size(json_object_get(network, "nodes")) + 1;
	const size_t links = json_array_size(json_object_get(network, "links")) + 1;
	uint32_t *scratch = calloc(3 * nodes, sizeof(*scratch));

	*drawing = (struct drawing){ .boxes = calloc(nodes, sizeof(struct box)),
				     .lines = calloc(links, sizeof(struct line)) };

	const bool has_room = scratch && drawing->boxes && drawing->lines;

	if (has_room)
		read_network(drawing, network);
	if (!has_room || !levels_assign(drawing)) {
		free(scratch);
		drawing_destroy(drawing);
		return fail(err, ENOMEM, "there is not enough memory to draw the fabric");
	}
	group(drawing, scratch);
	layout_place(drawing, scratch);
	free(scratch);
	return 0;
}

void drawing_destroy(struct drawing *drawing)
{
	free(drawing->boxes);
	free(drawing->lines);
	*drawing = (struct drawing){ 0 };
}

const char *box_detail(const struct box *box, char text[BOX_DETAIL_SIZE])
{
	int length = 0;

	text[0] = '\0';
	if (box->switches > 1)
		length = snprintf(text, BOX_DETAIL_SIZE, "%u switches", box->switches);
	else if (box->switches)
		length = snprintf(text, BOX_DETAIL_SIZE, "switch");
	if (!box->switches && box->hosts == 1)
		(void)snprintf(text, BOX_DETAIL_SIZE, "host");
	else if (box->hosts)
		(void)snprintf(text + length, BOX_DETAIL_SIZE - (size_t)length, "%s%u host%s",
			       length ? ", " : "", box->hosts, box->hosts == 1 ? "" : "s");
	return text;
}

const char *box_short_label(const struct box *box)
{
	const size_t length = box->chassis ? strlen(box->chassis) : 0;

	return length && has_prefix(box->label, box->chassis) && box->label[length] == '/'
		       ? box->label + length + 1
		       : box->label;
}
