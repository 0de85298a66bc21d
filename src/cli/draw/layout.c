/* cli/draw/layout.c: sizes and places a drawing's boxes. A box is as long as its label needs, since
 * any part of a name may be the one that tells it from the next. */
#include "base/printable.h"
#include "cli/draw/drawing.h"

#include <math.h>

#define CHARACTER_WIDTH 6.7
#define DETAIL_CHARACTER_WIDTH 5.8
#define BOX_THICKNESS 34.0
#define THIN_PITCH 13.0
#define PADDING 16.0
#define MARGIN 24.0
#define GAP 8.0
#define FRAME_GAP 20.0
#define ROW_GAP 90.0
#define GRID_GAP 44.0
#define WIDTH_MIN 560.0
/* To stay within this, a row's boxes are first turned, and then made thin. */
#define WIDTH_WISHED 1520.0
#define CIRCLE_BOXES_MAX 12

/* The scripts that take three bytes or more are mostly twice as wide. */
double layout_text_width(const char *text)
{
	double width = 0;

	for (; *text; text += character_at(text).length)
		width += character_at(text).length < 3 ? CHARACTER_WIDTH : 2 * CHARACTER_WIDTH;
	return width;
}

/* Gives the boxes one size, which has room for each one's texts. */
static void size_boxes(struct drawing *drawing, uint32_t first, uint32_t end, bool is_thin)
{
	double length = 0;
	char detail[BOX_DETAIL_SIZE];

	for (const struct box *box = &drawing->boxes[first]; box < &drawing->boxes[end]; box++) {
		const double label =
			layout_text_width(box_short_label(box)) + (box->switches > 1) * PADDING;
		const double more =
			DETAIL_CHARACTER_WIDTH * (double)strlen(box_detail(box, detail));

		length = MAX(length,
			     is_thin ? label + (box->hosts ? 1.5 * PADDING : 0) : MAX(label, more));
	}
	for (struct box *box = &drawing->boxes[first]; box < &drawing->boxes[end]; box++) {
		box->length = ceil(length + (is_thin ? GAP : PADDING));
		box->thickness = is_thin ? THIN_PITCH - 1 : BOX_THICKNESS;
		box->is_thin = is_thin;
	}
}

static double pitch_of(const struct box *box)
{
	return box->is_thin ? THIN_PITCH : GAP + (box->degrees < 0 ? box->thickness : box->length);
}

static void shape_row(struct drawing *drawing, uint32_t first, uint32_t end, double width)
{
	size_boxes(drawing, first, end, (end - first) * (BOX_THICKNESS + GAP) > width);
	if (drawing->boxes[first].is_thin ||
	    (end - first) * pitch_of(&drawing->boxes[first]) > width)
		for (uint32_t i = first; i < end; i++)
			drawing->boxes[i].degrees = -90;
}

/* Returns the box after those that share this one's row and frame. */
static uint32_t run_end(const struct drawing *drawing, uint32_t first)
{
	const struct box *boxes = drawing->boxes;
	uint32_t end = first;

	while (end < drawing->box_count && boxes[end].level == boxes[first].level &&
	       boxes[end].frame == boxes[first].frame)
		end++;
	return end;
}

/* Each frame has a column, and the last one is for the boxes beside the frames. A row without any
 * frame has none, but the whole width. */
static uint32_t column_of(const struct drawing *drawing, uint32_t first)
{
	const struct box *box = &drawing->boxes[first];

	if (box->frame == NO_FRAME && (!first || box[-1].level != box->level))
		return NO_FRAME;
	return MIN(box->frame, drawing->frame_count);
}

/* Column i lies from `edges[i]` to the next. Returns the width that the rows need. */
static double measure_columns(const struct drawing *drawing, uint32_t *edges)
{
	double width = 0;

	memset(edges, 0, (drawing->frame_count + 2) * sizeof(*edges));
	for (uint32_t first = 0, end; first < drawing->box_count; first = end) {
		const struct box *box = &drawing->boxes[first];
		const uint32_t column = column_of(drawing, first);

		end = run_end(drawing, first);

		const double title = box->chassis ? 1.1 * layout_text_width(box->chassis) : 0;
		const double needed = MAX((end - first) * pitch_of(box), title) + FRAME_GAP;

		if (column != NO_FRAME)
			edges[column + 1] = MAX(edges[column + 1], (uint32_t)needed);
		width = MAX(width, needed);
	}
	for (uint32_t column = 0; column <= drawing->frame_count; column++)
		edges[column + 1] += edges[column];
	return MAX(width, edges[drawing->frame_count + 1]);
}

