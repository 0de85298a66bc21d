/* cli/draw/drawing.c: makes a network of a topology or a fabric, and groups its nodes into
 * boxes. */
#include "cli/draw/drawing.h"

#include "cli/output.h"
#include "client/control_values.h"

#include <errno.h>
#include <stdlib.h>

/* No node of a RoCE fabric has a space in its name. */
#define ETHERNET "RoCE network"

static json_t *name_of(const struct topology_node *node)
{
	return describe_guid(node->guid);
}

json_t *network_of_topology(const struct topology *topology)
{
	json_t *nodes = json_array(), *links = json_array();

	for (uint32_t index = 0; index < topology->node_count; index++) {
		const struct topology_node *node = &topology->nodes[index];
		const char *text =
			node->description[0] || !node->name ? node->description : node->name;

		json_array_append_new(nodes,
				      json_pack("{so ss so}", "name", name_of(node), "kind",
						node->kind == NODE_SWITCH ? "switch" : "adapter",
						"description", describe_text(text)));
		for (uint32_t number = 1; number <= node->port_count; number++) {
			const uint32_t peer = topology_port(topology, index, number)->peer_node;

			if (peer != NO_NODE && peer > index)
				json_array_append_new(links,
						      json_pack("{so so}", "node", name_of(node),
								"peer_node",
								name_of(&topology->nodes[peer])));
		}
	}
	return json_pack("{so so}", "nodes", nodes, "links", links);
}

json_t *network_of_traffic(json_t *traffic)
{
	json_t *nodes = json_object_get(traffic, "nodes"), *node;
	size_t index;

	if (json_array_size(json_object_get(traffic, "links")))
		return json_incref(traffic);

	json_t *links = json_array();

	json_array_foreach(nodes, index, node) {
		if (json_object_get(node, "description"))
			continue;

		json_t *link = json_copy(node);

		json_object_set(link, "node", json_object_get(node, "name"));
		json_object_set_new(link, "peer_node", json_string(ETHERNET));
		json_array_append_new(links, link);
	}
	nodes = json_copy(nodes);
	if (json_array_size(links) || !json_array_size(nodes))
		json_array_append_new(nodes,
				      json_pack("{ss ss}", "name", ETHERNET, "kind", "switch"));
	return json_pack("{so so}", "nodes", nodes, "links", links);
}

uint64_t network_link_load(const json_t *link)
{
	return (uint64_t)MAX(output_number(link, "sent_bytes"),
			     output_number(link, "received_bytes"));
}

#define HOSTS_SHOWN_MAX 16
#define ROW_MAX 36
#define MESH_MAX 64

static void add_cables(struct cables *sum, struct cables more)
{
	sum->count += more.count;
	sum->down += more.down;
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
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		drawing->lines[i].from = place[into[drawing->lines[i].from]];
		drawing->lines[i].to = place[into[drawing->lines[i].to]];
	}
	drawing->box_count = kept;
	merge_lines(drawing);
}

static void read_network(struct drawing *drawing, json_t *network)
{
	json_t *places = json_object(), *item;
	size_t index;

	json_array_foreach(json_object_get(network, "nodes"), index, item) {
		const bool is_switch = output_is(item, "kind", "switch");
		const bool is_described = json_string_length(json_object_get(item, "description"));

		json_object_set_new(places, output_text(item, "name"),
				    json_integer((json_int_t)index));
		drawing->boxes[drawing->box_count++] = (struct box){
			.label = output_text(item, is_described ? "description" : "name"),
			.switches = is_switch,
			.hosts = !is_switch,
		};
		drawing->switches += is_switch;
		drawing->hosts += !is_switch;
	}
	json_array_foreach(json_object_get(network, "links"), index, item) {
		const uint64_t load = network_link_load(item);

		drawing->lines[drawing->line_count++] = (struct line){
			(uint32_t)output_number(places, output_text(item, "node")),
			(uint32_t)output_number(places, output_text(item, "peer_node")),
			{ 1, output_is(item, "state", "down"), load },
		};
		drawing->peak_load = MAX(drawing->peak_load, load);
	}
	drawing->cables = drawing->line_count;
	json_decref(places);
	merge_lines(drawing);
}

/* A host with cables to several switches joins the first, and its other cables stay with theirs. */
static void fold_hosts(struct drawing *drawing, uint32_t *into)
{
	for (uint32_t i = 0; i < drawing->box_count; i++)
		into[i] = i;
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		struct line *line = &drawing->lines[i];
		const bool from_switch = drawing->boxes[line->from].switches;
		const uint32_t host = from_switch ? line->to : line->from;
		const uint32_t leaf = from_switch ? line->from : line->to;

		if (drawing->boxes[host].switches || !drawing->boxes[leaf].switches)
			continue;
		if (into[host] == host)
			into[host] = leaf;
		line->from = line->to = leaf;
	}
	merge_boxes(drawing, into);
}

static uint32_t row_length(const struct drawing *drawing, uint32_t level)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < drawing->box_count; i++)
		count += drawing->boxes[i].level == level;
	return count;
}

/* A row that is too long becomes a box for each pod, or without pods, for each few neighbours. */
static void group_row(struct drawing *drawing, uint32_t level, uint32_t *into)
{
	const struct box *boxes = drawing->boxes;
	const uint32_t length = row_length(drawing, level);
	const uint32_t share = drawing->pod_count ? length : howmany(length, ROW_MAX);
	uint32_t *members = into + drawing->box_count;

	if (length <= ROW_MAX)
		return;
	for (uint32_t i = 0; i < drawing->box_count; i++) {
		into[i] = i;
		members[i] = 0;
		if (boxes[i].level != level)
			continue;
		for (uint32_t first = 0; first < i && into[i] == i; first++)
			if (members[first] && members[first] < share &&
			    boxes[first].pod == boxes[i].pod)
				into[i] = first;
		members[into[i]]++;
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

int drawing_init(struct drawing *drawing, json_t *network, struct error *err)
{
	const size_t nodes = json_array_size(json_object_get(network, "nodes")) + 1;
	const size_t links = json_array_size(json_object_get(network, "links")) + 1;
	uint32_t *scratch = calloc(2 * nodes, sizeof(*scratch));

	*drawing = (struct drawing){ .boxes = calloc(nodes, sizeof(struct box)),
				     .lines = calloc(links, sizeof(struct line)) };
	if (!scratch || !drawing->boxes || !drawing->lines) {
		free(scratch);
		drawing_destroy(drawing);
		return fail(err, ENOMEM, "there is not enough memory to draw the fabric");
	}
	read_network(drawing, network);
	levels_assign(drawing, scratch);
	if (drawing->hosts > HOSTS_SHOWN_MAX || !drawing->is_tree)
		fold_hosts(drawing, scratch);
	if (drawing->is_tree)
		for (uint32_t level = 0; level <= drawing->top_level; level++)
			group_row(drawing, level, scratch);
	else if (drawing->box_count > MESH_MAX)
		group_meshes(drawing, scratch);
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
