#include "cli/draw/formats.h"
#include "cli/output.h"

#include <math.h>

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
