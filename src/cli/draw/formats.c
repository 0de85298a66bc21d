/* cli/draw/formats.c: writes a drawing as SVG, for Graphviz, or as JSON. */
#include "base/error.h"
#include "base/util.h"
#include "cli/draw/drawing.h"
#include "cli/markup.h"
#include "cli/output.h"

#include <inttypes.h>
#include <math.h>

#define LABEL_CHARACTERS 25
#define CROWDED_LINES 100
#define CAPTION_HEIGHT 24

/* The subnet manager's MADs cross every cable, and would hide the programs' traffic. */
static bool is_idle(const struct drawing *drawing, const struct cables *cables)
{
	return cables->load <= drawing->peak_load / 20 && !cables->down;
}

static const char *load_class(const struct drawing *drawing, const struct cables *cables)
{
	if (cables->down)
		return "down";
	if (is_idle(drawing, cables))
		return "idle";
	if (cables->load > drawing->peak_load / 2)
		return "heavy";
	return cables->load > drawing->peak_load / 5 ? "medium" : "light";
}

static json_t *describe_cables(const struct cables *cables)
{
	char down[32] = "", load[48] = "";

	if (cables->down)
		(void)snprintf(down, sizeof(down), ", %u down", cables->down);
	if (cables->load)
		(void)snprintf(load, sizeof(load), ", up to %" PRIu64 " bytes", cables->load);
	return json_sprintf("%u cable%s%s%s", cables->count, cables->count == 1 ? "" : "s", down,
			    load);
}

static json_t *whole(double length)
{
	return json_sprintf("%.0f", length);
}

static double half_height(const struct box *box)
{
	return (box->degrees < 0 ? BOX_WIDTH : BOX_HEIGHT) / 2;
}

static json_t *tree_path(const struct box *a, const struct box *b)
{
	const struct box *upper = a->level > b->level ? a : b, *lower = upper == a ? b : a;
	const double top = lower->y - half_height(lower);

	if (a->level == b->level)
		return json_sprintf("M%.0f %.0fQ%.0f %.0f %.0f %.0f", a->x, top, (a->x + b->x) / 2,
				    top - 40, b->x, top);
	return json_sprintf("M%.0f %.0fL%.0f %.0f", upper->x, upper->y + half_height(upper),
			    lower->x, top);
}

/* On a grid, a line that wraps around bows past the boxes. On a circle, lines bow inwards. */
static json_t *mesh_path(const struct drawing *drawing, const struct box *a, const struct box *b)
{
	const struct box *first = drawing->boxes;
	const double centre_x = drawing->width / 2, centre_y = drawing->height / 2;
	const double radius = centre_y - first->y;
	const double reach = first->degrees < 0 ? 1 - BOX_WIDTH / 2 / radius : 1;
	const double ax = centre_x + (a->x - centre_x) * reach,
		     ay = centre_y + (a->y - centre_y) * reach;
	const double bx = centre_x + (b->x - centre_x) * reach,
		     by = centre_y + (b->y - centre_y) * reach;
	double x = (ax + bx) / 2, y = (ay + by) / 2;

	if (first->degrees < 0) {
		const double pull = 0.06 + hypot(bx - ax, by - ay) / radius / 2;

		x += (centre_x - x) * pull;
		y += (centre_y - y) * pull;
	} else if (drawing->is_grid && fabs(ay - by) < 1 && fabs(ax - bx) > 2 * BOX_WIDTH) {
		y -= 2 * BOX_HEIGHT;
	} else if (drawing->is_grid && fabs(ax - bx) < 1 && fabs(ay - by) > 3 * BOX_HEIGHT) {
		x -= 1.25 * BOX_WIDTH;
	}
	return json_sprintf("M%.0f %.0fQ%.0f %.0f %.0f %.0f", ax, ay, x, y, bx, by);
}

static json_t *line_values(const struct drawing *drawing, const struct line *line)
{
	const struct box *a = &drawing->boxes[line->from], *b = &drawing->boxes[line->to];
	const double stroke = 1 + log2(line->cables.count) / 3 + !is_idle(drawing, &line->cables);

	return json_pack("{ss so so so}", "load", load_class(drawing, &line->cables), "stroke",
			 json_sprintf("%.1f", stroke), "path",
			 drawing->is_tree ? tree_path(a, b) : mesh_path(drawing, a, b), "cables",
			 describe_cables(&line->cables));
}

static const char *skip_characters(const char *text, size_t count)
{
	for (; count; count--)
		text += character_at(text).length;
	return text;
}

/* A label of more than `most` characters keeps its "start" and its "end", around an ellipsis. */
static json_t *shorten(const char *label, size_t most)
{
	size_t count = 0;

	for (const char *at = label; *at; at += character_at(at).length)
		count++;
	if (count <= most)
		return json_pack("{ss}", "start", label);
	return json_pack("{ss% ss}", "start", label,
			 (size_t)(skip_characters(label, most / 2) - label), "end",
			 skip_characters(label, count + 1 - (most - most / 2)));
}

static json_t *box_values(const struct drawing *drawing, const struct box *box)
{
	const bool is_several = box->switches > 1;
	json_t *values = shorten(box->label, LABEL_CHARACTERS - (is_several ? 2 : 0));
	char detail[BOX_DETAIL_SIZE];

	json_object_update_new(
		values, json_pack("{so so so so so so so}", "x", whole(box->x), "y", whole(box->y),
				  "degrees", json_sprintf("%.1f", box->degrees), "left",
				  whole(-BOX_WIDTH / 2), "top", whole(-BOX_HEIGHT / 2), "width",
				  whole(BOX_WIDTH), "height", whole(BOX_HEIGHT)));
	json_object_update_new(
		values,
		json_pack("{ss ss si ss sb ss so*}", "kind", box->switches ? "switch" : "host",
			  "load", load_class(drawing, &box->inner), "stroke",
			  is_idle(drawing, &box->inner) ? 1 : 3, "label", box->label, "several",
			  is_several, "detail", box_detail(box, detail), "cables",
			  box->inner.count ? describe_cables(&box->inner) : NULL));
	return values;
}

