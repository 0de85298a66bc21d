#include "service/traffic_qps.h"

#include "core/qp.h"
#include "service/values.h"

#include <stdlib.h>

struct candidate {
	const struct qp_summary *summary;
	uint64_t growth; /* since the snapshot before */
};

static const char *state_name(enum ibv_qp_state state)
{
	static const char *const names[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return state < ARRAY_SIZE(names) ? names[state] : "?";
}

static const char *type_name(enum ibv_qp_type type)
{
	if (type == IBV_QPT_XRC_SEND || type == IBV_QPT_XRC_RECV)
		return "XRC";
	return type == IBV_QPT_RC ? "RC" : type == IBV_QPT_UC ? "UC" : "UD";
}

static void set_count(json_t *row, const char *key, uint64_t count)
{
	json_object_set_new_nocheck(row, key, json_integer((json_int_t)MIN(count, INT64_MAX)));
}

json_t *traffic_add_counts(json_t *row, const struct usage *usage)
{
	set_count(row, "sent_bytes", usage->sent.bytes);
	set_count(row, "received_bytes", usage->received.bytes);
	set_count(row, "sent_packets", usage->sent.packets);
	set_count(row, "received_packets", usage->received.packets);
	set_count(row, "errors", usage->errors);
	set_count(row, "retransmissions", usage->retransmissions);
	return row;
}

static json_t *describe_owner(const struct device *device)
{
	const struct node *node = device->node;

	return describe_text(node->place ? subnet_node_name(node->place) : node->name);
}

static json_t *describe_qp(const struct qp_summary *qp)
{
	json_t *row =
		json_pack("{so ss si si ss ss si so* so* so*}", "node", describe_owner(qp->device),
			  "device", qp->device->identity.name, "port", qp->port, "qpn", qp->qpn,
			  "type", type_name(qp->type), "state", state_name(qp->state), "pid",
			  qp->pid, "peer_node", qp->peer ? describe_owner(qp->peer) : NULL,
			  "peer_qpn", qp->peer_qpn ? json_integer(qp->peer_qpn) : NULL, "ended",
			  qp->ended_s > 0 ? json_real(qp->ended_s) : NULL);

	return traffic_add_counts(row, &qp->usage);
}

static uint64_t activity(const struct usage *usage)
{
	return usage_bytes(usage) + usage->errors + usage->retransmissions;
}

static int busiest_first(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	const uint64_t total_a = activity(&a->summary->usage);
	const uint64_t total_b = activity(&b->summary->usage);

	if (a->growth != b->growth)
		return a->growth < b->growth ? 1 : -1;
	return (total_a < total_b) - (total_a > total_b);
}

static size_t find_candidates(const struct device *device, bool active_only,
			      struct candidate *candidates)
{
	const struct pool *qps = &device->pools[RESOURCE_QP];
	size_t count = 0;

	for (uint32_t i = 0; i < qps->capacity; i++) {
		struct qp_record *record = pool_find(qps, qps->numbers.first + i);

		if (!record)
			continue;
		qp_summarize(record);

		const uint64_t total = activity(&record->summary.usage);

		if (total || !active_only)
			candidates[count++] = (struct candidate){ &record->summary,
								  total - record->activity_seen };
		record->activity_seen = total;
	}
	return count;
}

void traffic_add_qps(json_t *snapshot, const struct registry *registry, bool active_only,
		     size_t most)
{
	size_t capacity = 1, count = 0;

	for (uint32_t i = 0; i < registry->device_count; i++)
		capacity += registry->devices[i]->pools[RESOURCE_QP].numbers.used;

	struct candidate *candidates = calloc(capacity, sizeof(*candidates));
	json_t *rows = json_array();

	for (uint32_t i = 0; candidates && i < registry->device_count; i++)
		count += find_candidates(registry->devices[i], active_only, candidates + count);
	if (count > most)
		qsort(candidates, count, sizeof(*candidates), busiest_first);
	for (size_t i = 0; i < MIN(count, most); i++)
		json_array_append_new(rows, describe_qp(candidates[i].summary));
	set_count(snapshot, "qps_left_out",
		  (candidates ? count : capacity - 1) - json_array_size(rows));
	json_object_set_new(snapshot, "qps", rows);
	free(candidates);
}

void traffic_add_ended_qps(json_t *snapshot, const struct registry *registry)
{
	const struct ended_qps *ended = &registry->ended_qps;
	const uint64_t first = ended->count - MIN(ended->count, ENDED_QPS_KEPT);
	json_t *rows = json_array();

	for (uint64_t i = first; i < ended->count; i++)
		json_array_append_new(rows, describe_qp(&ended->kept[i % ENDED_QPS_KEPT]));
	json_object_set_new(snapshot, "ended_qps", rows);
	set_count(snapshot, "ended_qps_left_out", first);
}
