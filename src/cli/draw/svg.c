/* cli/draw/svg.c: gives a drawing its colours, marks and notes, as the values of drawing.svg. */
#include "cli/draw/drawing.h"
#include "cli/markup.h"
#include "cli/output.h"

#include <math.h>

#define CROWDED_LINES 100
/* Among more lines, only those that stand out say what they are. */
#define TITLED_LINES_MAX 1000
#define TEXT_ROW 20
#define TEXT_LEFT 34
#define MARK_PITCH 17
#define KEY_WIDTH 120

/* The later ones are drawn on top. */
enum look {
	IDLE,
	LIGHT,
	MEDIUM,
	HEAVY,
	SLOW,
	ERRORS,
	DOWN,
	LOOKS
};

static const char *const look_names[LOOKS] = { "idle", "light",	 "medium", "heavy",
					       "slow", "errors", "down" };

/* Where a line lies: a quadratic curve. */
struct curve {
	struct point {
		double x, y;
	} start, pull, end;
};

static enum look look_of(const struct drawing *drawing, const struct cables *cables)
{
	const double peak = drawing->cables.load;

	if (cables->down || cables->with_errors || cables->slow)
		return cables->down ? DOWN : cables->with_errors ? ERRORS : SLOW;
	/* The subnet manager's MADs cross every cable, and would hide the programs' bytes. */
	if (cables->load <= (drawing->load_unit ? 0 : peak / 20))
		return IDLE;
	return cables->load > peak * 2 / 3 ? HEAVY : cables->load > peak / 3 ? MEDIUM : LIGHT;
}

static const char *format_load(const struct drawing *drawing, double load, char text[FORMAT_BYTES])
{
	if (!drawing->load_unit)
		return format_amount(text, load, " ", "B");
	(void)snprintf(text, FORMAT_BYTES, "%.0f %s", floor(load), drawing->load_unit);
	return text;
}

static json_t *cables_values(const struct drawing *drawing, const struct cables *cables)
{
	char load[FORMAT_BYTES];

	return json_pack("{si sb si si si ss*}", "count", cables->count, "one", cables->count == 1,
			 "down", cables->down, "with_errors", cables->with_errors, "slow",
			 cables->slow, "load",
			 cables->load > 0 ? format_load(drawing, cables->load, load) : NULL);
}

static json_t *whole(double length)
{
	return json_integer(llround(length));
}

static double half_height(const struct box *box)
{
	return (box->degrees < 0 ? box->length : box->thickness) / 2;
}

static double half_width(const struct box *box)
{
	return (box->length + box->thickness) / 2 - half_height(box);
}

static struct curve straight(struct point start, struct point end)
{
	return (struct curve){ start, { (start.x + end.x) / 2, (start.y + end.y) / 2 }, end };
}

static struct curve tree_curve(const struct box *lower, const struct box *upper)
{
	const bool is_level = lower->level == upper->level;
	struct curve curve = straight(
		(struct point){ lower->x, lower->y - half_height(lower) },
		(struct point){ upper->x, upper->y + (is_level ? -1 : 1) * half_height(upper) });

	curve.pull.y -= is_level ? 40 : 0;
	return curve;
}

/* On a grid, a line that wraps around bows past the boxes. On a circle, lines bow inwards. */
static struct curve mesh_curve(const struct drawing *drawing, const struct box *a,
			       const struct box *b)
{
	const struct box *first = drawing->boxes;
	const struct point centre = { drawing->width / 2, drawing->height / 2 };
	const double radius = centre.y - first->y;
	const double reach = first->degrees < 0 ? 1 - first->length / 2 / radius : 1;
	struct curve curve = straight((struct point){ centre.x + (a->x - centre.x) * reach,
						      centre.y + (a->y - centre.y) * reach },
				      (struct point){ centre.x + (b->x - centre.x) * reach,
						      centre.y + (b->y - centre.y) * reach });
	const double across = fabs(curve.end.x - curve.start.x),
		     down = fabs(curve.end.y - curve.start.y);

	if (first->degrees < 0) {
		const double pull = 0.06 + hypot(across, down) / radius / 2;

		curve.pull.x += (centre.x - curve.pull.x) * pull;
		curve.pull.y += (centre.y - curve.pull.y) * pull;
	} else if (drawing->is_grid && down < 1 && across > 2 * first->length) {
		curve.pull.y -= 2 * first->thickness;
	} else if (drawing->is_grid && across < 1 && down > 3 * first->thickness) {
		curve.pull.x -= 1.25 * first->length;
	}
	return curve;
}

static struct curve curve_of(const struct drawing *drawing, const struct line *line)
{
	const struct box *a = &drawing->boxes[line->from], *b = &drawing->boxes[line->to];

