#include "service/manager_control.h"

#include "mgmt/builtin_sm.h"
#include "mgmt/sm/sm.h"
#include "proto/service/control.h"
#include "service/options.h"
#include "service/values.h"

/* A large fabric may take longer to come up than a client waits for one reply. */
#define SIGN_OF_LIFE_NS (100 * NS_PER_MS)

static void resume(struct timer *timer)
{
	struct service *service = container_of(timer, struct service, manager_ready);

	list_for_each(client, &service->control.clients, struct control_client, link) {
		if (client->pending != timer)
			continue;
		client->pending = NULL;
		control_reply(client, json_pack("{sb}", CONTROL_ASK_AGAIN, true));
	}
}

static void resume_soon(void *owner)
{
	struct service *service = owner;

	timer_arm_after(&service->loop.timers, &service->manager_ready, 0);
}

int manager_control_start(struct service *service, struct error *err)
{
	const struct fabric_options *given = &service->fabric->options;
	struct sm_options options = sm_default_options();

	if (!fabric_options_use_builtin_manager(given))
		return 0;
	options.engine = given->engine;
	for (enum policy_option_id id = 0; id < POLICY_OPTIONS; id++)
		if (given->manager_texts[id][0])
			options.policy.given[id] = given->manager_texts[id];
	timer_init(&service->manager_ready, resume);
	return builtin_start(service->fabric, &options, resume_soon, service, err);
}

bool manager_control_defer(struct service *service, struct control_client *client)
{
	struct builtin *builtin = service->fabric->sm;

	if (!builtin || builtin_is_ready(builtin))
		return false;
	client->pending = &service->manager_ready;
	if (!timer_armed(&service->manager_ready))
		timer_arm_after(&service->loop.timers, &service->manager_ready, SIGN_OF_LIFE_NS);
	return true;
}

static uint32_t count_ports_left_out(const struct subnet *subnet)
{
	uint32_t count = 0;

	for (uint32_t index = 0; index < subnet->topology.port_count; index++)
		count += subnet->ports[index].peer && subnet->ports[index].state == IBV_PORT_INIT;
	return count;
}

json_t *manager_control_warn(const struct service *service, json_t *reply)
{
	const struct builtin *builtin = service->fabric->sm;
	struct error warning;

	if (!builtin || builtin_sm(builtin)->state != SM_STATE_MASTER)
		return reply;

	const uint32_t left_out = count_ports_left_out(service->fabric->subnet);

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
	if (!fabric->sm)
		return NULL;

	const struct sm *sm = builtin_sm(fabric->sm);
	const struct sm_statistics *counts = &sm->statistics;
	const char *trouble = builtin_trouble(fabric->sm);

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
