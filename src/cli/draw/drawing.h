/* cli/draw/drawing.h: a network reduced to few enough boxes and lines to be read. */
#pragma once

#include "base/error.h"
#include "cli/draw/network.h"

#include <stdio.h>

#define NO_FRAME UINT32_MAX
#define DRAWING_NOTES_MAX 12

struct cables {
	uint32_t count, down, with_errors, slow;
	uint32_t notes; /* a bit for each of the drawing's notes that is about one of them */
	double load;	/* of the busiest */
};

/* A box stands for a host, or for switches with their hosts. The network owns its texts. */
struct box {
	const char *label, *description; /* of the first member */
	const char *chassis;		 /* NULL unless it is a director's board */
	const char *leaf_label;		 /* a host's switch, which it lies under */
	uint32_t switches, hosts;
	uint32_t level; /* 0 for a host, 1 for a leaf */
	uint32_t frame; /* its pod or chassis */
	struct cables inner;
	double x, y;		  /* of the centre */
	double length, thickness; /* along its text, and across */
	double degrees;
	bool is_thin; /* it has room for one line of text */
};

struct line {
	uint32_t from, to; /* from < to */
	struct cables cables;
};

struct drawing {
	struct box *boxes; /* a tree's are in order of level, frame and name */
	struct line *lines;
	uint32_t box_count, line_count;
	uint32_t switches, hosts, internal_nodes; /* of the whole network */
	struct cables cables;
	const char *load_unit;			/* NULL for bytes */
	const json_t *notes[DRAWING_NOTES_MAX]; /* the links in the worst trouble */
	uint32_t note_count, troubled_count;
	bool is_tree, is_grid, has_pods;
	uint32_t top_level, frame_count;
	double width, height;
};

/* Groups and places a network, which must outlast the drawing. */
int drawing_init(struct drawing *drawing, json_t *network, struct error *err);
void drawing_destroy(struct drawing *drawing);

/* Returns the box after the last of a tree's row. */
uint32_t drawing_row_end(const struct drawing *drawing, uint32_t first);

/* box_detail gives a text such as "18 switches, 324 hosts". */
#define BOX_DETAIL_SIZE 64
const char *box_detail(const struct box *box, char text[BOX_DETAIL_SIZE]);
/* The label without the name of the chassis, which its frame has. */
const char *box_short_label(const struct box *box);

/* Finds whether a network is a tree, and its levels. Each box is still one node. False without
 * memory. */
bool levels_assign(struct drawing *drawing);
/* Finds a tree's chassis or pods, and numbers them in the boxes' order. `scratch` has two words for
 * each box. */
void frames_assign(struct drawing *drawing, uint32_t *scratch);

/* Places boxes: a tree in rows, a torus on a grid, any other on a circle. `scratch` has three words
 * for each box, and two more. */
void layout_place(struct drawing *drawing, uint32_t *scratch);
/* The room that a text takes in the labels' font. */
double layout_text_width(const char *text);

/* Returns the values for drawing.svg, an element that serves as a file or within HTML. */
json_t *drawing_svg_values(const struct drawing *drawing);

void drawing_write_svg(const struct drawing *drawing, FILE *out);
void drawing_write_dot(const struct drawing *drawing, FILE *out);
void drawing_write_json(const struct drawing *drawing, FILE *out);
