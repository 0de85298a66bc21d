/* cli/commands/sweep.c: fails each kind of call that a command makes, and lists what that broke. */

#include "base/clock.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "client/directory.h"
#include "client/options.h"
#include "fault/rule.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/types.h>
#include <sys/wait.h>
#include <unistd.h>

#define PLAIN_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=./:,@%"

/* A script's lines and tabs may stand in plain quotes, which every shell reads. */
static bool needs_escapes(const char *word)
{
	for (; *word; word += character_at(word).length)
		if (!character_at(word).is_printable && *word != '\n' && *word != '\t')
			return true;
	return false;
}

/* Only this form can say any byte in printable ones. */
static void put_escaped(FILE *line, const char *word)
{
	(void)fputs("$'", line);
	for (; *word; word++)
		if (*word == ' ' || strchr(PLAIN_CHARACTERS, *word))
			(void)fputc(*word, line);
		else
			(void)fprintf(line, "\\%03o", (uint8_t)*word);
	(void)fputc('\'', line);
}

static void put_quoted(FILE *line, const char *word)
{
	const char *quote = *word && !word[strspn(word, PLAIN_CHARACTERS)] ? "" : "'";

	(void)fputs(quote, line);
	for (; *word; word++)
		(void)(*word == '\'' ? fputs("'\\''", line) : fputc(*word, line));
	(void)fputs(quote, line);
}

/* Takes over `words`, a list of strings of any bytes. NULL without memory. */
static json_t *shell_line(json_t *words)
{
	char *text = NULL;
	size_t length;
	FILE *line = open_memstream(&text, &length);

	for (size_t i = 0; line && i < json_array_size(words); i++) {
		const char *word = json_string_value(json_array_get(words, i));

		(void)fputs(i ? " " : "", line);
		(needs_escapes(word) ? put_escaped : put_quoted)(line, word);
	}

	json_t *result = line && fclose(line) == 0 ? json_string_nocheck(text) : NULL;

	free(text);
	json_decref(words);
	return result;
}

/* A trial is one unattended run of the command, for a limited time, which leaves nothing behind. */
struct trial {
	char **words;	     /* verbfab's own arguments, from its name on */
	uint64_t timeout_ns; /* or TIME_NEVER */
	pid_t spared;	     /* a child of ours that is no part of the trial */
	int output;	     /* takes its stdout and stderr */

	bool hung;
	int ending; /* as from waitpid */
};

static _Noreturn void become_trial(const struct trial *trial, const sigset_t *mask)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A script's `kill 0` must not reach us. */
	setsid();
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	sigprocmask(SIG_SETMASK, mask, NULL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(trial->output, STDOUT_FILENO);
	dup2(trial->output, STDERR_FILENO);
	execv("/proc/self/exe", trial->words);
	_exit(EXIT_FAILURE);
}

/* As their reaper we inherit the children of each that ends. Returns whether there were any. */
static bool end_children(pid_t spared)
{
	FILE *list = fopen("/proc/thread-self/children", "re");
	bool found = false;
	char word[16];

	while (list && fscanf(list, "%15s", word) == 1) {
		const pid_t child = (pid_t)strtol(word, NULL, 10);

		if (child != spared && child > 0 && kill(child, SIGKILL) == 0)
			found |= waitpid(child, NULL, 0) > 0;
	}
	if (list)
		(void)fclose(list);
	return found;
}

static int await(struct trial *trial, pid_t child, const sigset_t *signals, struct error *err)
{
	const uint64_t start_ns = clock_now_ns();

	while (waitpid(child, &trial->ending, WNOHANG) == 0) {
		const uint64_t spent_ns = clock_now_ns() - start_ns;

		trial->hung = spent_ns >= trial->timeout_ns;
		if (trial->hung)
			break;

		const uint64_t wait_ns = MIN(trial->timeout_ns - spent_ns, NS_PER_S - 1);
		const int number =
			sigtimedwait(signals, NULL, &(struct timespec){ 0, (long)wait_ns });

		if (number > 0 && number != SIGCHLD)
			return fail(err, EINTR, "interrupted by SIG%s", sigabbrev_np(number));
	}
	return 0;
}

