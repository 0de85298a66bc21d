/* cli/commands/sweep/sweep.c: runs a command once for each fault that could hit it, and lists what
 * that broke. */

#include "base/clock.h"
#include "base/crashes.h"
#include "base/error.h"
#include "base/scheduling.h"
#include "cli/commands/sweep/plan.h"
#include "cli/commands/sweep/trial.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/shell.h"
#include "cli/symbols.h"
#include "client/options.h"
#include "fault/faults.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define LEAST_TIMEOUT_NS (5 * NS_PER_S)
#define TIMEOUT_IN_CLEAN_RUNS 5
#define MOST_JOBS 256
#define MOST_UNASKED_JOBS 16

struct sweep {
	const struct arguments *arguments;
	json_t *options; /* the user's, with a seed if their rules need one */
	uint64_t timeout_ns, jobs, clean_ns;
	struct trial_result clean;
	json_t *runs;
	json_t *disturbed; /* gets the runs that went wrong without their fault; may be NULL */
};

static int refuse_unclean(const struct trial *trial, struct error *err)
{
	const struct trial_result *result = &trial->result;

	progress_end();
	(void)fwrite(trial->output, 1, trial->output_bytes, stderr);
	return fail(err, ECANCELED,
		    "the command %s even when no call fails; make it pass under `verbfab run "
		    "--private%s` first",
		    result->hung     ? "outlasts --timeout"
		    : result->ending ? "fails"
				     : "has findings",
		    result->findings ? " --check=strict" : "");
}

/* Runs that share a processor take longer. */
static uint64_t choose_timeout(const struct sweep *sweep)
{
	const uint64_t processors = scheduling_count_processors();

	return LEAST_TIMEOUT_NS + TIMEOUT_IN_CLEAN_RUNS * sweep->clean_ns *
					  ((sweep->jobs + processors - 1) / processors);
}

/* Learns the call sites, and plans the other runs. */
static int run_cleanly(struct sweep *sweep, struct error *err)
{
	json_t *found = NULL;
	struct trial trial = { sweep->arguments, sweep->options, sweep->timeout_ns,
			       .sites = &found };
	const uint64_t start_ns = clock_now_ns();
	int status = trial_run(&trial, err);

	sweep->clean = trial.result;
	sweep->clean_ns = clock_now_ns() - start_ns;
	if (status == 0 && (trial.result.hung || trial.result.ending || trial.result.findings))
		status = refuse_unclean(&trial, err);
	if (sweep->timeout_ns == TIME_NEVER)
		sweep->timeout_ns = choose_timeout(sweep);
	if (json_object_get(found, "random_seed"))
		json_array_append_new(
			sweep->options,
			json_pack("[so]", "seed",
				  json_sprintf("%lld", output_number(found, "random_seed"))));
	sweep->runs = plan_runs(json_object_get(found, "sites"));
	if (json_array_size(json_object_get(found, "sites")) == FAULTS_MAX_SITES)
		log_warning("only the first %d call sites are tried; sweep a smaller test",
			    FAULTS_MAX_SITES);
	json_decref(found);
	return status;
}

static json_t *options_for(const struct sweep *sweep, const json_t *run)
{
	json_t *options = json_copy(sweep->options);

	if (json_object_get(run, "rule"))
		json_array_append_new(
			options, json_pack("[sO]", FAULT_OPTION, json_object_get(run, "rule")));
	return options;
}

/* Returns the signal that ended the command, or 0. A script tells of its child's crash in its
 * status. */
static int ending_signal(const struct trial_result *result)
{
	const int number = WEXITSTATUS(result->ending) - EXIT_SIGNAL_BASE;

	if (WIFSIGNALED(result->ending))
		return WTERMSIG(result->ending);
	return signal_is_crash(number) ? number : 0;
}

static bool is_handled(const struct sweep *sweep, const struct trial_result *result, int number)
{
	return number == SIGABRT && !result->is_corrupt &&
	       arguments_value(sweep->arguments, "allow-abort");
}

/* Returns the signal of a crash in any process, or 0. Crashes that the clean run had too are part
 * of the test. */