	return drawing->is_tree ? tree_curve(a, b) : mesh_curve(drawing, a, b);
}

static json_t *line_values(const struct drawing *drawing, const struct line *line, enum look look)
{
	const struct curve curve = curve_of(drawing, line);
	const struct box *a = &drawing->boxes[line->from], *b = &drawing->boxes[line->to];
	json_t *values =
		json_pack("{so}", "path",
			  drawing->is_tree && a->level != b->level
				  ? json_sprintf("M%.0f %.0fL%.0f %.0f", curve.start.x,
						 curve.start.y, curve.end.x, curve.end.y)
				  : json_sprintf("M%.0f %.0fQ%.0f %.0f %.0f %.0f", curve.start.x,
						 curve.start.y, curve.pull.x, curve.pull.y,
						 curve.end.x, curve.end.y));
	const double stroke = 1 + log2(line->cables.count) / 3 + (look > HEAVY ? 1.5 : 0) +
			      (look > IDLE && drawing->line_count <= CROWDED_LINES);

	if (look >= HEAVY || drawing->line_count <= TITLED_LINES_MAX)
		json_object_update_new(values, json_pack("{so ss ss so}", "stroke",
							 json_sprintf("%.1f", stroke), "from",
							 a->label, "to", b->label, "cables",
							 cables_values(drawing, &line->cables)));
	return values;
}

static json_t *layer_values(const struct drawing *drawing, enum look look)
{
	json_t *lines = json_array();

	for (uint32_t i = 0; i < drawing->line_count; i++)
		if (look_of(drawing, &drawing->lines[i].cables) == look)
			json_array_append_new(lines,
					      line_values(drawing, &drawing->lines[i], look));
	return json_pack("{ss so}", "look", look_names[look], "lines", lines);
}

static json_t *box_values(const struct drawing *drawing, const struct box *box)
{
	const bool says_more = box->description && box->description[0] &&
			       strcmp(box->description, box->label) != 0;
	json_t *values =
		json_pack("{so so so so so so so so so}", "x", whole(box->x), "y", whole(box->y),
			  "degrees", json_sprintf("%.1f", box->degrees), "left",
			  whole(-box->length / 2), "top", whole(-box->thickness / 2), "width",
			  whole(box->length), "height", whole(box->thickness), "text_left",
			  whole(4 - box->length / 2), "text_right", whole(box->length / 2 - 4));
	char detail[BOX_DETAIL_SIZE];

	json_object_update_new(
		values,
		json_pack("{ss ss ss ss ss* sb sb si ss so*}", "kind",
			  box->switches ? "switch" : "host", "look",
			  look_names[look_of(drawing, &box->inner)], "name", box->label, "label",
			  box_short_label(box), "description", says_more ? box->description : NULL,
			  "several", box->switches > 1, "thin", box->is_thin, "hosts",
			  box->switches ? box->hosts : 0, "detail", box_detail(box, detail),
			  "cables", box->inner.count ? cables_values(drawing, &box->inner) : NULL));
	return values;
}

static json_t *frame_values(const struct drawing *drawing, uint32_t frame)
{
	double left = drawing->width, right = 0, top = drawing->height, bottom = 0;
	const char *chassis = NULL;

	for (const struct box *box = drawing->boxes; box < drawing->boxes + drawing->box_count;
	     box++) {
		if (box->frame != frame)
			continue;
		chassis = box->chassis;
		left = MIN(left, box->x - half_width(box) - 6);
		right = MAX(right, box->x + half_width(box) + 6);
		top = MIN(top, box->y - half_height(box) - (chassis ? 26 : 8));
		bottom = MAX(bottom, box->y + half_height(box) + 8);
	}
	return json_pack("{so so so so ss* so so}", "x", whole(left), "y", whole(top), "width",
			 whole(right - left), "height", whole(bottom - top), "chassis", chassis,
			 "title_x", whole((left + right) / 2), "title_y", whole(top + 17));
}

/* Marks on one spot stand in a row that goes the way of `step`. */
static void add_marks(json_t *marks, const struct drawing *drawing, uint32_t notes, struct point at,
		      struct point step)
{
	for (uint32_t i = 0; i < drawing->note_count; i++) {
		if (!(notes >> i & 1))
			continue;
		json_array_append_new(
			marks, json_pack("{si ss so so}", "number", i + 1, "look",
					 trouble_name(network_link_trouble(drawing->notes[i])), "x",
					 whole(at.x), "y", whole(at.y)));
		at = (struct point){ at.x + step.x, at.y + step.y };
	}
}

