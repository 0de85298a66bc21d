/* simulation/connection.c: stands where a program and its provider would. Its queues have no rings:
 * requests are computed when the transport reads them, and completions are counted as they come. */
#include "check/cause.h"
#include "core/qp_state.h"
#include "core/ucontext.h"
#include "simulation/internal.h"

#include <stdlib.h>
#include <unistd.h>

#define QUEUE_DEPTH 255U
#define MESSAGE_BYTES (UINT64_C(1) << 30)
#define CONTEXT_ID 1
#define HOP_LIMIT 64
#define RETRIES 7
#define RNR_TIMER 12

/* What the flows of one adapter share. */
struct host {
	struct ucontext *context;
	struct resource *pd;
	struct cq_record *cq;
};

static struct ring_place place_of(void *owner)
{
	return (struct ring_place){ .entries = (uintptr_t)owner, .process = SERVICE_EXPORT_ID };
}

static void *owner_of(const struct queue *queue)
{
	return (void *)(uintptr_t)queue->place.entries;
}

static void shape(struct queue *queue)
{
	queue->mask = QUEUE_DEPTH;
}

static uint32_t program_index(const struct queue *queue, void *ring UNUSED)
{
	if (queue->role == QUEUE_COMPLETION)
		return queue_cursor(queue);

	const struct connection *connection = owner_of(queue);

	if (queue->role == QUEUE_SEND)
		return MIN(connection->posted, connection->completed + QUEUE_DEPTH);
	return connection->tells_receiver
		       ? MIN(connection->messages, connection->delivered + QUEUE_DEPTH)
		       : 0;
}

static void publish_cursor(struct executor *executor UNUSED, const struct queue *queue UNUSED,
			   void *ring UNUSED, uint32_t cursor UNUSED)
{
}

static uint64_t bytes_before(const struct connection *connection, uint32_t message)
{
	return connection->bytes / connection->messages * message +
	       MIN(message, connection->bytes % connection->messages);
}

static uint64_t message_bytes(const struct connection *connection, uint32_t message)
{
	return connection->bytes / connection->messages +
	       (message < connection->bytes % connection->messages);
}

static void read_send(const struct queue *queue, void *ring UNUSED, uint32_t index,
		      bool datagram UNUSED, struct send_request *request)
{
	const struct connection *connection = owner_of(queue);
	const uint32_t message =
		connection->completed + ((index - connection->completed) & QUEUE_DEPTH);

	request->wr_id = index;
	request->length = message_bytes(connection, message);
	request->signaled = true;
	request->fence = request->is_inline = false;
	request->remote = (struct remote_operation){
		.operation = connection->tells_receiver ? OP_WRITE_IMM : OP_WRITE,
	};
	request->sges[0] = (struct ibv_sge){ 0, (uint32_t)request->length, 0 };
}

static bool read_recv(const struct queue *queue UNUSED, void *ring UNUSED, uint32_t index,
		      struct recv_request *request)
{
	request->wr_id = index;
	request->length = request->sge_count = 0;
	request->malformed = false;
	return true;
}

static bool is_signalled(const struct queue *queue UNUSED, void *ring UNUSED, uint32_t index UNUSED)
{
	return true;
}

static const char *failure_words(enum ibv_wc_status status)
{
	return status == IBV_WC_WR_FLUSH_ERR ? "IBV_WC_WR_FLUSH_ERR (its queue pair has failed)"
					     : status_words(status);
}

static bool write_completion(struct executor *executor UNUSED, const struct queue *queue,
			     void *ring UNUSED, uint32_t index UNUSED, const struct ibv_wc *wc,
			     uint64_t time_ns UNUSED)
{
	const struct host *host = owner_of(queue);
	const struct qp_record *record = qp_record_find(host->context->device, wc->qp_num);
	struct connection *connection =
		container_of(record->resource.owner, struct connection, owner);

	if (wc->status)
		connection->failure = connection->failure ?: failure_words(wc->status);
	else if (record == connection->sender)
		connection->completed++;
	else
		connection->delivered++;
	connection->progressed(connection);
	return true;
}

static const struct queue_format format = { .shape = shape,
					    .program_index = program_index,
					    .publish_cursor = publish_cursor,
					    .read_send = read_send,
					    .read_recv = read_recv,
					    .write_completion = write_completion,
					    .is_signalled = is_signalled };

