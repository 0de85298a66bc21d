#include "service/service.h"

#include "base/scheduling.h"
#include "client/control_values.h"
#include "client/directory.h"
#include "client/options.h"
#include "mgmt/builtin_sm.h"
#include "mgmt/cma/cma.h"
#include "mgmt/sm/sm.h"
#include "mgmt/stack.h"
#include "net/capture.h"
#include "proto/service/control.h"
#include "proto/service/environment.h"
#include "service/control/commands.h"
#include "service/timed/scheduler.h"
#include "uapi/sysfs/sysfs.h"

#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

/* A large fabric may take longer to come up than a client waits for one reply. */
#define SIGN_OF_LIFE_NS (100 * NS_PER_MS)

static void resume_clients(struct service *service)
{
	timer_cancel(&service->loop.host_timers, &service->sign_of_life);
	list_for_each(client, &service->control.clients, struct control_client, link) {
		if (client->pending != &service->manager_ready)
			continue;
		client->pending = NULL;
		control_reply(client, json_pack("{sb}", CONTROL_ASK_AGAIN, true));
	}
}

static void resume(struct timer *timer)
{
	resume_clients(container_of(timer, struct service, manager_ready));
}

static void give_sign_of_life(struct timer *timer)
{
	resume_clients(container_of(timer, struct service, sign_of_life));
}

static void resume_soon(void *owner)
{
	struct service *service = owner;

	timer_arm_after(&service->loop.timers, &service->manager_ready, 0);
}

int manager_control_start(struct service *service, struct error *err)
{
	if (!fabric_options_use_builtin_manager(&service->fabric->options))
		return 0;
	timer_init(&service->manager_ready, resume);
	timer_init(&service->sign_of_life, give_sign_of_life);
	return stack_start_manager(stack_of(service->fabric), resume_soon, service, err);
}

bool manager_control_defer(struct service *service, struct control_client *client)
{
	struct builtin *builtin = stack_of(service->fabric)->sm;

	if (!builtin || builtin_is_ready(builtin))
		return false;
	client->pending = &service->manager_ready;
	if (!timer_armed(&service->sign_of_life))
		loop_arm_host_timer(&service->loop, &service->sign_of_life, SIGN_OF_LIFE_NS);
	return true;
}

uint32_t manager_control_count_left_out(const struct service *service)
{
	const struct subnet *subnet = service->fabric->subnet;
	uint32_t count = 0;

	for (uint32_t index = 0; subnet && index < subnet->topology.port_count; index++)
		count += subnet->ports[index].peer && subnet->ports[index].state == IBV_PORT_INIT;
	return count;
}

json_t *manager_control_warn(const struct service *service, json_t *reply)
{
	const struct builtin *builtin = stack_of(service->fabric)->sm;
	struct error warning;

	if (!builtin || builtin_sm(builtin)->state != SM_STATE_MASTER)
		return reply;

	const uint32_t left_out = manager_control_count_left_out(service);

	if (builtin_trouble(builtin))
		fail(&warning, 0, "the subnet manager has not finished: %s",
		     builtin_trouble(builtin));
	else if (left_out)
		fail(&warning, 0,
		     "%u ports stay in Init, since no route of at most %d hops leads to them from "
		     "the subnet manager; cable them to its part of the fabric, or run `verbfab "
		     "sm` there",
		     left_out, DIRECTED_HOPS_MAX);
	else
		return reply;
	json_object_set_new(reply, "warning", describe_text(warning.text));
	return reply;
}