/* A box's marks stand over it, or under it at the top of the picture. */
static void mark_box(json_t *marks, const struct drawing *drawing, const struct box *box)
{
	const double rise = (drawing->is_tree ? half_height(box) : box->thickness / 2) + 8;
	const double way =
		box->y - rise < MARK_PITCH * __builtin_popcount(box->inner.notes) - 8 ? 1 : -1;

	add_marks(marks, drawing, box->inner.notes, (struct point){ box->x, box->y + way * rise },
		  (struct point){ 0, way * MARK_PITCH });
}

/* Lines cross at their middles, so a mark sits nearer to one end. */
static struct point mark_spot(struct curve curve)
{
	const double t = 0.35, start = (1 - t) * (1 - t), pull = 2 * t * (1 - t), end = t * t;

	return (struct point){ start * curve.start.x + pull * curve.pull.x + end * curve.end.x,
			       start * curve.start.y + pull * curve.pull.y + end * curve.end.y };
}

static json_t *note_values(const struct drawing *drawing, uint32_t index, double y, double *width)
{
	const json_t *link = drawing->notes[index];
	json_t *ends = network_describe_ends(link), *trouble = network_describe_trouble(link);

	*width = MAX(*width, 2 * TEXT_LEFT + TEXT_ROW +
				     layout_text_width(json_string_value(ends) ?: "") +
				     layout_text_width(json_string_value(trouble) ?: ""));
	return json_pack("{si ss si so so* so*}", "number", index + 1, "look",
			 trouble_name(network_link_trouble(link)), "x", TEXT_LEFT, "y", whole(y),
			 "ends", ends, "trouble", trouble);
}

static json_t *key_values(const struct drawing *drawing)
{
	json_t *keys = json_array();
	char load[FORMAT_BYTES];

	for (enum look look = LIGHT; look <= HEAVY; look++) {
		const double most = drawing->cables.load * (int)look / HEAVY;

		if (floor(most) > floor(drawing->cables.load * (look - 1) / HEAVY))
			json_array_append_new(
				keys,
				json_pack("{ss si ss}", "look", look_names[look], "x",
					  (KEY_WIDTH + TEXT_LEFT) * (int)json_array_size(keys),
					  "load", format_load(drawing, most, load)));
	}
	return keys;
}

/* Adds the caption, the key and the notes, which lie under the picture and set its size. */
static void add_footer(json_t *values, const struct drawing *drawing)
{
	const uint32_t left_out = drawing->troubled_count - drawing->note_count;
	const double key_y = drawing->height + (drawing->cables.load > 0 ? TEXT_ROW : 0);
	double y = key_y, width = MAX(drawing->width, 4 * (KEY_WIDTH + TEXT_ROW));
	json_t *notes = json_array();

	for (uint32_t i = 0; i < drawing->note_count; i++) {
		y += TEXT_ROW;
		json_array_append_new(notes, note_values(drawing, i, y + 4, &width));
	}
	y += left_out ? TEXT_ROW : 0;
	json_object_update_new(
		values, json_pack("{so so so so so si so so}", "caption_y",
				  whole(drawing->height + 4), "keys", key_values(drawing), "key_y",
				  whole(key_y), "notes", notes, "last_y", whole(y + 8), "left_out",
				  left_out, "width", whole(width), "height", whole(y + TEXT_ROW)));
}

json_t *drawing_svg_values(const struct drawing *drawing)
{
	json_t *frames = json_array(), *layers = json_array(), *boxes = json_array();
	json_t *marks = json_array();

	for (uint32_t frame = 0; frame < drawing->frame_count; frame++)
		json_array_append_new(frames, frame_values(drawing, frame));
	for (enum look look = IDLE; look < LOOKS; look++)
		json_array_append_new(layers, layer_values(drawing, look));
	for (const struct line *line = drawing->lines; line < drawing->lines + drawing->line_count;
	     line++)
		add_marks(marks, drawing, line->cables.notes, mark_spot(curve_of(drawing, line)),
			  (struct point){ MARK_PITCH, 0 });
	for (const struct box *box = drawing->boxes; box < drawing->boxes + drawing->box_count;
	     box++) {
		json_array_append_new(boxes, box_values(drawing, box));
		mark_box(marks, drawing, box);
	}

	json_t *values =
		json_pack("{so so so so ss si si si si}", "frames", frames, "layers", layers,
			  "boxes", boxes, "marks", marks, "density",
			  drawing->line_count > TITLED_LINES_MAX ? "dense"
			  : drawing->line_count > CROWDED_LINES	 ? "crowded"
								 : "sparse",
			  "switches", drawing->switches, "hosts", drawing->hosts, "internal_nodes",
			  drawing->internal_nodes, "cables", drawing->cables.count);

	add_footer(values, drawing);
	return values;
}

void drawing_write_svg(const struct drawing *drawing, FILE *out)
{
	markup_write(out, "drawing.svg", drawing_svg_values(drawing));
}