static int crash_signal(const struct sweep *sweep, const struct trial_result *result)
{
	const int own = ending_signal(result);

	if (own && !is_handled(sweep, result, own))
		return own;
	for (int number = 1; number < NSIG; number++)
		if (result->crashes[number] > sweep->clean.crashes[number] &&
		    !is_handled(sweep, result, number))
			return number;
	return 0;
}

static json_t *describe_ending(const struct sweep *sweep, const struct trial_result *result)
{
	const int number = crash_signal(sweep, result);

	if (number)
		return json_pack("{ss so}", "outcome", "crashed", "signal",
				 json_sprintf("SIG%s", sigabbrev_np(number) ?: "RT"));
	if (result->hung)
		return json_pack("{ss}", "outcome", "hung");
	return json_pack("{ss si}", "outcome", result->ending ? "failed" : "passed", "status",
			 WIFSIGNALED(result->ending) ? EXIT_SIGNAL_BASE + WTERMSIG(result->ending)
						     : WEXITSTATUS(result->ending));
}

/* A process that makes one run. This lies in memory that it shares with us. */
struct worker {
	pid_t pid; /* 0 while the place is free */
	json_t *run;
	int status; /* the worker writes these three */
	struct error err;
	struct trial_result result;
};

static _Noreturn void work(const struct sweep *sweep, struct worker *worker, const sigset_t *mask)
{
	struct trial trial = { sweep->arguments, options_for(sweep, worker->run),
			       .timeout_ns = sweep->timeout_ns };

	/* The thread that draws our progress may have held its lock at the fork. */
	log_before_warning = NULL;
	prctl(PR_SET_PDEATHSIG, SIGTERM);
	sigprocmask(SIG_SETMASK, mask, NULL);

	const int status = trial_run(&trial, &worker->err);

	worker->result = trial.result;
	worker->status = status;
	_exit(EXIT_SUCCESS);
}

static int worker_start(const struct sweep *sweep, struct worker *worker, json_t *run,
			const sigset_t *mask, struct error *err)
{
	worker->run = run;
	worker->status = fail(&worker->err, EINTR, "the run with \"%s\" was killed from outside",
			      output_text(run, "rule"));

	const pid_t pid = fork();

	if (pid == 0)
		work(sweep, worker, mask);
	worker->pid = MAX(pid, 0);
	return pid < 0 ? fail(err, errno, "cannot start a run: %s; lower --jobs", strerror(errno))
		       : 0;
}

static void worker_finish(const struct sweep *sweep, struct worker *worker)
{
	json_t *options = options_for(sweep, worker->run);

	json_object_set_new(worker->run, "command",
			    shell_line(trial_words(sweep->arguments, options)));
	json_object_del(worker->run, "signal");
	json_object_del(worker->run, "status");
	json_object_update_new(worker->run, describe_ending(sweep, &worker->result));
	json_object_set_new(worker->run, "findings",
			    json_integer(plan_counts_findings(worker->run)
						 ? (json_int_t)worker->result.findings
						 : 0));
	if (worker->result.missed && !output_is(worker->run, "outcome", "passed") &&
	    sweep->disturbed)
		json_array_append(sweep->disturbed, worker->run);
	json_decref(options);
	worker->pid = 0;
}

static int run_workers(const struct sweep *sweep, struct worker *workers, struct error *err)
{
	const size_t count = json_array_size(sweep->runs);
	size_t started = 0, finished = 0;
	sigset_t signals, mask;
	int status = 0, number = 0;

	trial_block_signals(&signals, &mask);
	do {
		if (number > 0 && number != SIGCHLD)
			status = fail(err, EINTR, "interrupted by SIG%s", sigabbrev_np(number));
		for (struct worker *at = workers; at < workers + sweep->jobs; at++) {
			if (at->pid && number > 0 && number != SIGCHLD)
				kill(at->pid, number);
			if (at->pid && waitpid(at->pid, NULL, WNOHANG)) {
				if (status == 0 && (status = at->status))
					*err = at->err;
				worker_finish(sweep, at);
				progress_count(++finished, count);
			}
			if (at->pid || status || started == count)
				continue;
			status = worker_start(sweep, at, json_array_get(sweep->runs, started),
					      &mask, err);
			started += status == 0;
		}
	} while (finished < started && (number = sigwaitinfo(&signals, NULL)));
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return status;
}

