#include "fuzz/commands.h"

#include "cli/command.h"

#include <assert.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define WORDS_MAX 16

void commands_set_up(void)
{
	char folder[PATH_MAX];

	snprintf(folder, sizeof(folder), "%s/verbfab-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	if (!mkdtemp(folder) || chdir(folder))
		abort();
}

/* Without O_TRUNC, after which ext4 writes to the disk at each close. */
void commands_write(const char *name, const void *data, size_t size)
{
	const int fd = open(name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0 || write(fd, data, size) != (ssize_t)size || ftruncate(fd, (off_t)size))
		abort();
	close(fd);
}

void commands_write_pair(const char *first, const char *second, const void *data, size_t size)
{
	const char *start = data, *cut = memchr(data, '\f', size) ?: start + size;

	commands_write(first, start, (size_t)(cut - start));
	commands_write(second, cut, size - (size_t)(cut - start));
}

static int run_checking_json(const struct command *command, const struct arguments *arguments)
{
	FILE *const real = stdout;
	struct error err = { 0 };
	char *output;
	size_t length;

	stdout = open_memstream(&output, &length);
	assert(stdout);

	const int status = command->run(arguments, &err);

	fclose(stdout);
	stdout = real;
	assert(status >= 0 || err.text[0]);
	if (arguments->wants_json && status >= 0) {
		json_t *result = json_loadb(output, length, JSON_DECODE_INT_AS_REAL, NULL);

		assert(result);
		json_decref(result);
	}
	free(output);
	return status;
}

int commands_run(const char *line)
{
	char *copy = strdup(line), *rest = copy, *words[WORDS_MAX + 1] = { NULL };
	const struct command *command = command_find(strsep(&rest, " "));
	struct arguments arguments;

	for (size_t i = 0; i < WORDS_MAX; i++)
		words[i] = strsep(&rest, " ");
	if (arguments_parse(command, words, &arguments, &(struct error){ 0 }))
		abort();

	const int status = run_checking_json(command, &arguments);

	arguments_release(&arguments);
	free(copy);
	return status;
}
