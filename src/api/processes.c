/* api/processes.c: starts and ends a test's fabric, and the programs on it. */
#include "api/api.h"
#include "base/clock.h"
#include "client/directory.h"
#include "proto/service/environment.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

/* The shell lists its variables. When we let go, or die, it ends what is left of its group. */
#define HOLDER_SCRIPT "env -0; printf '\\0'; read -r line; trap '' TERM; kill 0"
#define EXEC_SCRIPT "exec \"$@\""
#define VARIABLE_PREFIX "VERBFAB_"
#define SIGNAL_STATUS_BASE 128
#define LONGEST_TIMEOUT_S 1e9

struct error *api_error(void)
{
	static _Thread_local struct error last;

	return &last;
}

const char *verbfab_error(void)
{
	return api_error()->text;
}

uint64_t api_timeout_ns(double seconds)
{
	return seconds > 0 ? (uint64_t)(MIN(seconds, LONGEST_TIMEOUT_S) * (double)NS_PER_S) : 0;
}

void *api_keep(struct verbfab *fabric, void *memory)
{
	pthread_mutex_lock(&fabric->lock);

	void **kept =
		memory ? reallocarray(fabric->kept, fabric->kept_count + 1, sizeof(*kept)) : NULL;

	if (kept) {
		fabric->kept = kept;
		kept[fabric->kept_count++] = memory;
	}
	pthread_mutex_unlock(&fabric->lock);
	if (kept)
		return memory;
	free(memory);
	fail(api_error(), ENOMEM, "out of memory");
	return NULL;
}

static void add_words(json_t *list, const char *const words[])
{
	for (; words && *words; words++)
		json_array_append_new(list, json_string_nocheck(*words));
}

static char **list_words(const json_t *list)
{
	char **words = calloc(json_array_size(list) + 1, sizeof(*words));

	for (size_t i = 0; words && i < json_array_size(list); i++)
		words[i] = (char *)json_string_value(json_array_get(list, i));
	return words;
}

/* Once there is a holder, its VERBFAB_ variables take the place of ours. */
static json_t *own_variables(const struct verbfab *fabric)
{
	json_t *variables = json_copy(fabric->variables);

	for (char **entry = environ; entry && *entry; entry++)
		if (!fabric->holder || !has_prefix(*entry, VARIABLE_PREFIX))
			json_array_append_new(variables, json_string_nocheck(*entry));
	return variables;
}

/* Takes over `words` and `variables`. Of the three descriptors, one of -1 is /dev/null. */
static pid_t start_command(const struct verbfab *fabric, json_t *words, json_t *variables,
			   const int fds[3])
{
	posix_spawn_file_actions_t actions;
	posix_spawnattr_t attributes;
	sigset_t none, all;
	pid_t pid = 0;

	posix_spawn_file_actions_init(&actions);
	for (int i = STDERR_FILENO; i >= STDIN_FILENO; i--)
		if (fds[i] >= 0)
			posix_spawn_file_actions_adddup2(&actions, fds[i], i);
		else
			posix_spawn_file_actions_addopen(&actions, i, "/dev/null", O_RDWR, 0);
	sigemptyset(&none);
	sigfillset(&all);
	posix_spawnattr_init(&attributes);
	posix_spawnattr_setpgroup(&attributes, fabric->holder);
	posix_spawnattr_setsigmask(&attributes, &none);
	posix_spawnattr_setsigdefault(&attributes, &all);
	posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK |
						      POSIX_SPAWN_SETSIGDEF);

	const char *path = json_string_value(json_array_get(words, 0));
	char **arguments = list_words(words), **environment = list_words(variables);
	const int code =
		path && arguments && environment
			? posix_spawn(&pid, path, &actions, &attributes, arguments, environment)
			: ENOMEM;

	if (code)
		pid = fail(api_error(), code, "cannot run %.400s: %s", path, strerror(code));
	posix_spawnattr_destroy(&attributes);
	posix_spawn_file_actions_destroy(&actions);
	free(arguments);
	free(environment);
	json_decref(variables);
	json_decref(words);
	return pid;
}

