#include "cli/draw/markup.h"

#include "base/util.h"

static size_t character_length(const char *text)
{
	size_t length = 1;

	while ((text[length] & 0xc0) == 0x80)
		length++;
	return length;
}

static void put_character(FILE *out, const char *text)
{
	const uint8_t first = (uint8_t)text[0];

	/* XML forbids U+FFFE and U+FFFF too. */
	if (first < ' ' || first == 0x7f || (first == 0xc2 && (uint8_t)text[1] < 0xa0) ||
	    has_prefix(text, "\xef\xbf\xbe") || has_prefix(text, "\xef\xbf\xbf"))
		fputs("&#65533;", out);
	else if (strchr("<>&\"'", first))
		fprintf(out, "&#%d;", first);
	else
		fwrite(text, 1, character_length(text), out);
}

void markup_short_text(FILE *out, const char *text, size_t characters)
{
	const size_t head = characters / 2;
	size_t count = 0, index = 0;

	for (const char *c = text; *c; c += character_length(c))
		count++;
	for (const char *c = text; *c; c += character_length(c), index++)
		if (count <= characters || index < head || count - index < characters - head)
			put_character(out, c);
		else if (index == head)
			fputs("&#8230;", out);
}

void markup_text(FILE *out, const char *text)
{
	markup_short_text(out, text, SIZE_MAX);
}
