/* cli/top/table.h: lays a sample of rates out as text. */
#pragma once

#include <jansson.h>

/* Every row, each on a line that names its kind. */
void table_print_lines(const json_t *sample);
/* Redraws a terminal of that size with the rows that fit. */
void table_draw(const json_t *sample, size_t columns, size_t lines);
