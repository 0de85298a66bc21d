#include "service/control/commands.h"

#include "client/control_values.h"
#include "client/options.h"
#include "mgmt/builtin_sm.h"
#include "mgmt/stack.h"
#include "net/cable.h"
#include "net/capture.h"
#include "proto/service/control.h"
#include "service/service.h"
#include "service/timed/scheduler.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>

struct call {
	struct service *service;
	struct control_client *client;
	json_t *request;
	struct error err;
};

struct control_command {
	const char *name;
	/* Fails with call->err, or returns 0 and sees to a reply, now or later. */
	int (*handle)(struct call *call);
	bool takes_any_version;
	bool is_bulky; /* its reply can take several times the memory of the fabric itself */
};

static int reply(struct call *call, json_t *result)
{
	control_reply(call->client, result);
	return 0;
}

/* A NULL result has left its cause in the call. */
static int reply_or_fail(struct call *call, json_t *result)
{
	return result || !call->err.code ? reply(call, result) : -call->err.code;
}

static int check_options(struct call *call)
{
	return fabric_options_check_running(&call->service->fabric->options,
					    json_object_get(call->request, "options"), &call->err);
}

static int take_faults(struct call *call, const struct control_client *lender)
{
	return fault_control_take_options(&call->service->faults,
					  json_object_get(call->request, "options"), lender,
					  &call->err);
}

static int reply_with_seed(struct call *call, json_t *result)
{
	return reply(call, fault_control_tell_seed(&call->service->faults, result));
}

/* Returns 0 if the node is now as the options ask, 1 if it had to change for that, or -errno. */
static int fit_node(struct node *node, const json_t *given, struct error *err)
{
	const struct link_operations *operations = fabric_operations(node->fabric);
	struct machine wanted = node->machine;

	if (node_options_check_running(node, given, err) == 0)
		return 0;
	if (node->is_settled || !operations->refit_node ||
	    node_options_apply(node->fabric, &wanted, given, err))
		return -EINVAL;
	return operations->refit_node(node, &wanted, err) ?: 1;
}

static struct node *choose_node(struct call *call)
{
	struct fabric *fabric = call->service->fabric;
	const char *name = request_text(call->request, "node");
	const json_t *given = json_object_get(call->request, "node_options");
	const json_int_t parent = json_integer_value(json_object_get(call->request, "parent_node"));
	const uint32_t known = fabric->node_count;
	struct machine machine = fabric->options.machine;
	struct port_name found;

	if (!name)
		return fabric->nodes[parent > 0 && parent < fabric->node_count ? parent : 0];
	if (fabric_find_port(fabric, name, &found, NULL) &&
	    node_options_apply(fabric, &machine, given, &call->err))
		return NULL;

	struct node *node = fabric_reach_node(fabric, name, &machine, &call->err);
	const int changed = node ? fit_node(node, given, &call->err) : -EINVAL;

	if (changed < 0)
		return NULL;
	if (changed || (fabric->node_count > known && !fabric->options.topology[0]))
		builtin_sweep(stack_of(fabric)->sm);
	return node;
}

/* A program takes its host's first device unless it is told, which may not be the adapter named. */
static json_t *describe_join(const struct call *call, const struct node *node)
{
	json_t *reply = json_pack("{sI sb}", "node_index", (json_int_t)node->index, "timed",
				  node->fabric->options.network.is_timed);
	const char *name = request_text(call->request, "node");
	struct port_name found;
	struct error note;

	if (!name || strpbrk(name, "/:") || fabric_find_port(node->fabric, name, &found, &note) ||
	    !found.place || found.is_whole_host || found.place->device == node->devices[0] ||
	    !found.place->device)
		return reply;
	fail(&note, 0,
	     "the adapter \"%s\" is %s of the host %s; give the program that device, and say "
	     "--node %s",
	     name, found.place->device->identity.name, node->name, node->name);
	json_object_set_new(reply, "warning", describe_text(note.text));
	return reply;
}