json_t *manager_control_describe(const struct fabric *fabric)
{
	if (!stack_of(fabric)->sm)
		return NULL;

	const struct sm *sm = builtin_sm(stack_of(fabric)->sm);
	const struct sm_statistics *counts = &sm->statistics;
	const char *trouble = builtin_trouble(stack_of(fabric)->sm);

	return json_pack("{ss sb sI ss? sI sI sI sI s{sI sf} so?}", "state",
			 election_state_name(sm->state), "sweeping", !sm_is_settled(sm), "lid",
			 (json_int_t)(sm->model.home.node == NO_NODE
					      ? 0
					      : model_lid(&sm->model, sm->model.home)),
			 "engine", sm->routing.engine ? sm->routing.engine->name : NULL, "sweeps",
			 (json_int_t)counts->sweeps, "datagrams", (json_int_t)counts->datagrams,
			 "timeouts", (json_int_t)counts->timeouts, "traps",
			 (json_int_t)counts->traps, "last_sweep", "datagrams",
			 (json_int_t)counts->last_datagrams, "seconds",
			 (double)counts->last_ns / (double)NS_PER_S, "trouble",
			 trouble ? describe_text(trouble) : NULL);
}

static void node_root(const struct service *service, const struct node *node, char root[PATH_MAX])
{
	(void)snprintf(root, PATH_MAX, "%s/" NODE_ROOT_FORMAT, service->directory, node->index);
}

int service_publish_node(struct service *service, const struct node *node, struct error *err)
{
	const uint32_t known = service->published_capacity;
	char root[PATH_MAX];

	if (node->index >= known) {
		const uint32_t capacity = 2 * service->fabric->node_count;
		bool *grown = realloc(service->is_published, capacity * sizeof(*grown));

		if (!grown)
			return fail(err, ENOMEM, "the service has run out of memory");
		memset(grown + known, 0, (capacity - known) * sizeof(*grown));
		service->is_published = grown;
		service->published_capacity = capacity;
	}
	if (service->is_published[node->index])
		return 0;
	node_root(service, node, root);

	const int status = sysfs_publish(node, root, err);

	service->is_published[node->index] = status == 0;
	return status;
}

/* A port's files are refreshed when they are opened, but not those of its interface. */
static void republish_node(void *owner, const struct node *node)
{
	struct service *service = owner;
	struct error err;

	if (node->index >= service->published_capacity || !service->is_published[node->index])
		return;
	service->is_published[node->index] = false;
	if (service_publish_node(service, node, &err))
		log_warning("%s", err.text);
}

static void refresh_file(void *owner, const struct node *node, const char *path)
{
	char root[PATH_MAX];

	node_root(owner, node, root);
	sysfs_refresh(node, root, path);
}

uint32_t service_run_count(const struct service *service)
{
	uint32_t count = 0;

	list_for_each(client, &service->control.clients, struct control_client, link)
		count += client->holds_fabric;
	return count;
}

static bool is_needed(const struct service *service)
{
	if (service->lifetime == LIFETIME_PERSISTENT)
		return true;
	if (service->lifetime == LIFETIME_AUTOMATIC)
		return service_run_count(service) || programs_count(service->programs);
	list_for_each(client, &service->control.clients, struct control_client, link)
		if (client->is_founder && client->holds_fabric)
			return true;
	return false;
}

static void review_need(struct timer *timer)
{
	struct service *service = container_of(timer, struct service, review);

	if (!is_needed(service))
		service->loop.stopping = true;
	list_for_each(client, &service->control.clients, struct control_client, link) {
		if (client->pending != &service->review)
			continue;
		client->pending = NULL;
		control_reply(client, json_pack("{sb}", "ending", service->loop.stopping));
	}
}

/* The review waits for the loop's other events, which may tell of a program that has ended. */
static void review_soon(void *owner)
{
	struct service *service = owner;

	timer_arm_after(&service->loop.timers, &service->review, 0);
}

/* Every capture is up to date when any `run` returns. */
static void settle_captures(struct service *service, struct control_client *client)
{
	taps_drain(service->fabric->registry);
	if (client->capture)
		capture_release(service->fabric->capture, client->capture);
	else
		capture_flush(service->fabric->capture);
	client->capture = NULL;
}