static json_t *pod_values(const struct drawing *drawing, uint32_t pod)
{
	double left = drawing->width, right = 0, top = drawing->height, bottom = 0;

	for (uint32_t i = 0; i < drawing->box_count; i++) {
		const struct box *box = &drawing->boxes[i];
		const double half_width = (BOX_WIDTH + BOX_HEIGHT) / 2 - half_height(box);

		if (box->pod != pod)
			continue;
		left = MIN(left, box->x - half_width - 5);
		right = MAX(right, box->x + half_width + 5);
		top = MIN(top, box->y - half_height(box) - 8);
		bottom = MAX(bottom, box->y + half_height(box) + 8);
	}
	return json_pack("{so so so so}", "x", whole(left), "y", whole(top), "width",
			 whole(right - left), "height", whole(bottom - top));
}

json_t *drawing_svg_values(const struct drawing *drawing)
{
	const double height = drawing->height + CAPTION_HEIGHT;
	json_t *pods = json_array(), *lines = json_array(), *boxes = json_array();

	for (uint32_t pod = 0; pod < drawing->pod_count; pod++)
		json_array_append_new(pods, pod_values(drawing, pod));
	/* Lines with something to show lie on top. */
	for (int idle = 1; idle >= 0; idle--)
		for (uint32_t i = 0; i < drawing->line_count; i++)
			if (is_idle(drawing, &drawing->lines[i].cables) == idle)
				json_array_append_new(lines,
						      line_values(drawing, &drawing->lines[i]));
	for (uint32_t i = 0; i < drawing->box_count; i++)
		json_array_append_new(boxes, box_values(drawing, &drawing->boxes[i]));
	return json_pack("{so so so so so sb so so si si si}", "width", whole(drawing->width),
			 "height", whole(height), "pods", pods, "lines", lines, "boxes", boxes,
			 "crowded", drawing->line_count > CROWDED_LINES, "caption_x",
			 whole(drawing->width / 2), "caption_y", whole(height - 14), "switches",
			 drawing->switches, "hosts", drawing->hosts, "cables", drawing->cables);
}

void drawing_write_svg(const struct drawing *drawing, FILE *out)
{
	markup_write(out, "drawing.svg", drawing_svg_values(drawing));
}

static void write_dot_box(const struct drawing *drawing, uint32_t index, FILE *out)
{
	const struct box *box = &drawing->boxes[index];
	char detail[BOX_DETAIL_SIZE];

	fprintf(out, "  n%u [fillcolor=\"%s\", label=<", index,
		box->switches ? "#e3edfb" : "#e6f5ec");
	markup_text(out, box->label);
	fprintf(out, "<br/>%s>", box_detail(box, detail));
	if (!drawing->is_tree)
		fprintf(out, ", pos=\"%.0f,%.0f\"", box->x, drawing->height - box->y);
	fputs("];\n", out);
	if (box->pod != NO_POD)
		fprintf(out, "  subgraph cluster_%u { n%u }\n", box->pod, index);
}

static void write_dot_line(const struct drawing *drawing, const struct line *line, FILE *out)
{
	const uint32_t from = drawing->boxes[line->from].level, to = drawing->boxes[line->to].level;

	/* Graphviz puts the first end above the second. */
	fprintf(out, "  n%u -- n%u [constraint=%s", from > to ? line->from : line->to,
		from > to ? line->to : line->from, from == to ? "false" : "true");
	if (line->cables.count > 1)
		fprintf(out, ", penwidth=2, tooltip=\"%u cables\"", line->cables.count);
	fputs(line->cables.down ? ", color=red, style=dashed];\n" : "];\n", out);
}

void drawing_write_dot(const struct drawing *drawing, FILE *out)
{
	fprintf(out,
		"graph fabric {\n  graph [%s, splines=line, outputorder=edgesfirst];\n"
		"  node [shape=box, style=\"rounded,filled\", fontname=sans, fontsize=10];\n"
		"  edge [color=\"#94a3b8\"];\n",
		drawing->is_tree ? "ranksep=1.5" : "layout=nop");
	for (uint32_t i = 0; i < drawing->box_count; i++)
		write_dot_box(drawing, i, out);
	for (uint32_t i = 0; i < drawing->line_count; i++)
		write_dot_line(drawing, &drawing->lines[i], out);
	fputs("}\n", out);
}

void drawing_write_json(const struct drawing *drawing, FILE *out)
{
	json_t *boxes = json_array(), *lines = json_array();
	json_t *result = json_pack("{so so}", "boxes", boxes, "lines", lines);

	for (uint32_t i = 0; i < drawing->box_count; i++) {
		const struct box *box = &drawing->boxes[i];

		json_array_append_new(
			boxes,
			json_pack("{ss si si si so? si sf sf}", "label", box->label, "switches",
				  box->switches, "hosts", box->hosts, "level", box->level, "pod",
				  box->pod == NO_POD ? NULL : json_integer(box->pod), "cables",
				  box->inner.count, "x", round(box->x), "y", round(box->y)));
	}
	for (uint32_t i = 0; i < drawing->line_count; i++) {
		const struct line *line = &drawing->lines[i];

		json_array_append_new(lines, json_pack("{si si si si}", "from", line->from, "to",
						       line->to, "cables", line->cables.count,
						       "down", line->cables.down));
	}
	output_json(out, result, JSON_INDENT(2));
	json_decref(result);
}
