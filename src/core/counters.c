#include "core/counters.h"

#include "core/address.h"
#include "core/qp.h"
#include "core/registry.h"

#include <stdlib.h>

void usage_add(struct usage *sum, const struct usage *part)
{
	traffic_add(&sum->sent, part->sent.packets, part->sent.bytes);
	traffic_add(&sum->received, part->received.packets, part->received.bytes);
	sum->errors += part->errors;
	sum->retransmissions += part->retransmissions;
}

static void note_peer(struct qp_summary *summary, struct qp *qp)
{
	struct registry *registry = summary->device->registry;
	const struct route route = atomic_load(&qp_path(&registry->view, qp)->route);

	if (summary->peer_qpn != qp->attr.dest_qp_num)
		summary->peer = NULL;
	summary->peer_qpn = qp->attr.dest_qp_num;
	if (route.port && route.device < registry->device_count)
		summary->peer = registry->devices[route.device];
}

void qp_summarize(struct qp_record *record)
{
	struct qp_summary *summary = &record->summary;
	struct qp *qp = record->qp;

	summary->device = record->resource.context->device;
	summary->qpn = qp->number;
	summary->pid = record->resource.context->pid;
	summary->type = qp->type;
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
	struct registry *registry = resource_registry(&record->resource);
	struct ended_qps *ended = &registry->ended_qps;

	qp_update_counters(record);
	qp_summarize(record);
	if (usage_is_empty(&record->summary.usage))
		return;
	record->summary.ended_s = (double)registry_time_of_day_ns(registry) / NS_PER_S;
	ended->kept[ended->count++ % ENDED_QPS_KEPT] = record->summary;
}

void port_count_sent(struct port_counters *counters, struct traffic traffic, enum cast cast)
{
	counters->has_carried_data |= traffic.packets && cast != MANAGEMENT;
	counters->values[COUNTER_XMIT_BYTES] += traffic.bytes;
	counters->values[COUNTER_XMIT_PACKETS] += traffic.packets;
	counters->values[cast == MULTICAST ? COUNTER_MULTICAST_XMIT_PACKETS
					   : COUNTER_UNICAST_XMIT_PACKETS] += traffic.packets;
}

void port_count_received(struct port_counters *counters, struct traffic traffic, enum cast cast)
{
	counters->has_carried_data |= traffic.packets && cast != MANAGEMENT;
	counters->values[COUNTER_RCV_BYTES] += traffic.bytes;
	counters->values[COUNTER_RCV_PACKETS] += traffic.packets;
	counters->values[cast == MULTICAST ? COUNTER_MULTICAST_RCV_PACKETS
					   : COUNTER_UNICAST_RCV_PACKETS] += traffic.packets;
}

struct port_counters *device_port_counters(const struct device *device, uint8_t port)
{
	return &device->counters[port - 1];
}

static bool has_one_path(const struct qp *qp)
{
	return qp->service.is_connected && !qp->service.is_dynamic;
}

/* Returns the header bytes of each packet, which posters do not count. */
static uint32_t fixed_header_bytes(const struct port *port, const struct qp *qp)
{
	uint32_t bytes = port_link_header_bytes(port, qp->path.dlid);

	if (!has_one_path(qp))
		return bytes;
	if (qp->path.address.is_global)
		bytes += network_header_bytes(port, &qp->path.sgid);
	return bytes + BTH_BYTES + ICRC_BYTES;
}

/* Posters may be adding meanwhile. The next call finds the rest, or what they have taken back. */
static struct traffic take_news(struct traffic *known, const volatile struct traffic *sender,
				const volatile struct traffic *receiver, uint32_t header_bytes)
{
	const struct traffic now = { sender->packets + receiver->packets,
				     sender->bytes + receiver->bytes };
	const uint64_t packets = now.packets - known->packets;
	const struct traffic news = { packets, now.bytes - known->bytes + packets * header_bytes };

	*known = now;
	return news;
}

/* Returns false if the queue pair has counted nothing new. */
static bool fold(struct qp_record *record)
{
	struct device *device = record->resource.context->device;
	const struct qp *qp = record->qp;
	struct port *port = hca_port(device->hca, qp->attr.port_num);

	if (!port)
		return false;
	for (int i = 0; i < HW_TALLIES; i++) {
		const uint32_t now = __atomic_load_n(&qp->receiver.tallies[i], __ATOMIC_RELAXED);

		port->hw_counters[i] += now - record->tallied[i];
		record->tallied[i] = now;
	}

	struct port_counters *counters = device_port_counters(device, port->number);
	const uint32_t header_bytes = fixed_header_bytes(port, qp);
	const struct traffic sent = take_news(&record->counted.sent, &qp->sender.counters.sent,
					      &qp->receiver.counters.sent, header_bytes);
	const struct traffic received =
		take_news(&record->counted.received, &qp->sender.counters.received,
			  &qp->receiver.counters.received, header_bytes);

	usage_add(&record->summary.usage, &(struct usage){ .sent = sent, .received = received });
	port_count_sent(counters, sent, UNICAST);
	port_count_received(counters, received, UNICAST);
	if (has_one_path(qp))
		trail_count(record->trail, sent);
	else if (sent.packets && port->traits.counts_at_switches)
		device->has_sent_datagrams = true;
	return sent.packets || received.packets;
}

