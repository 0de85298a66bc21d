#include "cli/draw/markup.h"

#include "base/printable.h"
#include "base/util.h"

static void put_character(FILE *out, const char *text)
{
	const struct character character = character_at(text);

	if (!character.is_printable)
		fputs("&#65533;", out);
	else if (strchr("<>&\"'", *text))
		fprintf(out, "&#%d;", *text);
	else
		fwrite(text, 1, character.length, out);
}

void markup_short_text(FILE *out, const char *text, size_t characters)
{
	const size_t head = characters / 2;
	size_t count = 0, index = 0;

	for (const char *c = text; *c; c += character_at(c).length)
		count++;
	for (const char *c = text; *c; c += character_at(c).length, index++)
		if (count <= characters || index < head || count - index < characters - head)
			put_character(out, c);
		else if (index == head)
			fputs("&#8230;", out);
}

void markup_text(FILE *out, const char *text)
{
	markup_short_text(out, text, SIZE_MAX);
}