/* A rule may make links train again, and programs should find those active. */
static bool waits_for_retrained_links(struct call *call, uint32_t left_out_before)
{
	if (manager_control_count_left_out(call->service) <= left_out_before)
		return false;
	builtin_sweep(stack_of(call->service->fabric)->sm);
	return manager_control_defer(call->service, call->client);
}

static int handle_join(struct call *call)
{
	if (check_options(call))
		return -call->err.code;

	struct node *node = choose_node(call);

	if (!node)
		return -call->err.code;
	node->is_settled = true;
	if (manager_control_defer(call->service, call->client))
		return 0;
	if (service_publish_node(call->service, node, &call->err))
		return -call->err.code;

	const uint32_t left_out = manager_control_count_left_out(call->service);

	if (take_faults(call, call->client->is_founder ? NULL : call->client))
		return -call->err.code;
	call->client->holds_fabric = true;
	if (waits_for_retrained_links(call, left_out))
		return 0;
	scheduler_expect_run(call->service->scheduler, call->client);
	return reply_with_seed(call,
			       manager_control_warn(call->service, describe_join(call, node)));
}

static int handle_leave(struct call *call)
{
	service_release(call->service, call->client);
	return 0;
}

static int handle_up(struct call *call)
{
	if (call->service->lifetime == LIFETIME_PRIVATE)
		return fail(&call->err, EINVAL,
			    "a private fabric ends with its command and cannot be kept up; "
			    "name another with --fabric");
	if (check_options(call))
		return -call->err.code;
	if (manager_control_defer(call->service, call->client))
		return 0;

	const uint32_t left_out = manager_control_count_left_out(call->service);

	if (take_faults(call, NULL))
		return -call->err.code;
	if (waits_for_retrained_links(call, left_out))
		return 0;
	call->service->lifetime = LIFETIME_PERSISTENT;
	call->client->holds_fabric = false;
	return reply_with_seed(
		call, manager_control_warn(call->service, describe_service(call->service)));
}

static int handle_capture(struct call *call)
{
	struct control_client *client = call->client;
	const char *name = request_text(call->request, "name");

	if (!name || client->capture)
		return fail(&call->err, EPROTO, "a connection may have one capture, with a name");
	if (!client->fds.count)
		return fail(
			&call->err, EMFILE,
			"the service could not take %s; end some programs, or raise `ulimit -Hn`",
			name);

	struct capture_file *file =
		capture_hold(call->service->fabric->capture, client->fds.fd[--client->fds.count],
			     name, &call->err);

	if (!file)
		return -call->err.code;
	/* Nothing releases the capture of an `up`. */
	if (client->holds_fabric)
		client->capture = file;
	return reply(call, json_object());
}

static int handle_down(struct call *call)
{
	call->service->loop.stopping = true;
	return reply(call, json_object());
}

static int handle_status(struct call *call)
{
	return reply(call, describe_service(call->service));
}

static int handle_log(struct call *call)
{
	return reply(call,
		     log_control_describe(call->service->fabric->registry,
					  request_text(call->request, "id"),
					  json_is_true(json_object_get(call->request, "stacks"))));
}

static int handle_why(struct call *call)
{
	const json_int_t most = json_integer_value(json_object_get(call->request, "most_alike"));

	return reply(call, waits_describe(&call->service->waits, (uint32_t)most));
}

static int handle_nodes(struct call *call)
{
	return reply(call, describe_nodes(call->service->fabric));
}

static int handle_traffic(struct call *call)
{
	return reply(call, describe_traffic(call->service, call->request));
}

static int reply_with_dump(struct call *call, bool as_text)
{
	const struct subnet *subnet = call->service->fabric->subnet;

	if (!fabric_has_subnet(call->service->fabric))
		return fail(&call->err, EINVAL,
			    "this fabric has no switches, and so no topology to write; "
			    "start one with --topology");

	json_t *dump = dump_subnet(subnet, as_text);

	return dump ? reply(call, dump) : fail(&call->err, ENOMEM, "the service is out of memory");
}

static int handle_topology_text(struct call *call)
{
	return reply_with_dump(call, true);
}

static int handle_topology_nodes(struct call *call)
{
	return reply_with_dump(call, false);
}

