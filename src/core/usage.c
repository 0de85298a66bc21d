#include "core/usage.h"

#include "core/qp.h"

void usage_add(struct usage *sum, const struct usage *part)
{
	traffic_add(&sum->sent, part->sent.packets, part->sent.bytes);
	traffic_add(&sum->received, part->received.packets, part->received.bytes);
	sum->errors += part->errors;
	sum->retransmissions += part->retransmissions;
}

static void note_peer(struct qp_summary *summary, const struct qp *qp)
{
	const struct registry *registry = summary->device->registry;
	const struct route route = atomic_load(&qp->path.route);

	if (summary->peer_qpn != qp->attr.dest_qp_num)
		summary->peer = NULL;
	summary->peer_qpn = qp->attr.dest_qp_num;
	if (route.port && route.device < registry->device_count)
		summary->peer = registry->devices[route.device];
}

void qp_summarize(struct qp_record *record)
{
	struct qp_summary *summary = &record->summary;
	const struct qp *qp = record->qp;

	summary->device = record->resource.context->device;
	summary->qpn = qp->number;
	summary->pid = record->resource.context->pid;
	summary->type = qp_verbs_type(qp);
	summary->state = qp_state(qp);
	summary->usage.errors = qp->errors;
	summary->usage.retransmissions = qp->retransmissions;
	if (qp->attr.port_num)
		summary->port = qp->attr.port_num;
	if (qp->attr.dest_qp_num)
		note_peer(summary, qp);
}

void qp_note_end(struct qp_record *record)
{
	struct ended_qps *ended = &resource_registry(&record->resource)->ended_qps;
	struct timespec now;

	qp_update_counters(record);
	qp_summarize(record);
	if (usage_is_empty(&record->summary.usage))
		return;
	clock_gettime(CLOCK_REALTIME, &now);
	record->summary.ended_s = (double)now.tv_sec + (double)now.tv_nsec / (double)NS_PER_S;
	ended->kept[ended->count++ % ENDED_QPS_KEPT] = record->summary;
}
