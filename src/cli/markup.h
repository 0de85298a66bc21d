/* cli/markup.h: fills in the .html, .svg and .css files of cli/, which the build embeds.
 *
 * A template takes its values from a JSON object, and no value can become markup:
 *   {{KEY}}             is an integer, or a string as text, or else "-".
 *   {{?KEY}}...{{/KEY}} appears unless the value is missing, null, false, 0 or an empty list.
 *   {{^KEY}}...{{/KEY}} appears otherwise.
 *   {{#KEY}}...{{/KEY}} appears for an object, or for each in a list, with that object's values.
 *   {{>FILE}}           is another template, without its last newline.
 * A line that begins with a tab continues the line before it. */
#pragma once

#include <jansson.h>
#include <stdio.h>

/* cmake/embed.cmake writes this table, which ends with a row that has no name. */
extern const struct embedded_file {
	const char *name, *text;
} embedded_files[];

/* Writes the template of that file name, and takes over `values`. */
void markup_write(FILE *out, const char *file, json_t *values);

/* Writes anybody's text so that it stays text in SVG, HTML and Graphviz's HTML labels. What is not
 * printable becomes U+FFFD. */
void markup_text(FILE *out, const char *text);
