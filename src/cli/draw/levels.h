/* cli/draw/levels.h: finds whether a network is a tree, and its levels and pods. */
#pragma once

#include "cli/draw/drawing.h"

/* Each box is still one node. `scratch` has two words for each. */
void levels_assign(struct drawing *drawing, uint32_t *scratch);