static int find_command(char command[PATH_MAX])
{
	char library[PATH_MAX];
	Dl_info own;

	if (!dladdr((void *)find_command, &own) || !realpath(own.dli_fname, library))
		return fail(api_error(), ENOENT, "libverbfab cannot find its own file");
	(void)snprintf(command, PATH_MAX, "%s/bin/verbfab", dirname(dirname(library)));
	return 0;
}

/* Passes on what `verbfab run` has printed to the file, such as a seed, from `*relayed` on. A
 * failure's text becomes the error too. */
static void relay_messages(int file, off_t *relayed, int failure)
{
	char text[sizeof(api_error()->text)];
	ssize_t length;

	if (failure)
		fail(api_error(), failure, "`verbfab run` ended without a message");
	while ((length = pread(file, text, sizeof(text) - 1, *relayed)) > 0) {
		*relayed += length;
		(void)fwrite(text, 1, (size_t)length, stderr);
	}
	length = pread(file, text, sizeof(text) - 1, MAX(*relayed - (off_t)sizeof(text) + 1, 0));
	if (failure && length > 0)
		fail(api_error(), failure, "%.*s", (int)length - 1, text);
}

/* Reads what `env -0` prints, up to an empty entry, and keeps the entries with the prefix. */
static void read_variables(int fd, const char *prefix, json_t *variables)
{
	FILE *list = fdopen(fcntl(fd, F_DUPFD_CLOEXEC, 0), "r");
	char *entry = NULL;
	size_t room = 0;
	ssize_t length;

	while (list && (length = getdelim(&entry, &room, '\0', list)) != 1) {
		if (length < 0 && (feof(list) || errno != EINTR))
			break;
		clearerr(list);
		if (length > 0 && has_prefix(entry, prefix))
			json_array_append_new(variables, json_string_nocheck(entry));
	}
	free(entry);
	if (list)
		(void)fclose(list);
}

static bool find_directory(struct verbfab *fabric)
{
	read_variables(fabric->line, VARIABLE_PREFIX, fabric->variables);
	for (size_t i = 0; i < json_array_size(fabric->variables); i++) {
		const char *entry = json_string_value(json_array_get(fabric->variables, i));

		if (has_prefix(entry, ENV_FABRIC_DIR "="))
			fabric->directory = entry + sizeof(ENV_FABRIC_DIR);
	}
	return fabric->directory;
}

static int start_holder(struct verbfab *fabric, const char *choice, const char *const options[])
{
	json_t *words = json_array();
	int pair[2];

	fabric->messages = memfd_create("verbfab", MFD_CLOEXEC);
	if (fabric->messages < 0 || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair)) {
		json_decref(words);
		return fail(api_error(), errno, "cannot start a fabric: %m");
	}
	add_words(words, VERBFAB_WORDS(fabric->command, "run", choice));
	add_words(words, options);
	add_words(words, VERBFAB_WORDS("--", "/bin/sh", "-c", HOLDER_SCRIPT));

	const pid_t holder = start_command(fabric, words, own_variables(fabric),
					   (int[]){ pair[1], pair[1], fabric->messages });

	close(pair[1]);
	fabric->line = pair[0];
	fabric->holder = MAX(holder, 0);
	return holder < 0 ? holder : find_directory(fabric) ? 0 : -EINVAL;
}

static struct verbfab *hold(const char *choice, const char *const options[])
{
	struct verbfab *fabric = malloc(sizeof(*fabric));

