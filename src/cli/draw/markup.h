/* cli/draw/markup.h: writes anybody's text so that it stays text. */
#pragma once

#include <stdio.h>

/* For SVG, HTML and Graphviz's HTML labels. What is not printable becomes U+FFFD. */
void markup_text(FILE *out, const char *text);
/* The same, with an ellipsis for the middle of a text that has more than `characters`. */
void markup_short_text(FILE *out, const char *text, size_t characters);
