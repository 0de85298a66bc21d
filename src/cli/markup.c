#include "cli/markup.h"

#include "base/error.h"
#include "base/printable.h"
#include "base/util.h"

#include <assert.h>

#define KEY_BYTES 32

void markup_text(FILE *out, const char *text)
{
	for (struct character next; *text; text += next.length) {
		next = character_at(text);
		if (!next.is_printable)
			fputs("&#65533;", out);
		else if (strchr("<>&\"'", *text))
			fprintf(out, "&#%d;", *text);
		else
			fwrite(text, 1, next.length, out);
	}
}

static const char *template_of(const char *name)
{
	const struct embedded_file *file = embedded_files;

	while (file->name && strcmp(file->name, name) != 0)
		file++;
	assert(file->name);
	return file->text;
}

static bool is_set(const json_t *value)
{
	return json_is_true(value) || json_is_string(value) || json_number_value(value) != 0 ||
	       json_array_size(value);
}

static const char *fill(FILE *out, const char *at, const json_t *values);

/* `at` is just inside a tag's braces. Returns what follows the tag, or the section that it opens.
 */
static const char *fill_tag(FILE *out, const char *at, const json_t *values)
{
	const char *name = at + strspn(at, "?^#>"), *rest = strstr(at, "}}") + 2;
	char key[KEY_BYTES];

	(void)snprintf(key, sizeof(key), "%.*s", (int)(rest - 2 - name), name);

	const json_t *value = json_object_get(values, key);

	if (*at == '?' || *at == '^')
		return fill(is_set(value) == (*at == '?') ? out : NULL, rest, values);
	if (*at == '#') {
		for (size_t i = 0; out && i < json_array_size(value); i++)
			fill(out, rest, json_array_get(value, i));
		return fill(json_is_object(value) ? out : NULL, rest, value);
	}
	if (out && *at == '>')
		fill(out, template_of(key), values);
	else if (out && json_is_integer(value))
		fprintf(out, "%lld", json_integer_value(value));
	else if (out)
		markup_text(out, json_string_value(value) ?: "-");
	return rest;
}

/* Goes to the end of the template or of the section that `at` is in, and returns what follows.
 * Without `out`, it only skips. */
static const char *fill(FILE *out, const char *at, const json_t *values)
{
	while (*at && strcmp(at, "\n") != 0) {
		if (has_prefix(at, "{{/"))
			return strstr(at, "}}") + 2;
		if (has_prefix(at, "{{"))
			at = fill_tag(out, at + 2, values);
		else if (has_prefix(at, "\n\t"))
			at += 1 + strspn(at + 1, "\t");
		else if (out)
			fputc(*at++, out);
		else
			at++;
	}
	return at;
}

void markup_write(FILE *out, const char *file, json_t *values)
{
	fill(out, template_of(file), values);
	fputc('\n', out);
	json_decref(values);
}
