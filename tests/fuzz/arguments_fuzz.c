/* Any command line, with a word on each line, is refused or gives options that the service takes.
 * No command is run. */
#include "cli/command.h"
#include "client/options.h"
#include "fuzz/commands.h"
#include "fuzz/fuzz.h"
#include "service/control/commands.h"

#include <assert.h>

#define BYTES_MAX 1024

const struct fuzz_target fuzz_target = { .short_runs = 3000,
					 .max_bytes = BYTES_MAX,
					 .set_up = commands_set_up };

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char text[BYTES_MAX + 1] = "", *rest = text, *words[BYTES_MAX + 1] = { NULL };
	struct fabric_options options = { 0 };
	struct arguments arguments;
	struct error err = { 0 };

	/* So that the files that options name lie within our folder. */
	for (size_t i = 0; i < MIN(size, BYTES_MAX); i++)
		text[i] = data[i] == '/' ? '_' : (char)data[i];

	const struct command *command = command_find(strsep(&rest, "\n"));

	if (!command)
		return 0;
	for (size_t i = 0; rest; i++)
		words[i] = strsep(&rest, "\n");
	if (arguments_parse(command, words, &arguments, &err) ||
	    fabric_options_apply(&options, arguments.fabric_options, &err) ||
	    fabric_options_check_new(&options, &err))
		assert(err.text[0]);
	else
		json_decref(fabric_options_describe(&options));
	arguments_release(&arguments);
	return 0;
}
