#include "cli/draw/levels.h"

#include "base/forest.h"

/* Spines may have a host or two as well, such as a manager or an aggregation node. */
#define LEAF_SHARE 8

static bool joins_switches(const struct drawing *drawing, const struct line *line)
{
	return drawing->boxes[line->from].switches && drawing->boxes[line->to].switches;
}

static void mark_leaves(struct drawing *drawing, uint32_t *hosts)
{
	uint32_t *neighbours_most = hosts + drawing->box_count;
	uint32_t most = 0;

	memset(hosts, 0, 2 * sizeof(*hosts) * drawing->box_count);
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];

		hosts[line->from] += drawing->boxes[line->to].hosts;
		hosts[line->to] += drawing->boxes[line->from].hosts;
		most = MAX(most, MAX(hosts[line->from], hosts[line->to]));
	}
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];

		neighbours_most[line->from] = MAX(neighbours_most[line->from], hosts[line->to]);
		neighbours_most[line->to] = MAX(neighbours_most[line->to], hosts[line->from]);
	}
	for (uint32_t i = 0; i < drawing->box_count; i++)
		drawing->boxes[i].level =
			drawing->boxes[i].switches &&
			(hosts[i] * LEAF_SHARE > most || hosts[i] > neighbours_most[i]);
}

/* Puts the switches that lie just above `level` on the next. False if there are none. */
static bool climb(struct drawing *drawing, uint32_t level)
{
	bool found = false;

	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];
		struct box *a = &drawing->boxes[line->from], *b = &drawing->boxes[line->to];

		if (joins_switches(drawing, line) && !MIN(a->level, b->level) &&
		    MAX(a->level, b->level) == level) {
			(a->level ? b : a)->level = level + 1;
			found = true;
		}
	}
	return found;
}

static bool has_few_cables_within_levels(const struct drawing *drawing)
{
	uint32_t all = 0, within = 0;

	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];

		if (!joins_switches(drawing, line))
			continue;
		all++;
		within += drawing->boxes[line->from].level == drawing->boxes[line->to].level;
	}
	return within < 3 || within * 2 < all;
}

/* Pods are what hangs together without the top level. */
static void find_pods(struct drawing *drawing, uint32_t *parents)
{
	struct box *boxes = drawing->boxes;

	forest_init(parents, drawing->box_count);
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];
		const uint32_t a = forest_root(parents, line->from),
			       b = forest_root(parents, line->to);

		if (MAX(boxes[line->from].level, boxes[line->to].level) < drawing->top_level)
			parents[MAX(a, b)] = MIN(a, b);
	}
	for (uint32_t i = 0; i < drawing->box_count; i++) {
		struct box *root = &boxes[forest_root(parents, i)];

		if (boxes[i].level == 1 && root->pod == NO_POD)
			root->pod = drawing->pod_count++;
	}
	for (uint32_t i = 0; i < drawing->box_count; i++)
		boxes[i].pod = boxes[forest_root(parents, i)].pod;
}

void levels_assign(struct drawing *drawing, uint32_t *scratch)
{
	mark_leaves(drawing, scratch);
	drawing->top_level = 1;
	while (climb(drawing, drawing->top_level))
		drawing->top_level++;
	for (uint32_t i = 0; i < drawing->box_count; i++) {
		drawing->boxes[i].level = MAX(drawing->boxes[i].level, drawing->boxes[i].switches);
		drawing->boxes[i].pod = NO_POD;
	}
	drawing->is_tree = has_few_cables_within_levels(drawing);
	if (drawing->is_tree && drawing->top_level > 2)
		find_pods(drawing, scratch);
}
