/* cli/draw/drawing.h: a network reduced to few enough boxes and lines to be read. */
#pragma once

#include "base/error.h"
#include "topology/topology.h"

#include <jansson.h>
#include <stdio.h>

/* A network is the one form in which any fabric is drawn: "nodes" and "links", as in the service's
 * snapshot of traffic. */

json_t *network_of_topology(const struct topology *topology);
/* A RoCE fabric has no cables, so its nodes get one each, to a switch that stands for the rest. */
json_t *network_of_traffic(json_t *traffic);

/* Returns the bytes of a link's busier direction. */
uint64_t network_link_load(const json_t *link);

#define BOX_WIDTH 176.0
#define BOX_HEIGHT 34.0
#define NO_POD UINT32_MAX

struct cables {
	uint32_t count, down;
	uint64_t load; /* the bytes of the busiest */
};

/* A box stands for a host, or for switches with their hosts. */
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

/* Groups and places a network, which must outlast the drawing. */
int drawing_init(struct drawing *drawing, json_t *network, struct error *err);
void drawing_destroy(struct drawing *drawing);

/* box_detail gives a text such as "18 switches, 324 hosts". */
#define BOX_DETAIL_SIZE 64
const char *box_detail(const struct box *box, char text[BOX_DETAIL_SIZE]);

/* Finds whether a network is a tree, and its levels and pods. Each box is still one node. `scratch`
 * has two words for each. */
void levels_assign(struct drawing *drawing, uint32_t *scratch);

/* Places boxes: a tree in rows, a torus on a grid, any other on a circle. `scratch` has two words
 * for each box. */
void layout_place(struct drawing *drawing, uint32_t *scratch);

/* Returns the values for drawing.svg, an element that serves as a file or within HTML. */
json_t *drawing_svg_values(const struct drawing *drawing);

void drawing_write_svg(const struct drawing *drawing, FILE *out);
void drawing_write_dot(const struct drawing *drawing, FILE *out);
void drawing_write_json(const struct drawing *drawing, FILE *out);
