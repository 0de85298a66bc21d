/* cli/draw/layout.h: places boxes: a tree in rows, a torus on a grid, any other on a circle. */
#pragma once

#include "cli/draw/drawing.h"

/* `scratch` has two words for each box. */
void layout_place(struct drawing *drawing, uint32_t *scratch);