static int handle_link(struct call *call)
{
	return reply_or_fail(call,
			     link_control_set(call->service->fabric, call->request, &call->err));
}

static int handle_gid(struct call *call)
{
	return reply_or_fail(call, gid_control(call->service->fabric, call->request, &call->err));
}

static int handle_node(struct call *call)
{
	return reply_or_fail(call, lookup_node(call->service->fabric, call->request, &call->err));
}

static int handle_counter(struct call *call)
{
	return reply_or_fail(call,
			     lookup_counter(call->service->fabric, call->request, &call->err));
}

static int handle_counter_set(struct call *call)
{
	return reply_or_fail(call,
			     counter_control_set(call->service->fabric, call->request, &call->err));
}

static int handle_fault_add(struct call *call)
{
	const char *text = request_text(call->request, "rule");
	const struct fault *fault =
		fault_control_add(&call->service->faults, text ? text : "", &call->err);

	return fault ? reply_with_seed(call, fault_describe(fault)) : -call->err.code;
}

static int handle_fault_list(struct call *call)
{
	return reply(call, fault_control_describe(&call->service->faults));
}

static int handle_call_sites(struct call *call)
{
	return reply(call, fault_control_call_sites(&call->service->faults));
}

static int handle_fault_del(struct call *call)
{
	const json_int_t id = json_integer_value(json_object_get(call->request, "id"));

	return reply_or_fail(call, fault_control_delete(&call->service->faults, id, &call->err));
}

static int handle_fault_clear(struct call *call)
{
	json_t *cleared = fault_control_describe(&call->service->faults);

	fault_control_clear(&call->service->faults);
	return reply(call, cleared);
}

static const struct control_command commands[] = {
	{ "join", .handle = handle_join },
	{ "leave", .handle = handle_leave },
	{ "up", .handle = handle_up },
	{ "capture", .handle = handle_capture },
	{ "down", .handle = handle_down, .takes_any_version = true },
	{ "node", .handle = handle_node },
	{ "counter", .handle = handle_counter },
	{ "counter_set", .handle = handle_counter_set },
	{ "fault_add", .handle = handle_fault_add },
	{ "fault_list", .handle = handle_fault_list },
	{ "call_sites", .handle = handle_call_sites },
	{ "fault_del", .handle = handle_fault_del },
	{ "fault_clear", .handle = handle_fault_clear },
	{ "link", .handle = handle_link },
	{ "log", .handle = handle_log, .is_bulky = true },
	{ "why", .handle = handle_why, .is_bulky = true },
	{ "gid", .handle = handle_gid },
	{ "status", .handle = handle_status, .is_bulky = true },
	{ "traffic", .handle = handle_traffic, .is_bulky = true },
	{ "nodes", .handle = handle_nodes, .is_bulky = true },
	{ "topology_text", .handle = handle_topology_text, .is_bulky = true },
	{ "topology_nodes", .handle = handle_topology_nodes, .is_bulky = true },
};

static const struct control_command *find_command(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(commands); i++)
		if (strcmp(commands[i].name, name) == 0)
			return &commands[i];
	return NULL;
}

static int dispatch(struct call *call)
{
	const char *name, *version;

	if (json_unpack(call->request, "{ss ss}", "command", &name, "version", &version))
		return fail(&call->err, EPROTO, "a request needs a command and a version");

	const struct control_command *command = find_command(name);

	if (strcmp(version, CONTROL_VERSION) != 0 && !(command && command->takes_any_version))
		return fail(&call->err, EPROTO,
			    "the fabric runs version " CONTROL_VERSION ", but this is version %s; "
			    "end it with `verbfab down`, or choose another with --fabric",
			    version);
	if (!command)
		return fail(&call->err, EPROTO, "the service has no command \"%s\"", name);
	taps_drain(call->service->fabric->registry);

	const int status = command->handle(call);

	if (command->is_bulky)
		malloc_trim(0);
	return status;
}

void commands_dispatch(struct control_client *client, json_t *request)
{
	struct call call = { .service = service_of(client), .client = client, .request = request };

	if (dispatch(&call))
		control_fail(client, &call.err);
}