/* Blocking such a signal would let it through, as under nohup. */
static bool is_ignored(int number)
{
	struct sigaction action;

	return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

/* Returns 0, or -errno, which is -EINTR if we were told to end. */
static int trial_run(struct trial *trial, struct error *err)
{
	static const int heard[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	sigset_t signals, mask;

	sigemptyset(&signals);
	(void)signal(SIGCHLD, SIG_DFL);
	for (size_t i = 0; i < ARRAY_SIZE(heard); i++)
		if (!is_ignored(heard[i]))
			sigaddset(&signals, heard[i]);
	sigprocmask(SIG_BLOCK, &signals, &mask);
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	const pid_t child = fork();

	if (child == 0)
		become_trial(trial, &mask);

	const int status = child < 0 ? fail(err, errno, "cannot start a run: %s", strerror(errno))
				     : await(trial, child, &signals, err);

	if (child > 0)
		kill(-child, SIGKILL);
	while (end_children(trial->spared))
		;
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return status;
}

#define LEAST_TIMEOUT_NS (5 * NS_PER_S)
#define TIMEOUT_IN_CLEAN_RUNS 5

struct sweep {
	const struct arguments *arguments;
	json_t *options; /* the user's, with a seed if their rules need one */
	uint64_t timeout_ns;
	bool made[VERB_COUNT];
};

static void add_word(json_t *words, const char *word)
{
	json_array_append_new(words, json_string_nocheck(word));
}

/* Returns the words of the `run` on that fabric, or on a private one. */
static json_t *run_words(const struct sweep *sweep, const char *fabric, const json_t *options)
{
	json_t *words = json_pack("[sss]", "verbfab", "run", fabric ? "--fabric" : "--private");

	if (fabric)
		add_word(words, fabric);
	if (sweep->arguments->node)
		json_array_append_new(words, json_sprintf("--node=%s", sweep->arguments->node));
	for (size_t i = 0; i < json_array_size(options); i++) {
		const char *name = "", *text = "";

		json_unpack(json_array_get(options, i), "[ss]", &name, &text);
		json_array_append_new(words, json_sprintf("--%s", name));
		if (*text)
			add_word(words, text);
	}
	add_word(words, "--");
	for (char **word = sweep->arguments->operands; *word; word++)
		add_word(words, *word);
	return words;
}

static int try_on(const struct sweep *sweep, const struct client *fabric, struct trial *trial,
		  struct error *err)
{
	json_t *words = run_words(sweep, directory_fabric_name(fabric->path), NULL);
	int status;

	trial->words = calloc(json_array_size(words) + 1, sizeof(char *));
	trial->timeout_ns = sweep->timeout_ns;
	trial->spared = fabric->service_child;
	for (size_t i = 0; trial->words && i < json_array_size(words); i++)
		trial->words[i] = (char *)json_string_value(json_array_get(words, i));
	status = trial->words ? trial_run(trial, err) : fail(err, ENOMEM, "out of memory");
	free(trial->words);
	json_decref(words);
	return status;
}

/* We hold the fabric, so that its rules' counts outlive the command. */
static int try_with(const struct sweep *sweep, json_t *options, struct trial *trial,
		    json_t **listing, struct error *err)
{
	const struct arguments private = { .is_private = true,
					   .node = sweep->arguments->node,
					   .fabric_options = json_copy(options) };
	struct client fabric;
	json_t *reply = NULL;
	int status = command_open_client(&fabric, &private, err);

	if (status == 0)
		status = client_join(&fabric, private.node, &reply, err);
	if (status == 0)
		status = try_on(sweep, &fabric, trial, err);
	if (status == 0 && listing)
		status = client_call(&fabric, "fault_list", NULL, listing, err);
	client_close(&fabric);
	json_decref(private.fabric_options);
	json_decref(reply);
	return status;
}

static json_t *rule_for(enum verb verb, const char *selectors)
{
	return json_sprintf("fail verb=%s errno=%s%s", verb_table[verb].name,
			    verb_table[verb].usual_errno, selectors);
}

static void note_calls(struct sweep *sweep, const json_t *listing)
{
	const json_t *rules = json_object_get(listing, "rules");

	for (enum verb verb = VERB_NONE + 1; verb < VERB_COUNT; verb++)
		sweep->made[verb] = output_number(json_array_get(rules, verb - 1), "matched") > 0;
	if (json_array_size(rules) >= VERB_COUNT)
		json_array_append_new(
			sweep->options,
			json_pack("[so]", "seed",
				  json_sprintf("%lld", output_number(listing, "seed"))));
}

static int refuse_unclean(const struct trial *trial, struct error *err)
{
	char text[BUFSIZ];
	ssize_t length;

	progress_end();
	for (off_t at = 0; (length = pread(trial->output, text, sizeof(text), at)) > 0;
	     at += length)
		(void)fwrite(text, 1, (size_t)length, stderr);
	return fail(err, ECANCELED,
		    "the command %s even when no call fails; make it pass under `verbfab run "
		    "--private` first",
		    trial->hung ? "outlasts --timeout" : "fails");
}

/* Rules that never fire count the calls. */
static int run_cleanly(struct sweep *sweep, struct error *err)
{
	struct trial trial = { .output = memfd_create("output", MFD_CLOEXEC) };
	json_t *options = json_array(), *listing = NULL;
	const uint64_t start_ns = clock_now_ns();

	for (enum verb verb = VERB_NONE + 1; verb < VERB_COUNT; verb++)
		json_array_append_new(options,
				      json_pack("[so]", FAULT_OPTION, rule_for(verb, " rate=0")));
	json_array_extend(options, sweep->options);

	int status = try_with(sweep, options, &trial, &listing, err);

	if (status == 0 && (trial.hung || trial.ending))
		status = refuse_unclean(&trial, err);
	note_calls(sweep, listing);
	if (sweep->timeout_ns == TIME_NEVER)
		sweep->timeout_ns =
			LEAST_TIMEOUT_NS + TIMEOUT_IN_CLEAN_RUNS * (clock_now_ns() - start_ns);
	close(trial.output);
	json_decref(listing);
	json_decref(options);
	return status;
}

/* Returns the signal that the command crashed with, or 0. A script tells of its child's crash in
 * its status. */
static int crash_signal(int ending)
{
	if (WIFSIGNALED(ending))
		return WTERMSIG(ending);

	const int number = WEXITSTATUS(ending) - EXIT_SIGNAL_BASE;
	const bool is_crash = number == SIGSEGV || number == SIGABRT || number == SIGBUS ||
			      number == SIGILL || number == SIGFPE || number == SIGTRAP;

	return is_crash ? number : 0;
}

static json_t *describe_ending(const struct trial *trial)
{
	const int number = crash_signal(trial->ending);

	if (trial->hung)
		return json_pack("{ss}", "outcome", "hung");
	if (number)
		return json_pack("{ss so}", "outcome", "crashed", "signal",
				 json_sprintf("SIG%s", sigabbrev_np(number) ?: "RT"));
	return json_pack("{ss si}", "outcome", trial->ending ? "failed" : "passed", "status",
			 WEXITSTATUS(trial->ending));
}

static int run_failing(const struct sweep *sweep, enum verb verb, json_t *runs, struct error *err)
{
	struct trial trial = { .output = open("/dev/null", O_WRONLY | O_CLOEXEC) };
	json_t *options = json_copy(sweep->options), *rule = rule_for(verb, "");

	json_array_append_new(options, json_pack("[sO]", FAULT_OPTION, rule));

	const int status = try_with(sweep, options, &trial, NULL, err);
	json_t *run = json_pack("{ss so so}", "verb", verb_table[verb].name, "rule", rule,
				"command", shell_line(run_words(sweep, NULL, options)));

	json_object_update_new(run, describe_ending(&trial));
	json_array_append_new(runs, run);
	close(trial.output);
	json_decref(options);
	return status;
}

static json_int_t count_runs(const json_t *runs, const char *outcome)
{
	json_int_t count = 0;

	for (size_t i = 0; i < json_array_size(runs); i++)
		count += output_is(json_array_get(runs, i), "outcome", outcome);
	return count;
}

static void print_sweep(json_t *result)
{
	json_t *runs = json_object_get(result, "runs"), *run;
	size_t i;

	json_array_foreach(runs, i, run) {
		if (output_is(run, "outcome", "crashed"))
			printf("crashed with %s", output_text(run, "signal"));
		else if (output_is(run, "outcome", "hung"))
			printf("hung");
		else
			continue;
		printf(" when %s failed:\n  %s\n", output_text(run, "verb"),
		       output_text(run, "command"));
	}
	printf("kinds of call: %zu, crashed: %lld, hung: %lld\n", json_array_size(runs),
	       output_number(result, "crashed"), output_number(result, "hung"));
}

static int run_all(struct sweep *sweep, json_t *runs, struct error *err)
{
	progress_stage("running with no call failing");

	int status = run_cleanly(sweep, err);

	for (enum verb verb = VERB_NONE + 1; status == 0 && verb < VERB_COUNT; verb++) {
		if (!sweep->made[verb])
			continue;
		progress_stage("running with a failing %s", verb_table[verb].name);
		status = run_failing(sweep, verb, runs, err);
	}
	if (status == 0 && !json_array_size(runs))
		log_warning("the command made no call that can fail, so nothing was tested");
	return status;
}

static int run(const struct arguments *arguments, struct error *err)
{
	const char *timeout = arguments_value(arguments, "timeout");
	struct sweep sweep = { arguments, arguments->fabric_options, .timeout_ns = TIME_NEVER };

	if (!arguments->operands[0])
		return fail(err, EINVAL, "`sweep` needs a command, as in `%s`",
			    command_sweep.example);
	if (arguments_value(arguments, "capture"))
		return fail(
			err, EINVAL,
			"`sweep` makes many fabrics; add --capture to a command that it prints");
	if (timeout && arguments_read_time("timeout", timeout, &sweep.timeout_ns, err))
		return -EINVAL;

	json_t *runs = json_array();
	const int status = run_all(&sweep, runs, err);
	const json_int_t crashed = count_runs(runs, "crashed"), hung = count_runs(runs, "hung");

	if (status == 0)
		output_print_as_is(
			arguments,
			json_pack("{sI sI sO}", "crashed", crashed, "hung", hung, "runs", runs),
			print_sweep);
	json_decref(runs);
	return status ?: crashed || hung ? EXIT_FAILURE : EXIT_SUCCESS;
}

static const struct command_option sweep_options[] = {
	OPTION_NODE,   OPTION_CAPTURE,
	OPTION_FAULTS, { "timeout", "TIME", .help = "count a run as hung after this long" },
	OPTION_JSON,   { 0 },
};

const struct command command_sweep = {
	.name = "sweep",
	.usage = "[--node NAME] [FABRIC OPTIONS] [--timeout TIME] [--json] -- COMMAND...",
	.summary = "Fail each kind of call that a program makes, and list crashes and hangs.",
	.example = "verbfab sweep -- ./my-test",
	.options = sweep_options,
	.fabric_options = FABRIC_OPTIONS_ALL,
	.operands = OPERANDS_PROGRAM,
	.run = run,
};