void qp_update_counters(struct qp_record *record)
{
	fold(record);
}

/* Not qp_quiesce, which would hold posters up. A busy queue pair simply stays active. */
static void try_retire(struct qp_record *record)
{
	struct executor *executor = &resource_view(&record->resource)->executor;
	struct qp *qp = record->qp;

	if (!lock_take_free(executor, &qp->receiver.lock))
		return;
	if (!lock_take_free(executor, &qp->sender.lock)) {
		lock_release(executor, &qp->receiver.lock);
		return;
	}
	fold(record);
	qp_set_active(executor, qp, false);
	qp_resume(record);
}

void device_update_counters(const struct device *device)
{
	const struct registry_hooks *hooks = &device->registry->hooks;
	const struct pool *qps = &device->pools[RESOURCE_QP];

	if (hooks->update_counters)
		hooks->update_counters(hooks->owner);
	for (uint32_t first = 0; first < qps->numbers.first + qps->capacity && first < HCA_QP_SLOTS;
	     first += 64) {
		const _Atomic uint64_t *word = table_find(&device->registry->view.arena,
							  &device->hca->active_qps, first / 64);

		for (uint64_t bits = word ? atomic_load(word) : 0; bits; bits &= bits - 1) {
			struct qp_record *record =
				pool_find(qps, first + (uint32_t)__builtin_ctzll(bits));

			if (record && !fold(record))
				try_retire(record);
		}
	}
}

/* An address handle's datagrams count along its trail. */
static void ah_update_counters(const struct device *device, struct ah_record *record)
{
	struct traffic news = { atomic_exchange(&record->ah->sent_packets, 0), 0 };

	if (!news.packets)
		return;

	const struct path *path = &record->ah->path;
	const struct port *port = hca_port(device->hca, path->address.port_num);

	news.bytes = atomic_exchange(&record->ah->sent_bytes, 0) +
		     news.packets * port_link_header_bytes(port, path->dlid);
	trail_count(record->trail, news);
}

static void update_address_handles(const struct device *device, const struct pool *ahs)
{
	for (uint32_t i = 0; i < ahs->capacity; i++) {
		struct ah_record *record = pool_find(ahs, ahs->numbers.first + i);

		if (record)
			ah_update_counters(device, record);
	}
}

void registry_update_counters(const struct registry *registry)
{
	for (uint32_t index = 0; index < registry->device_count; index++) {
		struct device *device = registry->devices[index];

		device_update_counters(device);
		if (!device->has_sent_datagrams)
			continue;
		device->has_sent_datagrams = false;
		update_address_handles(device, &device->pools[RESOURCE_AH]);
		update_address_handles(device, &device->vectors);
	}
}

void path_set_trail(const struct device *device, const struct path *path, struct trail *trail)
{
	struct trail *old = trail;

	if (path->in_handle) {
		const struct ah *ah = container_of(path, struct ah, path);
		struct ah_record *handle = pool_find(&device->pools[RESOURCE_AH], ah->number)
						   ?: pool_find(&device->vectors, ah->number);

		if (handle && handle->ah == ah) {
			ah_update_counters(device, handle);
			old = handle->trail;
			handle->trail = trail;
		}
	} else {
		const struct qp *qp = container_of(path, struct qp, path);
		struct qp_record *pair = qp_record_find(device, qp->number);

		if (pair && pair->qp == qp) {
			fold(pair);
			old = pair->trail;
			pair->trail = trail;
		}
	}
	free(old);
}

void violation_record(struct view *view, const struct qp *qp, enum packet_key kind, uint32_t key,
		      struct packet_source source)
{
	const struct registry *registry = registry_of(view);
	struct port *port = qp_port(view, qp);
	const struct key_violation violation = { .key = key,
						 .slid = source.lid,
						 .dlid = port->lid,
						 .source_qp = source.qpn,
						 .destination_qp = qp->number,
						 .sl = source.sl };

	++*(kind == PARTITION_KEY ? &port->bad_pkeys : &port->bad_qkeys);
	if (registry->hooks.key_violated)
		registry->hooks.key_violated(registry->devices[qp_hca(view, qp)->index],
					     port->number, kind, &violation);
}
