/* cli/commands/sm/standalone.c: runs the subnet manager as a program of its own. */

#include "base/numbers.h"
#include "cli/commands/sm/umad_port.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "client/control_values.h"
#include "client/launch.h"
#include "mgmt/sa/sa.h"
#include "proto/service/environment.h"
#include "routing/routing.h"

#include <errno.h>
#include <inttypes.h>
#include <jansson.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct standalone {
	const char *adapter; /* these two as for umad_sm_port_open */
	int port;
	bool once; /* end when the subnet is up */
	/* Takes over a description of the manager, after each change of state and each sweep that
	 * brings the subnet up or changes it. */
	void (*report)(json_t *description);
};

/* ibsim's library does not wake for a signal. */
#define SLEEP_MAX_NS (200 * NS_PER_MS)
#define WINDOW_MIN 2
/* With --once, the manager gives up at these limits. */
#define FAILED_SWEEPS_MAX 3
#define HANDOVER_PATIENCE_NS (30 * NS_PER_S)

struct run {
	const struct standalone *standalone;
	struct umad_sm_port *port;
	struct sm *sm;
	struct timers timers;
	uint64_t standby_ns; /* when it last was no standby */
	bool is_up;	     /* the last sweep was a master's, and complete */
	uint32_t failed_sweeps;
	uint64_t seen_timeouts, timeouts_at_sweep;
	enum sm_state reported_state;
	uint64_t reported_generation;
	struct error reported_trouble;
};

static volatile sig_atomic_t is_stopping;

static void stop(int signal UNUSED)
{
	is_stopping = true;
}

static json_t *describe_manager(const struct election_peer *manager)
{
	return json_pack("{so si}", "guid", describe_guid(manager->guid), "priority",
			 manager->priority);
}

static void count_subnet(const struct model *model, json_t *description)
{
	json_int_t switches = 0, end_ports = 0;

	for (struct port_ref port = { 0 }; model_seek_port(model, &port); port.port++) {
		switches += port.port == 0;
		end_ports += !model_is_switch(model, port.node);
	}
	json_object_set_new(description, "switches", json_integer(switches));
	json_object_set_new(description, "adapter_ports", json_integer(end_ports));
}

static void report(struct run *run)
{
	const struct sm *sm = run->sm;
	const struct election_peer self = election_self(sm), *watched = election_watched(sm);
	json_t *description = describe_manager(&self);

	json_object_update_new(description,
			       json_pack("{ss so* sI sf}", "state", election_state_name(sm->state),
					 "master", watched ? describe_manager(watched) : NULL,
					 "datagrams", (json_int_t)sm->statistics.last_datagrams,
					 "seconds", (double)sm->statistics.last_ns / NS_PER_S));
	count_subnet(&sm->model, description);
	run->reported_state = sm->state;
	run->reported_generation = sm->model.generation;
	progress_end();
	run->standalone->report(description);
}

static void widen_window_after_calm(struct run *run)
{
	struct sm_port *port = umad_sm_port_base(run->port);

	if (run->sm->statistics.timeouts == run->timeouts_at_sweep)
		port->window = MIN(port->window * 2, UMAD_SM_WINDOW);
	run->timeouts_at_sweep = run->sm->statistics.timeouts;
}

static void swept(void *owner)
{
	struct run *run = owner;
	const struct error *trouble = &run->sm->trouble;

	widen_window_after_calm(run);
	run->is_up = run->sm->state == SM_STATE_MASTER && !trouble->code;
	run->failed_sweeps = trouble->code ? run->failed_sweeps + 1 : 0;
	if (run->standalone->once)
		return;
	if (trouble->code && strcmp(trouble->text, run->reported_trouble.text) != 0)
		log_warning("%s", trouble->text);
	run->reported_trouble = trouble->code ? *trouble : (struct error){ 0 };
}

static bool is_up(const struct run *run)
{
	return run->is_up && run->sm->state == SM_STATE_MASTER && sm_is_settled(run->sm);
}

