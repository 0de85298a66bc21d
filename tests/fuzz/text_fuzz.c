/* Text in any encoding becomes valid UTF-8 lines, or is refused. */
#include "base/text.h"
#include "fuzz/fuzz.h"

#include <assert.h>
#include <jansson.h>
#include <string.h>

static void make_seeds(void)
{
	static const char utf8[] = "\xef\xbb\xbf caf\xc3\xa9\xc2\xa0\r\n\xf0\x9f\x98\x80\rend";
	static const char windows[] = "caf\xe9 \x93quoted\x94\r\n";

	fuzz_add_seed(utf8, sizeof(utf8) - 1);
	fuzz_add_seed(windows, sizeof(windows) - 1);
	fuzz_add_seed("\xf6\xbe\x94\x83", 4); /* shaped like UTF-8, but past Unicode */
	fuzz_add_seed(u"\ufeffone \U0001f600\r\n", 18);
	fuzz_add_seed(U"\ufeffone \U0001f600\r\n", 32);
}

const struct fuzz_target fuzz_target = { .short_runs = 10000,
					 .max_bytes = 256,
					 .make_seeds = make_seeds };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct text text;

	if (text_read(&text, fuzz_file(data, size), 200, NULL))
		return 0;
	assert(strlen(text.data) == text.length);
	for (const char *line; (line = text_next_line(&text));) {
		json_t *valid = json_stringn(line, text_fit(line, strlen(line), size % 64));

		assert(valid && !strpbrk(line, "\r\n"));
		json_decref(valid);
	}
	text_release(&text);
	return 0;
}
