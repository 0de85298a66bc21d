/* cli/draw/formats.c: writes a drawing as SVG, for Graphviz, or as JSON. */
#include "cli/draw/drawing.h"

#include "base/error.h"
#include "base/util.h"
#include "cli/output.h"

#include <inttypes.h>
#include <math.h>

static void put_character(FILE *out, const char *text)
{
	const struct character character = character_at(text);

	if (!character.is_printable)
		fputs("&#65533;", out);
	else if (strchr("<>&\"'", *text))
		fprintf(out, "&#%d;", *text);
	else
		fwrite(text, 1, character.length, out);
}

/* The same, with an ellipsis for the middle of a text that has more than `characters`. */
static void markup_short_text(FILE *out, const char *text, size_t characters)
{
	const size_t head = characters / 2;
	size_t count = 0, index = 0;

	for (const char *c = text; *c; c += character_at(c).length)
		count++;
	for (const char *c = text; *c; c += character_at(c).length, index++)
		if (count <= characters || index < head || count - index < characters - head)
			put_character(out, c);
		else if (index == head)
			fputs("&#8230;", out);
}

void markup_text(FILE *out, const char *text)
{
	markup_short_text(out, text, SIZE_MAX);
}

#define LABEL_CHARACTERS 25
#define CROWDED_LINES 100
#define CAPTION_HEIGHT 24

static const char style[] =
	"<style>.fabric text{font:11px monospace;fill:#17212f;text-anchor:middle}"
	".fabric .detail{font:10px sans-serif;fill:#556274}"
	".fabric .caption{font:13px sans-serif;fill:#556274}"
	".fabric path{fill:none;stroke:#94a3b8}.fabric .crowded path{stroke-opacity:.45}"
	".fabric .switch{fill:#e3edfb;stroke:#4a76b8}.fabric .host{fill:#e6f5ec;stroke:#3f9163}"
	".fabric .pod{fill:#f1f4f8}.fabric g .light{stroke:#e9b12b;stroke-opacity:1}"
	".fabric g .medium{stroke:#ea7c1c;stroke-opacity:1}"
	".fabric g .heavy{stroke:#a8420b;stroke-opacity:1}"
	".fabric g .down{stroke:#dc1c4b;stroke-opacity:1;stroke-dasharray:6 4}</style>\n";

/* The subnet manager's datagrams cross every cable, and would hide the programs' traffic. */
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

static void write_cables(const struct cables *cables, FILE *out)
{
	fprintf(out, "%u cable%s", cables->count, cables->count == 1 ? "" : "s");
	if (cables->down)
		fprintf(out, ", %u down", cables->down);
	if (cables->load)
		fprintf(out, ", up to %" PRIu64 " bytes", cables->load);
}

static double half_height(const struct box *box)
{
	return (box->degrees < 0 ? BOX_WIDTH : BOX_HEIGHT) / 2;
}

static void write_tree_path(const struct box *a, const struct box *b, FILE *out)
{
	const struct box *upper = a->level > b->level ? a : b, *lower = upper == a ? b : a;
	const double top = lower->y - half_height(lower);

	if (a->level == b->level)
		fprintf(out, "M%.0f %.0fQ%.0f %.0f %.0f %.0f", a->x, top, (a->x + b->x) / 2,
			top - 40, b->x, top);
	else
		fprintf(out, "M%.0f %.0fL%.0f %.0f", upper->x, upper->y + half_height(upper),
			lower->x, top);
}

/* On a grid, a line that wraps around bows past the boxes. On a circle, lines bow inwards. */
static void write_mesh_path(const struct drawing *drawing, const struct box *a, const struct box *b,
			    FILE *out)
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
	fprintf(out, "M%.0f %.0fQ%.0f %.0f %.0f %.0f", ax, ay, x, y, bx, by);
}

static void write_line(const struct drawing *drawing, const struct line *line, FILE *out)
{
	const struct box *a = &drawing->boxes[line->from], *b = &drawing->boxes[line->to];

	fprintf(out, "<path class='%s' stroke-width='%.1f' d='", load_class(drawing, &line->cables),
		1 + log2(line->cables.count) / 3 + !is_idle(drawing, &line->cables));
	if (drawing->is_tree)
		write_tree_path(a, b, out);
	else
		write_mesh_path(drawing, a, b, out);
	fputs("'><title>", out);
	write_cables(&line->cables, out);
	fputs("</title></path>\n", out);
}

static void write_box(const struct drawing *drawing, const struct box *box, FILE *out)
{
	char detail[BOX_DETAIL_SIZE];

	fprintf(out, "<g transform='translate(%.0f %.0f) rotate(%.1f)'><title>", box->x, box->y,
		box->degrees);
	markup_text(out, box->label);
	if (box->inner.count) {
		fputs("\nWithin: ", out);
		write_cables(&box->inner, out);
	}
	fprintf(out,
		"</title><rect class='%s %s' stroke-width='%d' x='%g' y='%g' width='%g' "
		"height='%g' rx='6'/><text y='-2'>",
		box->switches ? "switch" : "host", load_class(drawing, &box->inner),
		is_idle(drawing, &box->inner) ? 1 : 3, -BOX_WIDTH / 2, -BOX_HEIGHT / 2, BOX_WIDTH,
		BOX_HEIGHT);
	markup_short_text(out, box->label, LABEL_CHARACTERS - (box->switches > 1 ? 2 : 0));
	fprintf(out, "%s</text><text class='detail' y='11'>%s</text></g>\n",
		box->switches > 1 ? " &#8230;" : "", box_detail(box, detail));
}

static void write_pod(const struct drawing *drawing, uint32_t pod, FILE *out)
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
	fprintf(out, "<rect class='pod' x='%.0f' y='%.0f' width='%.0f' height='%.0f' rx='9'/>\n",
		left, top, right - left, bottom - top);
}

void drawing_write_svg(const struct drawing *drawing, FILE *out)
{
	const double height = drawing->height + CAPTION_HEIGHT;

	fprintf(out,
		"<svg xmlns='http://www.w3.org/2000/svg' class='fabric' role='img' "
		"aria-label='Topology' width='%.0f' height='%.0f' viewBox='0 0 %.0f %.0f'>\n%s"
		"<rect width='100%%' height='100%%' fill='#fff'/>\n",
		drawing->width, height, drawing->width, height, style);
	for (uint32_t pod = 0; pod < drawing->pod_count; pod++)
		write_pod(drawing, pod, out);
	fprintf(out, "<g%s>\n", drawing->line_count > CROWDED_LINES ? " class='crowded'" : "");
	/* Lines with something to show lie on top. */
	for (int idle = 1; idle >= 0; idle--)
		for (uint32_t i = 0; i < drawing->line_count; i++)
			if (is_idle(drawing, &drawing->lines[i].cables) == idle)
				write_line(drawing, &drawing->lines[i], out);
	fputs("</g>\n", out);
	for (uint32_t i = 0; i < drawing->box_count; i++)
		write_box(drawing, &drawing->boxes[i], out);
	fprintf(out,
		"<text class='caption' x='%.0f' y='%.0f'>Switches: %u &#183; hosts: %u &#183; "
		"cables: %u</text>\n</svg>\n",
		drawing->width / 2, height - 14, drawing->switches, drawing->hosts,
		drawing->cables);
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