int hosts_create(struct simulation *simulation, struct error *err)
{
	struct fabric *fabric = &simulation->stack->fabric;
	const uint32_t kind = fabric->options.machine.adapter;

	if (!adapter_has_qp_type(adapters[kind], IBV_QPT_RC))
		return fail(err, EINVAL,
			    "flows need reliable connections, which the %s adapter lacks; give "
			    "another --adapter",
			    adapters[kind]->name);
	memcpy(simulation->adapters, adapters, sizeof(simulation->adapters));
	simulation->adapter = *adapters[kind];
	simulation->adapter.format = format;
	simulation->adapters[kind] = &simulation->adapter;
	heap_make_private(&fabric->registry->heap);
	fabric->registry->view.adapters = simulation->adapters;
	simulation->hosts = calloc(fabric->subnet->topology.node_count, sizeof(struct host));
	return simulation->hosts ? 0 : simulation_out_of_memory(err);
}

void hosts_destroy(struct simulation *simulation)
{
	for (uint32_t node = 0;
	     simulation->hosts && node < simulation_subnet(simulation)->topology.node_count; node++)
		if (simulation->hosts[node].context)
			ucontext_close(simulation->hosts[node].context);
	free(simulation->hosts);
}

uint64_t hosts_count_timeouts(const struct simulation *simulation)
{
	uint64_t count = 0;

	for (uint32_t node = 0; node < simulation_subnet(simulation)->topology.node_count; node++) {
		const struct ucontext *context = simulation->hosts[node].context;

		for (uint32_t i = 0; context && i < context->device->hca->port_count; i++)
			count += context->device->hca->ports[i].hw_counters[HW_ACK_TIMEOUT];
	}
	return count;
}

/* NULL if the fabric has no room for it. */
static struct host *open_host(struct simulation *simulation, uint32_t node)
{
	struct host *host = &simulation->hosts[node];
	const struct ring_place place = place_of(host);

	if (host->context)
		return host;

	struct device *device = subnet_node_device(&simulation_subnet(simulation)->nodes[node]);

	host->context = device ? ucontext_create(device, CONTEXT_ID, getpid()) : NULL;
	host->pd = host->context
			   ? resource_create(host->context, RESOURCE_PD, sizeof(*host->pd), NULL)
			   : NULL;
	if (!host->pd || cq_create(host->context, QUEUE_DEPTH, NULL, 0, &place, &host->cq))
		return NULL;
	return host;
}

/* A queue pair that fails tells of it by its completions. */
static void ignore_event(struct resource_owner *owner UNUSED, enum ibv_event_type type UNUSED)
{
}

static void ignore_end(struct resource_owner *owner UNUSED)
{
}

static int create_qp(struct connection *connection, const struct host *host,
		     struct qp_record **created)
{
	const struct qp_request request = { .type = IBV_QPT_RC,
					    .send_cq = host->cq,
					    .recv_cq = host->cq,
					    .cap = { QUEUE_DEPTH, QUEUE_DEPTH, 1, 1, 0 },
					    .send_place = place_of(connection),
					    .recv_place = place_of(connection),
					    .moves_no_bytes = true };
	const int status = qp_create(host->pd, &request, created);

	if (status == 0)
		(*created)->resource.owner = &connection->owner;
	return status;
}

/* One end of a connection. */
struct end {
	struct qp_record *record;
	const struct port *port;
	uint8_t level;
};

static struct end end_at(struct qp_record *record, struct port_ref at, uint8_t level)
{
	return (struct end){ record, &record->resource.context->device->hca->ports[at.port - 1],
			     level };
}

static union ibv_gid gid_of(const struct end *end)
{
	if (end->port->traits.has_ip_gids)
		return node_public_gid(end->record->resource.context->device->node,
				       end->port->rail);
	return end->port->gids[end->port->traits.has_wide_lids].gid;
}

/* The lowest that has the priority. */
static uint8_t traffic_class_of(uint8_t priority)
{
	uint8_t traffic_class = 0;

	while (traffic_class < UINT8_MAX && traffic_class_priority(traffic_class) < priority)
		traffic_class++;
	return traffic_class;
}

static struct ibv_ah_attr address_between(const struct end *own, const struct end *peer,
					  const struct connection_request *request)
{
	const union ibv_gid source = gid_of(own);
	const uint16_t lid = port_verbs_lid(peer->port, peer->port->lid);

	return (struct ibv_ah_attr){
		.grh = { .dgid = gid_of(peer),
			 .flow_label = (uint32_t)(request->entropy % FLOW_LABEL_MASK) + 1,
			 .sgid_index = (uint8_t)MAX(port_gid_find(own->port, &source), 0),
			 .hop_limit = HOP_LIMIT,
			 .traffic_class = traffic_class_of(request->priority) },
		.dlid = lid,
		.sl = own->level,
		.is_global = own->port->traits.needs_grh || lid != peer->port->lid,
		.port_num = own->port->number,
	};
}