	if (!fabric) {
		fail(api_error(), ENOMEM, "out of memory");
		return NULL;
	}
	*fabric = (struct verbfab){ .line = -1,
				    .messages = -1,
				    .variables = json_array(),
				    .lock = PTHREAD_MUTEX_INITIALIZER,
				    .programs = json_array() };
	if (find_command(fabric->command) == 0 && start_holder(fabric, choice, options) == 0) {
		relay_messages(fabric->messages, &fabric->relayed, 0);
		return fabric;
	}
	if (fabric->holder)
		fail(api_error(), EINVAL, "these options make `verbfab run` run nothing");
	verbfab_stop(fabric);
	return NULL;
}

struct verbfab *verbfab_start(const char *const options[])
{
	return hold("--private", options);
}

struct verbfab *verbfab_join(const char *const options[])
{
	return hold(NULL, options);
}

const char *verbfab_name(const struct verbfab *fabric)
{
	return directory_fabric_name(fabric->directory);
}

/* Returns the status as a shell gives it, or -errno. -EAGAIN means that the process still runs. */
static int await_end(pid_t pid, int flags)
{
	siginfo_t end = { 0 };

	while (waitid(P_PID, (id_t)pid, &end, WEXITED | flags))
		if (errno != EINTR)
			return fail(api_error(), errno,
				    "cannot wait for process %d: %m; leave SIGCHLD at its default, "
				    "and the waiting to libverbfab",
				    pid);
	if (!end.si_pid)
		return -EAGAIN;
	return end.si_status + (end.si_code == CLD_EXITED ? 0 : SIGNAL_STATUS_BASE);
}

static int end_holder(struct verbfab *fabric)
{
	/* A fork of the test may hold the line open, so closing it would not do. */
	shutdown(fabric->line, SHUT_WR);

	/* Until the holder is reaped, no stranger can get its group's number. */
	const int status = await_end(fabric->holder, WNOWAIT);

	if (status < 0)
		return status;
	kill(-fabric->holder, SIGKILL);
	await_end(fabric->holder, 0);
	relay_messages(fabric->messages, &fabric->relayed, status ? ECANCELED : 0);
	return status ? -ECANCELED : 0;
}

static void stop_program(pid_t program)
{
	if (await_end(program, WNOHANG | WNOWAIT) == -EAGAIN)
		kill(program, SIGSTOP);
}

static void kill_program(pid_t program)
{
	if (await_end(program, WNOHANG) == -EAGAIN) {
		kill(program, SIGKILL);
		await_end(program, 0);
	}
}

int verbfab_stop(struct verbfab *fabric)
{
	if (!fabric)
		return 0;
	/* All stop first, so that none sees its peer die. */
	for (size_t i = 0; i < json_array_size(fabric->programs); i++)
		stop_program((pid_t)json_integer_value(json_array_get(fabric->programs, i)));
	for (size_t i = 0; i < json_array_size(fabric->programs); i++)
		kill_program((pid_t)json_integer_value(json_array_get(fabric->programs, i)));

	const int status = fabric->holder ? end_holder(fabric) : 0;

	if (fabric->line >= 0)
		close(fabric->line);
	if (fabric->messages >= 0)
		close(fabric->messages);
	while (fabric->kept_count)
		free(fabric->kept[--fabric->kept_count]);
	free(fabric->kept);
	json_decref(fabric->programs);
	json_decref(fabric->variables);
	free(fabric);
	return status;
}

/* Asks a brief `verbfab run` for the environment that it gives to a program on the node. */
static int read_node_variables(const struct verbfab *fabric, const char *node, json_t *variables)
{
	const int list = memfd_create("verbfab", MFD_CLOEXEC);
	const int messages = memfd_create("verbfab", MFD_CLOEXEC);
	int status = list < 0 || messages < 0
			     ? fail(api_error(), errno, "cannot start a program: %m")
			     : 0;

	if (status == 0) {
		json_t *words = json_array();

		add_words(words,
			  VERBFAB_WORDS(fabric->command, "run", node ? "--node" : NULL, node));
		add_words(words, VERBFAB_WORDS("--", "/usr/bin/env", "-0"));

		const pid_t run = start_command(fabric, words, own_variables(fabric),
						(int[]){ -1, list, messages });

		status = run < 0 ? run : await_end(run, 0);
		relay_messages(messages, &(off_t){ 0 }, status > 0 ? EINVAL : 0);
		lseek(list, 0, SEEK_SET);
		read_variables(list, "", variables);
	}
	if (list >= 0)
		close(list);
	if (messages >= 0)
		close(messages);
	return status > 0 ? -EINVAL : status;
}