static void report_news(struct run *run)
{
	const struct sm *sm = run->sm;
	const bool has_moved = sm->state != run->reported_state;

	if (sm->state != SM_STATE_MASTER
		    ? has_moved
		    : is_up(run) && (has_moved || sm->model.generation != run->reported_generation))
		report(run);
}

/* Returns 1 when the subnet is up, 0 to go on, or -errno. */
static int judge_once(struct run *run, struct error *err)
{
	const struct election_peer self = election_self(run->sm);
	const struct election_peer *master = election_watched(run->sm);

	if (is_up(run)) {
		report(run);
		return 1;
	}
	if (run->failed_sweeps >= FAILED_SWEEPS_MAX && run->sm->trouble.code)
		return fail(err, EIO, "the subnet is not wholly up: %s", run->sm->trouble.text);
	if (run->sm->state == SM_STATE_INACTIVE)
		return fail(err, EBUSY,
			    "the master has disabled this manager; stop the master first");
	if (!master) {
		run->standby_ns = run->timers.now_ns;
		return 0;
	}
	if (election_outranks(&self, master) && master->key == self.key &&
	    run->timers.now_ns - run->standby_ns < HANDOVER_PATIENCE_NS)
		return 0;
	return fail(err, EBUSY,
		    "the subnet belongs to the manager on port 0x%016" PRIx64
		    ", of priority %u; stop that one, or give a higher --priority and its SM_Key",
		    master->guid, master->priority);
}

/* SMPs have no flow control, and real switches drop those that come too fast. */
static void narrow_window_after_loss(struct run *run)
{
	struct sm_port *port = umad_sm_port_base(run->port);

	if (run->sm->statistics.timeouts == run->seen_timeouts)
		return;
	run->seen_timeouts = run->sm->statistics.timeouts;
	if (run->sm->state != SM_STATE_STANDBY)
		port->window = MAX(port->window / 2, WINDOW_MIN);
}

static int turn(struct run *run, struct error *err)
{
	const uint64_t now_ns = clock_now_ns(), next_ns = timers_next_ns(&run->timers);
	const uint64_t sleep_ns = next_ns > now_ns ? MIN(next_ns - now_ns, SLEEP_MAX_NS) : 0;
	int status =
		umad_sm_port_wait(run->port, (int)((sleep_ns + NS_PER_MS - 1) / NS_PER_MS), err);

	run->timers.now_ns = clock_now_ns();
	if (status == 0)
		status = umad_sm_port_deliver(run->port, run->sm, err);
	if (status)
		return status;
	timers_run(&run->timers, clock_now_ns());
	narrow_window_after_loss(run);
	if (run->standalone->once)
		return judge_once(run, err);
	report_news(run);
	return 0;
}

/* The node tells its dialect only to one who has the M_Key, which a manager reads from its policy.
 * So a first one is made, and replaced before it has sent anything if its dialect is wrong. */
static int create_manager(struct run *run, struct sm_options options, struct error *err)
{
	struct sm_port *port = umad_sm_port_base(run->port);
	const int status = sm_create(&run->sm, &options, &sa_ops, port, &run->timers, err)
				   ?: umad_sm_port_learn_dialect(run->port, run->sm->m_key,
								 &options.dialect, err);

	if (status || options.dialect == run->sm->options.dialect)
		return status;
	if (options.policy.given[POLICY_SM_CONFIG])
		return fail(err, EINVAL,
			    "--sm-config holds settings for InfiniBand, and this port is "
			    "Omni-Path; leave it out");
	sm_destroy(run->sm);
	run->sm = NULL;
	return sm_create(&run->sm, &options, &sa_ops, port, &run->timers, err);
}

/* Returns 0 after SIGINT or SIGTERM, or with `once`; otherwise -errno. */
static int standalone_run(const struct standalone *standalone, struct sm_options options,
			  struct error *err)
{
	const struct sigaction action = { .sa_handler = stop };
	struct run run = { .standalone = standalone, .reported_state = SM_STATE_DISCOVERING };
	int status = umad_sm_port_open(&run.port, standalone->adapter, standalone->port, err);