void service_release(struct service *service, struct control_client *client)
{
	settle_captures(service, client);
	faults_warn_of_shortfalls(faults_of(service->fabric));
	client->holds_fabric = false;
	client->pending = &service->review;
	fault_control_review_loans(&service->faults, &service->control.clients);
	review_soon(service);
}

static void client_left(struct control_client *client)
{
	struct service *service = service_of(client);

	settle_captures(service, client);
	scheduler_forget_run(service->scheduler, client);
	fault_control_review_loans(&service->faults, &service->control.clients);
	review_soon(service);
}

static void signal_arrived(struct watch *watch, uint32_t events UNUSED)
{
	struct service *service = container_of(watch, struct service, signals);
	struct signalfd_siginfo info;

	if (read(watch->fd, &info, sizeof(info)) > 0 && info.ssi_signo == SIGCHLD)
		guardian_review(&service->guardian);
	else
		service->loop.stopping = true;
}

static int watch_signals(struct service *service)
{
	sigset_t endings;

	(void)signal(SIGPIPE, SIG_IGN);
	(void)signal(SIGXFSZ, SIG_IGN);
	sigemptyset(&endings);
	sigaddset(&endings, SIGCHLD);
	sigaddset(&endings, SIGHUP);
	sigaddset(&endings, SIGINT);
	sigaddset(&endings, SIGTERM);
	sigprocmask(SIG_SETMASK, &endings, NULL);
	service->signals = (struct watch){ signalfd(-1, &endings, SFD_CLOEXEC), signal_arrived };
	if (service->signals.fd < 0)
		return -errno;
	return loop_add(&service->loop, &service->signals, EPOLLIN);
}

/* Every program, context and channel costs descriptors here. */
static void raise_descriptor_limit(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
		limit.rlim_cur = limit.rlim_max;
		setrlimit(RLIMIT_NOFILE, &limit);
	}
}

static int cannot_start(struct error *err, int status)
{
	return fail(err, -status, "the service cannot start: %s", strerror(-status));
}

static int create_fabric(struct service *service, const char *options_text, struct error *err)
{
	struct fabric_options options = { 0 };

	errno = 0;

	json_t *given = json_loads(options_text, 0, NULL);
	const int status = errno == ENOMEM ? cannot_start(err, -ENOMEM)
			   : given	   ? fabric_options_apply(&options, given, err)
				   : fail(err, EPROTO, "the service's options are not JSON");

	json_decref(given);
	if (status)
		return status;
	if (fabric_options_check_new(&options, err))
		return -err->code;

	struct stack *stack = stack_create(&service->loop, &options, err);

	if (!stack)
		return -err->code;
	service->fabric = &stack->fabric;
	service->fabric->carrier_changed = republish_node;
	service->fabric->owner = service;
	return 0;
}

static bool can_trap_counter(void)
{
#ifdef __x86_64__
	return prctl(PR_SET_TSC, PR_TSC_ENABLE, 0, 0, 0) == 0;
#else
	return false;
#endif
}

static int start_scheduler(struct service *service, struct error *err)
{
	if (!service->fabric->options.network.is_timed)
		return 0;
	if (!can_trap_counter())
		return fail(err, EINVAL,
			    "--timed must trap the time stamp counter, which takes an x86-64 "
			    "processor and a sandbox that allows PR_SET_TSC; use such a machine, "
			    "or time flows with `verbfab simulate`");
	service->fabric->registry->has_timed_programs = true;
	service->scheduler = scheduler_create(service->fabric, service->directory, err);
	return service->scheduler ? 0 : -err->code;
}

static int listen_to_programs(struct service *service, struct error *err)
{
	const struct programs_hooks hooks = { service, review_soon, refresh_file, &service->waits };

	if (service->fabric->options.share_memory &&
	    mknodat(SERVICE_FD_DIRECTORY, SHARING_MARK, S_IFREG | S_IRUSR, 0))
		return cannot_start(err, -errno);

	const int listener = directory_listen(SERVICE_FD_DIRECTORY, PROGRAM_SOCKET, SOCK_SEQPACKET);

	if (listener < 0)
		return cannot_start(err, listener);
	service->programs = programs_create(&service->loop, service->fabric, listener, &hooks, err);
	return service->programs ? 0 : -err->code;
}