static void spread_rows(struct drawing *drawing, const uint32_t *edges)
{
	const double whole = drawing->width - 2 * MARGIN;
	const double scale = whole / MAX(edges[drawing->frame_count + 1], 1);

	for (uint32_t first = 0, end; first < drawing->box_count; first = end) {
		const uint32_t column = column_of(drawing, first);
		const double left = column == NO_FRAME ? 0 : edges[column] * scale;
		const double right = column == NO_FRAME ? whole : edges[column + 1] * scale;

		end = run_end(drawing, first);
		for (uint32_t i = first; i < end; i++)
			drawing->boxes[i].x =
				MARGIN + left + FRAME_GAP / 2 +
				(right - left - FRAME_GAP) * (i - first + 0.5) / (end - first);
	}
}

static void stack_rows(struct drawing *drawing)
{
	double bottom = MARGIN;

	for (uint32_t first = 0, end; first < drawing->box_count; first = end) {
		const struct box *box = &drawing->boxes[first];
		const double height = box->degrees < 0 ? box->length : box->thickness;
		const bool is_backplane = first && box->chassis && box[-1].chassis;

		end = drawing_row_end(drawing, first);
		if (first)
			bottom += is_backplane ? ROW_GAP * 0.7 : MAX(ROW_GAP, drawing->width / 10);
		for (uint32_t i = first; i < end; i++)
			drawing->boxes[i].y = bottom + height / 2;
		bottom += height;
	}
	drawing->height = bottom + MARGIN + (drawing->frame_count ? PADDING : 0);
	for (uint32_t i = 0; i < drawing->box_count; i++)
		drawing->boxes[i].y = drawing->height - drawing->boxes[i].y;
}

static void place_rows(struct drawing *drawing, uint32_t *edges)
{
	for (uint32_t first = 0, end; first < drawing->box_count; first = end) {
		end = drawing_row_end(drawing, first);
		shape_row(drawing, first, end, WIDTH_WISHED);
	}
	drawing->width = MAX(measure_columns(drawing, edges) + 2 * MARGIN, WIDTH_MIN);
	spread_rows(drawing, edges);
	stack_rows(drawing);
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
	const double across = drawing->boxes->length + GRID_GAP, down = BOX_THICKNESS + GRID_GAP;

	for (uint32_t i = 0; i < drawing->box_count; i++) {
		const uint32_t row = i / columns;

		drawing->boxes[i].x = MARGIN + (i % columns + 0.5) * across;
		drawing->boxes[i].y = MARGIN + (row + 0.5) * down;
		drawing->height = 2 * MARGIN + (row + 1) * down;
	}
	drawing->width = 2 * MARGIN + columns * across;
	drawing->is_grid = true;
}

/* Notes up to two neighbours of each box, as their indexes and one more. */
static void list_neighbours(const struct drawing *drawing, uint32_t (*neighbours)[2])
{
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];

		neighbours[line->from][neighbours[line->from][0] != 0] = line->to + 1;
		neighbours[line->to][neighbours[line->to][0] != 0] = line->from + 1;
	}
}

/* Follows the cables of a ring, whatever order its file has. Other networks keep their order. */
static void order_circle(const struct drawing *drawing, uint32_t *places)
{
	uint32_t(*neighbours)[2] = (uint32_t(*)[2])(places + drawing->box_count);
	uint32_t placed = 0;

	memset(places, 0, drawing->box_count * (sizeof(*places) + sizeof(*neighbours)));
	if (drawing->line_count <= drawing->box_count)
		list_neighbours(drawing, neighbours);
	for (uint32_t start = 0; start < drawing->box_count; start++)
		for (uint32_t box = start; !places[box];) {
			const uint32_t *next = neighbours[box];

			places[box] = ++placed;
			for (size_t i = 0; i < ARRAY_SIZE(*neighbours) && places[box]; i++)
				if (next[i] && !places[next[i] - 1])
					box = next[i] - 1;
		}
}

static void place_circle(struct drawing *drawing, uint32_t *places)
{
	const double length = drawing->boxes->length;
	const bool is_turned = drawing->box_count > CIRCLE_BOXES_MAX;
	const double each = is_turned ? BOX_THICKNESS + GAP : length + GRID_GAP;
	const double radius =
		MAX(drawing->box_count * each / (2 * M_PI), length) + (is_turned ? length / 2 : 0);

	order_circle(drawing, places);
	drawing->width = 2 * (radius + MARGIN) + length;
	drawing->height = 2 * (radius + MARGIN) + (is_turned ? length : BOX_THICKNESS);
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
		place_rows(drawing, scratch);
		return;
	}
	size_boxes(drawing, 0, drawing->box_count, false);
	for (uint32_t columns = 2; columns <= drawing->box_count / 2; columns++)
		if (fits_grid(drawing, columns)) {
			place_grid(drawing, columns);
			return;
		}
	place_circle(drawing, scratch);
}