static int make_runs(const struct sweep *sweep, struct error *err)
{
	const size_t bytes = sweep->jobs * sizeof(struct worker);
	struct worker *workers =
		mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	if (workers == MAP_FAILED)
		return fail(err, ENOMEM, "out of memory");

	const int status = run_workers(sweep, workers, err);

	munmap(workers, bytes);
	return status;
}

static bool is_listed(const json_t *run)
{
	return output_is(run, "outcome", "crashed") || output_is(run, "outcome", "hung") ||
	       output_number(run, "findings");
}

/* Takes a job for each processor if the command passes beside itself, which one with a fixed TCP
 * port or file does not. */
static int choose_jobs(struct sweep *sweep, struct error *err)
{
	struct sweep probe = *sweep;
	bool is_sociable = true;
	json_t *run;
	size_t i;

	probe.jobs = MIN(scheduling_count_processors(), MOST_UNASKED_JOBS);
	if (probe.jobs == 1 || json_array_size(sweep->runs) <= 2)
		return 0;
	probe.timeout_ns = MIN(sweep->timeout_ns, NS_PER_S + 2 * sweep->clean_ns);
	probe.runs = json_array();
	for (i = 0; i < probe.jobs; i++)
		json_array_append_new(probe.runs, json_object());
	progress_stage("running %ju at once with no call failing", (uintmax_t)probe.jobs);

	const int status = make_runs(&probe, err);

	json_array_foreach(probe.runs, i, run)
		is_sociable &= output_is(run, "outcome", "passed") && !is_listed(run);
	json_decref(probe.runs);
	if (is_sociable) {
		sweep->jobs = probe.jobs;
		sweep->disturbed = json_array();
	}
	return status;
}

/* The runs have got in each other's way after all, so no verdict against the command stands. */
static int repeat_alone(const struct sweep *sweep, struct error *err)
{
	struct sweep again = *sweep;
	json_t *run, *disturbed;
	size_t i, j;

	again.jobs = 1;
	again.disturbed = NULL;
	again.runs = json_array();
	json_array_foreach(sweep->runs, i, run) {
		bool is_doubtful = is_listed(run);

		json_array_foreach(sweep->disturbed, j, disturbed)
			is_doubtful |= disturbed == run;
		if (is_doubtful)
			json_array_append(again.runs, run);
	}
	progress_stage("trying %zu faults again, one at a time", json_array_size(again.runs));

	const int status = make_runs(&again, err);

	json_decref(again.runs);
	return status;
}

static int run_planned(struct sweep *sweep, struct error *err)
{
	int status = arguments_value(sweep->arguments, "jobs") ? 0 : choose_jobs(sweep, err);

	if (status)
		return status;
	if (!json_array_size(sweep->runs))
		log_warning("the command made no call that can fail, so nothing was tested");
	progress_stage("trying %zu faults", json_array_size(sweep->runs));
	status = make_runs(sweep, err);
	return status || !json_array_size(sweep->disturbed) ? status : repeat_alone(sweep, err);
}

static void print_run(const json_t *run)
{
	const long long findings = output_number(run, "findings");

	if (output_is(run, "outcome", "crashed"))
		printf("crashed with %s", output_text(run, "signal"));
	else if (output_is(run, "outcome", "hung"))
		printf("hung");
	else if (findings)
		printf("had %lld finding%s", findings, findings == 1 ? "" : "s");
	else
		return;
	printf(" when %s:\n  %s\n", output_text(run, "fault"), output_text(run, "command"));
	(void)fputs(json_string_value(json_object_get(run, "stack")) ?: "", stdout);
}