/* The program is our own child, so findings show its id, and SIGSTOP reaches it. A shell executes
 * it, because the preloaded library prepares the programs that cannot load it. */
pid_t verbfab_spawn_to(struct verbfab *fabric, const char *node, const char *const command[],
		       int output, int errors)
{
	if (!command || !command[0])
		return fail(api_error(), EINVAL, "the command is empty; name a program");

	json_t *variables = json_array();
	const int status = read_node_variables(fabric, node, variables);

	if (status) {
		json_decref(variables);
		return status;
	}

	json_t *words = json_array();

	add_words(words, VERBFAB_WORDS("/bin/sh", "-c", EXEC_SCRIPT, "verbfab"));
	add_words(words, command);

	/* The program's stderr is put in place first, so ours must not be where its output comes
	 * from. */
	const int copy =
		output == STDERR_FILENO ? fcntl(output, F_DUPFD_CLOEXEC, STDERR_FILENO) : -1;
	const pid_t program =
		start_command(fabric, words, variables, (int[]){ -1, MAX(copy, output), errors });

	if (copy >= 0)
		close(copy);
	pthread_mutex_lock(&fabric->lock);
	if (program > 0)
		json_array_append_new(fabric->programs, json_integer(program));
	pthread_mutex_unlock(&fabric->lock);
	return program;
}

pid_t verbfab_spawn(struct verbfab *fabric, const char *node, const char *const command[])
{
	return verbfab_spawn_to(fabric, node, command, STDOUT_FILENO, STDERR_FILENO);
}

static int reap_program(struct verbfab *fabric, pid_t program)
{
	int status = -ECHILD;

	pthread_mutex_lock(&fabric->lock);
	for (size_t i = 0; status == -ECHILD && i < json_array_size(fabric->programs); i++) {
		if (json_integer_value(json_array_get(fabric->programs, i)) != program)
			continue;
		status = await_end(program, WNOHANG);
		if (status != -EAGAIN)
			json_array_remove(fabric->programs, i);
	}
	pthread_mutex_unlock(&fabric->lock);
	if (status == -ECHILD)
		fail(api_error(), ECHILD,
		     "process %d is no program of this fabric, or has been waited for", program);
	return status;
}

int verbfab_finish(struct verbfab *fabric, pid_t program, double timeout)
{
	const uint64_t deadline_ns = clock_now_ns() + api_timeout_ns(timeout);
	int status;

	while ((status = reap_program(fabric, program)) == -EAGAIN) {
		if (clock_now_ns() >= deadline_ns)
			return fail(
				api_error(), ETIMEDOUT,
				"process %d still runs; `verbfab why --fabric %s` shows what it "
				"waits for",
				program, verbfab_name(fabric));
		nanosleep(&(struct timespec){ .tv_nsec = NS_PER_MS }, NULL);
	}
	return status;
}

int verbfab_run(struct verbfab *fabric, const char *node, const char *const command[],
		double timeout)
{
	const pid_t program = verbfab_spawn(fabric, node, command);
	const int status = program < 0 ? program : verbfab_finish(fabric, program, timeout);

	if (status != -ETIMEDOUT)
		return status;
	kill(program, SIGKILL);
	verbfab_finish(fabric, program, LONGEST_TIMEOUT_S);
	return fail(api_error(), ETIMEDOUT, "%.200s did not end within %g s, and was killed",
		    command[0], timeout);
}