	sigaction(SIGINT, &action, NULL);
	sigaction(SIGTERM, &action, NULL);
	progress_stage("bringing the subnet up");
	options.swept = swept;
	options.owner = &run;
	run.timers.now_ns = clock_now_ns();
	if (status == 0)
		status = create_manager(&run, options, err);
	while (status == 0 && !is_stopping)
		status = turn(&run, err);
	if (status == 0 && standalone->once)
		status = fail(err, EINTR, "stopped before the subnet was up; run it again");
	sm_destroy(run.sm);
	umad_sm_port_close(run.port);
	return MIN(status, 0);
}

static void print_text(json_t *manager)
{
	const char *state = output_text(manager, "state");
	const json_t *master = json_object_get(manager, "master");

	printf("%s", state);
	if (master)
		printf(": watching %s, of priority %lld", output_text(master, "guid"),
		       output_number(master, "priority"));
	if (strcmp(state, "master") == 0)
		printf(": the subnet is up, with %lld switches and %lld adapter ports, after %lld "
		       "datagrams in %.3f s",
		       output_number(manager, "switches"), output_number(manager, "adapter_ports"),
		       output_number(manager, "datagrams"), output_real(manager, "seconds"));
	putchar('\n');
	(void)fflush(stdout);
	json_decref(manager);
}

/* Each description takes one line, since they come as a stream. */
static void print_json(json_t *manager)
{
	output_json(stdout, manager, JSON_REAL_PRECISION(6));
	(void)fflush(stdout);
	json_decref(manager);
}

static int is_preload(struct dl_phdr_info *library, size_t size UNUSED, void *data UNUSED)
{
	return strcmp(basename(library->dlpi_name), PRELOAD_FILE) == 0;
}

/* The variable alone proves nothing: without the library, the machine's own adapters are seen. */
static bool is_on_verbfab(void)
{
	return *(getenv(ENV_FABRIC_DIR) ?: "") && dl_iterate_phdr(is_preload, NULL);
}

static int manage(const struct arguments *arguments, struct error *err)
{
	const char *engine = arguments_value(arguments, "engine");
	const char *adapter = arguments_value(arguments, "adapter");
	const char *port = arguments_value(arguments, "port");
	struct sm_options options = sm_default_options();
	uint64_t number = 0;
	struct standalone standalone = {
		.adapter = adapter,
		.port = -1,
		.once = arguments_value(arguments, "once"),
		.report = arguments->wants_json ? print_json : print_text,
	};

	if (port && !parse_whole(port, 0, TOPOLOGY_MAX_PORTS, &number))
		return fail(err, EINVAL, "--port cannot be \"%.100s\"; give a number from 0 to %d",
			    port, TOPOLOGY_MAX_PORTS);
	if (port)
		standalone.port = (int)number;
	if (!engine_find(engine, err))
		return -EINVAL;
	if (!is_on_verbfab() && (!adapter || !port))
		return fail(
			err, EINVAL,
			"outside `verbfab run`, `sm` would reconfigure a real fabric; name the "
			"port with --adapter NAME --port N, or write `verbfab run -- verbfab sm`");
	options.policy = arguments->policy;
	if (engine)
		options.engine = engine;
	return standalone_run(&standalone, options, err);
}

static const struct command_option sm_options[] = {
	OPTION_ENGINE,
	{ "once", .help = "bring the subnet up, and end" },
	{ "adapter", "NAME", .help = "manage the subnet from this adapter" },
	{ "port", "N", .help = "and from this port of it" },
	OPTION_JSON,
	{ 0 },
};

const struct command command_sm = {
	.name = "sm",
	.usage = "[--once] [--engine NAME] [--adapter NAME --port N] [--priority N] [--json]",
	.summary = "Run the subnet manager as a program: on verbfab, on ibsim or on hardware.",
	.example = "verbfab run --topology ring:4 --sm none -- verbfab sm --once",
	.options = sm_options,
	.fabric_options = FABRIC_OPTIONS_OF_MANAGER,
	.run = manage,
};