static void print_sweep(json_t *result)
{
	json_t *runs = json_object_get(result, "runs"), *run;
	size_t i;

	json_array_foreach(runs, i, run)
		print_run(run);
	printf("runs: %zu, crashed: %lld, hung: %lld", json_array_size(runs),
	       output_number(result, "crashed"), output_number(result, "hung"));
	if (output_number(result, "with_findings"))
		printf(", with findings: %lld", output_number(result, "with_findings"));
	putchar('\n');
}

/* Reading symbols takes time, so only a run that is listed keeps its call site's stack. */
static void settle_stack(json_t *run)
{
	json_t *stacks = is_listed(run) ? json_deep_copy(json_object_get(run, "stacks")) : NULL;
	char *text = NULL;
	size_t length;
	FILE *out = stacks ? open_memstream(&text, &length) : NULL;

	if (out) {
		symbols_resolve(stacks);
		symbols_print(out, stacks);
		if (fclose(out) == 0)
			json_object_set_new(run, "stack", json_string(text));
	}
	json_object_del(run, "stacks");
	json_decref(stacks);
	free(text);
}

/* Returns the exit status. */
static int conclude(const struct sweep *sweep)
{
	json_int_t crashed = 0, hung = 0, with_findings = 0;
	json_t *run;
	size_t i;

	json_array_foreach(sweep->runs, i, run) {
		settle_stack(run);
		crashed += output_is(run, "outcome", "crashed");
		hung += output_is(run, "outcome", "hung");
		with_findings += output_number(run, "findings") > 0;
	}
	output_print_as_is(sweep->arguments,
			   json_pack("{sI sI sI sO}", "crashed", crashed, "hung", hung,
				     "with_findings", with_findings, "runs", sweep->runs),
			   print_sweep);
	return crashed || hung || with_findings ? EXIT_FAILURE : EXIT_SUCCESS;
}

static int run(const struct arguments *arguments, struct error *err)
{
	const char *timeout = arguments_value(arguments, "timeout");
	const char *jobs = arguments_value(arguments, "jobs");
	struct sweep sweep = { arguments, arguments->fabric_options, TIME_NEVER, .jobs = 1 };

	if (!arguments->operands[0])
		return fail(err, EINVAL, "`sweep` needs a command, as in `%s`",
			    command_sweep.example);
	if (arguments_value(arguments, "capture"))
		return fail(
			err, EINVAL,
			"`sweep` makes many fabrics; add --capture to a command that it prints");
	if (timeout && arguments_read_time("timeout", timeout, &sweep.timeout_ns, err))
		return -EINVAL;
	if (jobs && (value_parse_count(jobs, &sweep.jobs, NULL) || sweep.jobs > MOST_JOBS))
		return fail(err, EINVAL, "--jobs cannot be \"%.60s\"; give a number from 1 to %d",
			    jobs, MOST_JOBS);
	progress_stage("running with no call failing");

	const int status = run_cleanly(&sweep, err) ?: run_planned(&sweep, err) ?: conclude(&sweep);

	json_decref(sweep.runs);
	json_decref(sweep.disturbed);
	return status;
}

static const struct command_option sweep_options[] = {
	OPTION_NODE,
	{ "check", .help = "list the runs that have findings too", .mode = "strict" },
	{ "suppress", "ID|FILE", .help = "accept these findings, as `run` does" },
	{ "allow-abort", .help = "count a deliberate abort as a handled error, not as a crash" },
	{ "jobs", "N", .help = "make this many runs at once" },
	{ "timeout", "TIME", .help = "count a run as hung after this long" },
	OPTION_CAPTURE,
	OPTION_FAULTS,
	OPTION_JSON,
	{ 0 },
};

const struct command command_sweep = {
	.name = "sweep",
	.usage = "[--node NAME] [--check] [--allow-abort] [--jobs N] [FABRIC OPTIONS] [--timeout "
		 "TIME] [--json] -- COMMAND...",
	.summary = "Fail each call site of a program in turn, and list crashes and hangs.",
	.example = "verbfab sweep -- ./my-test",
	.options = sweep_options,
	.fabric_options = FABRIC_OPTIONS_ALL,
	.operands = OPERANDS_PROGRAM,
	.run = run,
};
