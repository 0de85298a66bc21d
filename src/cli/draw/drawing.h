/* cli/draw/drawing.h: a network reduced to few enough boxes and lines to be read. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <stdio.h>

#define BOX_WIDTH 176.0
#define BOX_HEIGHT 34.0
#define NO_POD UINT32_MAX

struct cables {
	uint32_t count, down;
	uint64_t load; /* the bytes of the busiest */
};

/* A host, or switches with their hosts. */
struct box {
	const char *label; /* of the first member; the network owns it */
	uint32_t switches, hosts;
	uint32_t level; /* 0 for a host, 1 for a leaf */
	uint32_t pod;
	struct cables inner;
	double x, y, degrees; /* of the centre */
};

struct line {
	uint32_t from, to; /* from < to */
	struct cables cables;
};

struct drawing {
	struct box *boxes;
	struct line *lines;
	uint32_t box_count, line_count;
	uint32_t switches, hosts, cables; /* of the whole network */
	uint64_t peak_load;
	bool is_tree, is_grid;
	uint32_t top_level, pod_count;
	double width, height;
};

/* Groups and places a network of draw/network.h, which must outlast the drawing. */
int drawing_init(struct drawing *drawing, json_t *network, struct error *err);
void drawing_destroy(struct drawing *drawing);

/* Such as "18 switches, 324 hosts". */
#define BOX_DETAIL_SIZE 64
const char *box_detail(const struct box *box, char text[BOX_DETAIL_SIZE]);