/* The first partition in which the two can talk, by its index at `own`. */
static uint16_t shared_pkey_index(const struct port *own, const struct port *peer)
{
	uint16_t index = 0, least = UINT16_MAX;

	for (uint16_t i = 0; i < own->pkey_count; i++) {
		const uint16_t partition = own->pkeys[i] & (PKEY_FULL_MEMBER - 1);

		if (partition && partition < least && port_pkey_match(peer, own->pkeys[i]) >= 0) {
			least = partition;
			index = i;
		}
	}
	return index;
}

static int join(const struct simulation *simulation, const struct end *own, const struct end *peer,
		const struct connection_request *request)
{
	struct ibv_qp_attr attr = {
		.port_num = own->port->number,
		.pkey_index = shared_pkey_index(own->port, peer->port),
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = address_between(own, peer, request),
		.path_mtu = MIN(own->port->active_mtu, peer->port->active_mtu),
		.dest_qp_num = peer->record->qp->number,
		.min_rnr_timer = RNR_TIMER,
		.timeout = simulation->ack_timeout,
		.retry_cnt = RETRIES,
		.rnr_retry = RETRIES,
	};
	int status = 0;

	for (attr.qp_state = IBV_QPS_INIT; !status && attr.qp_state <= IBV_QPS_RTS; attr.qp_state++)
		status = qp_modify(
			own->record, &attr,
			IBV_QP_STATE | qp_attributes_to_give(own->record->qp, attr.qp_state, 0));
	return status;
}

int connection_open(struct connection *connection, struct simulation *simulation,
		    const struct connection_request *request, struct error *err)
{
	const struct stripe *there = &request->stripe;
	const struct stripe back = { there->destination, there->source, 0 };
	const struct host *from = open_host(simulation, there->source.node);
	const struct host *to = open_host(simulation, there->destination.node);
	const uint64_t step_bytes = MESSAGE_BYTES * simulation->traffic.steps;

	connection->owner = (struct resource_owner){ .notice = ignore_event, .end = ignore_end };
	connection->bytes = there->bytes;
	connection->messages_per_step =
		(uint32_t)MAX((there->bytes + step_bytes - 1) / step_bytes, 1);
	connection->messages = connection->messages_per_step * simulation->traffic.steps;
	if (!from || !to || create_qp(connection, from, &connection->sender) ||
	    create_qp(connection, to, &connection->receiver))
		return fail(
			err, ENOMEM,
			"there is no room for more queue pairs between %s and %s, since so many "
			"flows run at once; spread their starts, or give fewer",
			subnet_node_name(simulation_port(simulation, back.destination)->node),
			subnet_node_name(simulation_port(simulation, back.source)->node));

	const struct end sender = end_at(connection->sender, there->source,
					 network_level(simulation, there, request->priority));
	const struct end receiver = end_at(connection->receiver, back.source,
					   network_level(simulation, &back, request->priority));

	if (from->context->is_lost || to->context->is_lost)
		connection->failure = "an adapter has had a fatal error";
	else if (join(simulation, &receiver, &sender, request) ||
		 join(simulation, &sender, &receiver, request))
		connection->failure = "the destination cannot be reached";
	return 0;
}

void connection_close(struct connection *connection)
{
	struct qp_record *const records[] = { connection->sender, connection->receiver };
	struct events_read events;

	for (size_t i = 0; i < ARRAY_SIZE(records); i++)
		if (records[i])
			resource_destroy(&records[i]->resource, &events);
}

void connection_post(struct connection *connection, uint32_t steps)
{
	connection->posted = MIN(steps * connection->messages_per_step, connection->messages);
	if (!connection->failure && connection->completed < connection->posted)
		resource_schedule(&connection->sender->resource);
}

uint64_t connection_arrived_bytes(const struct connection *connection)
{
	const struct qp *qp = connection->sender->qp;
	const uint64_t packets =
		qp->sender.engaged
			? (connection->receiver->qp->receiver.psn - qp->sender.outbound.head_psn) &
				  qp->psn_mask
			: 0;

	return MIN(bytes_before(connection, connection->completed) +
			   packets * mtu_bytes(qp->attr.path_mtu),
		   bytes_before(connection, connection->posted));
}
