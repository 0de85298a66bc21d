#include "client/await.h"

#include "base/clock.h"
#include "base/numbers.h"
#include "base/sys.h"
#include "client/control_values.h"
#include "client/directory.h"
#include "client/tcp_listener.h"
#include "datapath/explain.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FIRST_PAUSE_NS NS_PER_MS
#define LONGEST_PAUSE_NS (10 * NS_PER_MS)
/* A `run` that brings the rule may have been started only a moment ago. */
#define RULE_PATIENCE_NS NS_PER_S

struct wait {
	struct client *client;
	const char *name;
	uint64_t waited_ns;
	json_t *result;
	struct error *err;
};

static int report_other_listeners(const struct wait *wait, const json_t *ports)
{
	char *list = json_array_size(ports) ? json_dumps(ports, 0) : NULL;
	const int status = fail(wait->err, EAGAIN, "nothing listens at %.200s%s%.100s", wait->name,
				list ? "; that node's rdma_cm ports are " : "", list ?: "");

	free(list);
	return status;
}

static int look_for_listener(struct wait *wait)
{
	const char *colon = strrchr(wait->name, ':');
	uint64_t port = 0;
	const char *suffix = (colon ? read_whole(colon + 1, &port) : NULL) ?: "";
	const bool takes_rdma = !*suffix || strcmp(suffix, "/rdma") == 0;
	const bool takes_tcp = !*suffix || strcmp(suffix, "/tcp") == 0;

	if (!port || port > UINT16_MAX || colon == wait->name || (!takes_rdma && !takes_tcp))
		return fail(
			wait->err, EINVAL,
			"\"%.100s\" names no listener; give NODE:PORT, as in a:7174, with /rdma "
			"or /tcp after it if only that will do",
			wait->name);

	json_t *node, *entry;
	int status = client_call(
		wait->client, "node",
		json_pack("{so}", "node", json_stringn(wait->name, (size_t)(colon - wait->name))),
		&node, wait->err);
	const json_t *index = json_object_get(node, "index");
	const char *protocol = NULL;
	size_t i;

	if (status)
		return status == -ENOENT ? -EAGAIN : status;
	json_array_foreach(json_object_get(node, "listeners"), i, entry)
		if (takes_rdma && json_integer_value(entry) == (json_int_t)port)
			protocol = "rdma";
	if (!protocol && takes_tcp && json_is_integer(index) &&
	    tcp_listener_exists(wait->client->path, (uint32_t)json_integer_value(index),
				(uint16_t)port))
		protocol = "tcp";
	if (protocol)
		wait->result = json_pack("{sO sO si ss}", "node", json_object_get(node, "node"),
					 "address", json_object_get(node, "address"), "port",
					 (int)port, "protocol", protocol);
	else
		status = report_other_listeners(wait, json_object_get(node, "listeners"));
	json_decref(node);
	return status;
}

static int look_for_finding(struct wait *wait)
{
	enum finding finding;
	json_t *log = NULL;
	int status = finding_parse(wait->name, &finding, wait->err)
			     ?: client_call(wait->client, "log",
					    json_pack("{ss}", "id", finding_id(finding)), &log,
					    wait->err);

	wait->result = json_incref(json_array_get(json_object_get(log, "entries"), 0));
	json_decref(log);
	if (status == 0 && !wait->result)
		status = fail(wait->err, EAGAIN,
			      "there is no finding %s; most need --check, and `verbfab log` shows "
			      "the others",
			      wait->name);
	return status;
}

static int look_for_fault(struct wait *wait)
{
	uint64_t id = 0;
	json_t *list, *rule, *found = NULL;
	size_t i;

	if (!parse_whole(wait->name, 1, INT32_MAX, &id))
		return fail(wait->err, EINVAL,
			    "\"%.100s\" is no rule's ID; give a number that `verbfab fault list` "
			    "shows",
			    wait->name);

	int status = client_call(wait->client, "fault_list", NULL, &list, wait->err);

	if (status)
		return status;
	json_array_foreach(json_object_get(list, "rules"), i, rule)
		if (json_integer_value(json_object_get(rule, "id")) == (json_int_t)id)
			found = rule;
	if (!found)
		status = fail(wait->err, wait->waited_ns < RULE_PATIENCE_NS ? EAGAIN : EINVAL,
			      "the fabric has no rule %s; `verbfab fault list` shows the IDs",
			      wait->name);
	else if (json_integer_value(json_object_get(found, "fired")))
		wait->result = json_incref(found);
	else
		status = fail(wait->err, EAGAIN, "rule %s, \"%.200s\", has not fired", wait->name,
			      request_text(found, "rule"));
	json_decref(list);
	return status;
}

/* Each returns 0 with the result, or -EAGAIN with what it found instead. */
static const struct look {
	const char *kind;
	int (*look)(struct wait *wait);
} looks[] = {
	{ "listener", look_for_listener },
	{ "finding", look_for_finding },
	{ "fault", look_for_fault },
};

static int keep_looking(const struct look *look, struct wait *wait, uint64_t timeout_ns)
{
	const uint64_t start_ns = clock_now_ns(), host_start_ns = clock_trap_ns(CLOCK_MONOTONIC);

	for (uint64_t pause_ns = 0;; wait->waited_ns = clock_now_ns() - start_ns) {
		const bool is_late = wait->waited_ns >= timeout_ns;

		/* A timed fabric's clock may outrun the host's, by which another `run` comes. */
		if (!directory_is_private(wait->client->path))
			wait->waited_ns = MIN(wait->waited_ns,
					      clock_trap_ns(CLOCK_MONOTONIC) - host_start_ns);

		const int status = look->look(wait);

		if (status != -EAGAIN && !(status == -ESRCH && wait->client->may_start))
			return status;
		if (wait->waited_ns >= timeout_ns) {
			const struct error cause = *wait->err;

			return fail(wait->err, ETIMEDOUT, "timed out: %.480s", cause.text);
		}
		pause_ns = backoff_double(pause_ns, FIRST_PAUSE_NS, LONGEST_PAUSE_NS);

		const struct timespec pause = timespec_from_ns(pause_ns);

		if (is_late)
			sys_trap(SYS_nanosleep, (long)&pause, 0, 0, 0, 0, 0);
		else
			nanosleep(&pause, NULL);
	}
}

int client_await(struct client *client, const struct awaited *awaited, json_t **result,
		 struct error *err)
{
	struct wait wait = { client, awaited->name, .err = err };

	for (size_t i = 0; i < ARRAY_SIZE(looks); i++) {
		if (strcmp(looks[i].kind, awaited->kind) != 0)
			continue;

		const int status = keep_looking(&looks[i], &wait, awaited->timeout_ns);

		*result = wait.result;
		return status;
	}
	return fail(err, EINVAL, "cannot wait for \"%.100s\"; give listener, finding or fault",
		    awaited->kind);
}
