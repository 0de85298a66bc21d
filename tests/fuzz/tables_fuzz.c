/* `verbfab route --tables` takes any subnet list and tables. A form feed parts the two. */
#include "base/text.h"
#include "cli/commands/route/route.h"
#include "fuzz/commands.h"
#include "fuzz/fuzz.h"

#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

static void add_dump(const char *command)
{
	struct text list, tables;
	char *seed;

	if (commands_run(command) < 0 || text_read(&list, SUBNET_LIST_FILE, 1 << 20, NULL) ||
	    text_read(&tables, UNICAST_FILE, 1 << 20, NULL) ||
	    asprintf(&seed, "%s\f%s", list.data, tables.data) < 0)
		abort();
	fuzz_add_seed(seed, strlen(seed));
	free(seed);
	text_release(&list);
	text_release(&tables);
}

static void make_seeds(void)
{
	add_dump("route ring:1 --dump .");
	add_dump("route ring:3 --dump .");
	add_dump("route ring:5 --engine minhop --dump .");
}

const struct fuzz_target fuzz_target = {
	.short_runs = 600, .max_bytes = 12288, .set_up = commands_set_up, .make_seeds = make_seeds
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const commands[] = {
		"route --tables .",
		"route --tables . --json",
		"route ring:3 --tables . --json",
		"route --tables . --without ring-0:2",
	};

	commands_write_pair(SUBNET_LIST_FILE, UNICAST_FILE, data, size);
	commands_run(commands[size % ARRAY_SIZE(commands)]);
	return 0;
}
