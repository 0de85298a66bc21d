/* cli/main.c: the entry point of the verbfab command. */
#include "base/error.h"
#include "cli/command.h"
#include "cli/progress.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Keeps our sockets off a closed standard stream. A program that we run still finds it closed. */
static void reserve_standard_streams(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	if (fd >= 0)
		close(fd);
}

static void do_nothing(int number UNUSED)
{
}

/* A write past `ulimit -f` must fail and be explained. Unlike SIG_IGN, a handler ends at exec. */
static void survive_size_limit(void)
{
	if (signal(SIGXFSZ, do_nothing) == SIG_IGN)
		(void)signal(SIGXFSZ, SIG_IGN);
}

/* Jansson and its callers would go on with parts missing. */
static void *allocate_json(size_t bytes)
{
	void *memory = malloc(bytes);

	if (memory)
		return memory;
	log_warning("out of memory; %s", shortage_remedy(ENOMEM));
	_exit(EXIT_FAILURE);
}

static int run_command(const struct command *command, char **words, struct error *err)
{
	struct arguments arguments;
	int status = arguments_parse(command, words, &arguments, err);

	if (status == 0 && arguments.wants_help)
		help_print_command(command);
	else if (status == 0)
		status = command->run(&arguments, err);
	arguments_release(&arguments);
	return status;
}

static int dispatch(char **words, struct error *err)
{
	if (!words[0])
		return fail(err, EINVAL, "no command was given; `verbfab --help` lists them");
	if (strcmp(words[0], "--version") == 0) {
		puts("verbfab " VERBFAB_VERSION);
		return 0;
	}

	const bool wants_help = strcmp(words[0], "--help") == 0 || strcmp(words[0], "-h") == 0 ||
				strcmp(words[0], "help") == 0;
	const char *name = words[wants_help];

	if (!name) {
		help_print_overview();
		return 0;
	}

	const struct command *command = command_find(name);

	if (!command)
		return fail(err, EINVAL, "\"%s\" is not a command%s; `verbfab --help` lists them",
			    name, name[0] == '-' ? ", and options follow the command" : "");
	if (!wants_help)
		return run_command(command, words + 1, err);
	help_print_command(command);
	return 0;
}

int main(int argc, char **argv)
{
	struct error err = { 0 };

	reserve_standard_streams();
	survive_size_limit();
	json_set_alloc_funcs(allocate_json, free);

	int status = dispatch(argv + (argc > 0), &err);

	progress_end();
	if (status >= 0 && (fflush(stdout) || ferror(stdout)))
		status = fail(&err, EIO, "cannot write the output: %s", strerror(errno));
	if (status >= 0)
		return status;
	log_warning("%s", err.text);
	return status == -EINVAL ? EXIT_MISTAKE : EXIT_FAILURE;
}
