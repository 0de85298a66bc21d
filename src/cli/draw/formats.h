/* cli/draw/formats.h: writes a drawing. */
#pragma once

#include "cli/draw/drawing.h"

/* An element that serves as a file, or within HTML. */
void drawing_write_svg(const struct drawing *drawing, FILE *out);
void drawing_write_dot(const struct drawing *drawing, FILE *out);
void drawing_write_json(const struct drawing *drawing, FILE *out);
