/* cli/draw/layout.c: finds a drawing's levels and pods, and places its boxes. */
#include "base/forest.h"
#include "cli/draw/drawing.h"

#include <math.h>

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

#define MARGIN 24.0
#define GAP 8.0
#define ROW_GAP 90.0
#define GRID_GAP 44.0
#define WIDTH_MIN 560.0
/* With more in a row or on a circle, boxes are turned to take less room. */
#define LEVEL_BOXES_MAX 7
#define CIRCLE_BOXES_MAX 12

static uint32_t count_in(const struct drawing *drawing, uint32_t level, uint32_t pod)
{
	uint32_t count = 0;

	for (uint32_t i = 0; i < drawing->box_count; i++)
		count += drawing->boxes[i].level == level && drawing->boxes[i].pod == pod;
	return count;
}

/* The places that a row needs, since all pods get the same width. */
static uint32_t row_places(const struct drawing *drawing, uint32_t level)
{
	uint32_t places = count_in(drawing, level, NO_POD);

	for (uint32_t pod = 0; pod < drawing->pod_count; pod++)
		places = MAX(places, count_in(drawing, level, pod) * drawing->pod_count);
	return places;
}

static void spread(struct drawing *drawing, uint32_t level, uint32_t pod, struct box pattern)
{
	const double width =
		(drawing->width - 2 * MARGIN) / (pod == NO_POD ? 1 : drawing->pod_count);
	const double left = MARGIN + (pod == NO_POD ? 0 : pod * width) + GAP / 2;
	const uint32_t count = count_in(drawing, level, pod);
	uint32_t placed = 0;

	for (struct box *box = drawing->boxes; placed < count; box++)
		if (box->level == level && box->pod == pod) {
			box->x = left + (width - GAP) * (placed++ + 0.5) / count;
			box->y = pattern.y;
			box->degrees = pattern.degrees;
		}
}

static void place_rows(struct drawing *drawing)
{
	double top = MARGIN;

	drawing->width = WIDTH_MIN;
	for (uint32_t level = 0; level <= drawing->top_level; level++) {
		const uint32_t places = row_places(drawing, level);
		const double each = GAP + (places > LEVEL_BOXES_MAX ? BOX_HEIGHT : BOX_WIDTH);

		drawing->width = MAX(drawing->width,
				     places * each + drawing->pod_count * GAP + 2 * MARGIN + GAP);
	}
	for (uint32_t level = drawing->top_level + 1; level-- > 0;) {
		const uint32_t places = row_places(drawing, level);
		const bool is_turned = places * (BOX_WIDTH + GAP) > drawing->width;
		const double height = is_turned ? BOX_WIDTH : BOX_HEIGHT;
		const struct box pattern = { .y = top + height / 2,
					     .degrees = is_turned ? -90 : 0 };

		if (!places)
			continue;
		spread(drawing, level, NO_POD, pattern);
		for (uint32_t pod = 0; pod < drawing->pod_count; pod++)
			spread(drawing, level, pod, pattern);
		drawing->height = top + height + MARGIN;
		top += height + MAX(ROW_GAP, drawing->width / 10);
	}
}

static bool fits_grid(const struct drawing *drawing, uint32_t columns)
{
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];
		const uint32_t step = line->to - line->from;
		const bool along_row = line->from / columns == line->to / columns &&
				       (step == 1 || step == columns - 1);

		if (!along_row && step != columns && step != drawing->box_count - columns)
			return false;
	}
	return drawing->box_count % columns == 0;
}

static void place_grid(struct drawing *drawing, uint32_t columns)
{
	const double across = BOX_WIDTH + GRID_GAP, down = BOX_HEIGHT + GRID_GAP;

	for (uint32_t i = 0; i < drawing->box_count; i++) {
		const uint32_t row = i / columns;

		drawing->boxes[i].x = MARGIN + (i % columns + 0.5) * across;
		drawing->boxes[i].y = MARGIN + (row + 0.5) * down;
		drawing->height = 2 * MARGIN + (row + 1) * down;
	}
	drawing->width = 2 * MARGIN + columns * across;
	drawing->is_grid = true;
}

/* Follows the cables of a ring, whatever order its file has. Other networks keep their order. */
static void order_circle(const struct drawing *drawing, uint32_t *places)
{
	const bool is_ring = drawing->line_count <= drawing->box_count;
	uint32_t placed = 0;

	memset(places, 0, drawing->box_count * sizeof(*places));
	for (uint32_t start = 0; start < drawing->box_count; start++)
		for (uint32_t box = start; !places[box];) {
			places[box] = ++placed;
			for (uint32_t i = 0; is_ring && i < drawing->line_count && places[box];
			     i++) {
				const struct line *line = &drawing->lines[i];
				const uint32_t other = line->from + line->to - box;

				if ((line->from == box || line->to == box) && !places[other])
					box = other;
			}
		}
}

static void place_circle(struct drawing *drawing, uint32_t *places)
{
	const bool is_turned = drawing->box_count > CIRCLE_BOXES_MAX;
	const double each = is_turned ? BOX_HEIGHT + GAP : BOX_WIDTH + GRID_GAP;
	const double radius = MAX(drawing->box_count * each / (2 * M_PI), BOX_WIDTH) +
			      (is_turned ? BOX_WIDTH / 2 : 0);

	order_circle(drawing, places);
	drawing->width = 2 * (radius + MARGIN) + BOX_WIDTH;
	drawing->height = 2 * (radius + MARGIN) + (is_turned ? BOX_WIDTH : BOX_HEIGHT);
	for (uint32_t i = 0; i < drawing->box_count; i++) {
		const double degrees = 360.0 * (places[i] - 1) / drawing->box_count - 90;

		drawing->boxes[i].x = drawing->width / 2 + radius * cos(degrees * M_PI / 180);
		drawing->boxes[i].y = drawing->height / 2 + radius * sin(degrees * M_PI / 180);
		if (is_turned)
			drawing->boxes[i].degrees = degrees < 90 ? degrees : degrees - 180;
	}
}

void layout_place(struct drawing *drawing, uint32_t *scratch)
{
	if (drawing->is_tree) {
		place_rows(drawing);
		return;
	}
	for (uint32_t columns = 2; columns <= drawing->box_count / 2; columns++)
		if (fits_grid(drawing, columns)) {
			place_grid(drawing, columns);
			return;
		}
	place_circle(drawing, scratch);
}