/* Destroying their queues would leave them waiting, so they get what a killed service gives. */
static void leave_programs_to_guardian(struct service *service)
{
	guardian_review(&service->guardian);
	if (!service->guardian.pid || !programs_count(service->programs))
		return;
	if (service->fabric->capture)
		capture_destroy(service->fabric->capture);
	guardian_take_over(&service->guardian, service->lifetime != LIFETIME_PRIVATE);
}

static void end_turn(struct loop *loop, uint64_t began_ns)
{
	struct service *service = container_of(loop, struct service, loop);
	struct root *root = service->fabric->registry->view.root;

	programs_look(service->programs);
	/* Programs that spin on this processor learn that they keep the service waiting. */
	turns_note_service(&root->turns[(uint32_t)sched_getcpu() % TURNS_PROCESSORS],
			   clock_now_ns() - began_ns);
}

static int serve(struct service *service, struct error *err)
{
	service->control = (struct control){ .request = commands_dispatch, .left = client_left };

	int status = control_start(&service->control, &service->loop, SERVICE_FD_LISTENER);
	struct control_client *founder =
		status ? NULL : control_adopt(&service->control, SERVICE_FD_FOUNDER);

	if (founder) {
		founder->is_founder = true;
		founder->holds_fabric = true;
		guardian_set_memory(&service->guardian, service->fabric->registry->view.arena.fd);
		service->loop.after_turn = end_turn;
		if (service->scheduler)
			scheduler_run(service->scheduler);
		else
			loop_run(&service->loop);
		taps_drain(service->fabric->registry);
		guardian_expect_end(&service->guardian);
		leave_programs_to_guardian(service);
		guardian_set_memory(&service->guardian, -1);
	} else {
		status = cannot_start(err, status ? status : -ENOMEM);
	}
	control_stop(&service->control);
	return status;
}

static int run_in_loop(struct service *service, const char *options, struct error *err)
{
	int status = watch_signals(service);

	if (status)
		return cannot_start(err, status);
	status = create_fabric(service, options, err);
	if (status)
		return status;
	fault_control_init(&service->faults, service->fabric);
	waits_init(&service->waits, service->fabric);
	status = start_scheduler(service, err) ?: manager_control_start(service, err) ?: listen_to_programs(service, err);
	if (status == 0) {
		status = serve(service, err);
		programs_destroy(service->programs);
	}

	scheduler_destroy(service->scheduler);
	waits_destroy(&service->waits);
	fault_control_destroy(&service->faults);

	stack_destroy(stack_of(service->fabric));
	free(service->is_published);
	return status;
}

int service_run(const char *directory, const char *options)
{
	struct service service = {
		.directory = directory,
		.lifetime = directory_is_private(directory) ? LIFETIME_PRIVATE : LIFETIME_AUTOMATIC,
	};
	struct error err = { EIO, "the service cannot start" };

	log_limit(SERVICE_LOG_MAX_BYTES);
	raise_descriptor_limit();
	guardian_start(&service.guardian, directory);
	scheduling_ask_for_prompt_wakeups();
	umask(S_IWGRP | S_IWOTH);
	timer_init(&service.review, review_need);

	int status = loop_init(&service.loop);

	if (status) {
		cannot_start(&err, status);
	} else {
		status = run_in_loop(&service, options, &err);
		loop_destroy(&service.loop);
	}
	directory_remove(SERVICE_FD_DIRECTORY, directory);
	guardian_dismiss(&service.guardian);
	if (status)
		control_refuse(SERVICE_FD_FOUNDER, &err);
	return status ? EXIT_FAILURE : EXIT_SUCCESS;
}
