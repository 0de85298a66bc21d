/* cli/draw/markup.h: writes anybody's text so that it stays text. */
#pragma once

#include <stdio.h>

/* UTF-8, for SVG, HTML and Graphviz's HTML labels. Control characters become U+FFFD. */
void markup_text(FILE *out, const char *text);
/* The same, with an ellipsis for the middle of a text that has more than `characters`. */
void markup_short_text(FILE *out, const char *text, size_t characters);
