#include "cli/draw/formats.h"
#include "cli/draw/markup.h"

static void write_box(const struct drawing *drawing, uint32_t index, FILE *out)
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

static void write_line(const struct drawing *drawing, const struct line *line, FILE *out)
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
		write_box(drawing, i, out);
	for (uint32_t i = 0; i < drawing->line_count; i++)
		write_line(drawing, &drawing->lines[i], out);
	fputs("}\n", out);
}
