/* The service's side of a usNIC. Its interface is that of Linux's own driver, which reports no
 * further capabilities to libfabric's provider. Each context has a virtual function, whose
 * registers the program maps, and each queue pair a UDP port. A frame is Ethernet, IPv4 and UDP
 * headers and a payload, with no FCS. The program writes the headers, so they may hold anything,
 * and leaves both checksums to the adapter. */
#include "providers/driver.h"
#include "base/clock.h"
#include "core/dialogue.h"
#include "core/registry.h"
#include "core/ucontext.h"
#include "providers/usnic/driver_rings.h"

#include <stdlib.h>
#include <unistd.h>

/* Where a queue pair's registers are. */
struct usnic_place {
	uint64_t bar_offset; /* in the fabric's memory */
	uint32_t bar_bytes;
	uint16_t index, send_cq, recv_cq;
};

struct usnic_function {
	struct context_extension extension;
	struct ucontext *context;
	struct usnic_bar *bar;
	uint64_t bar_offset;
	struct timer poll;
	struct backoff backoff;
	bool is_helped; /* a hook has announced the latest frames */
	struct list endpoints;
	bool index_is_taken[USNIC_QPS_PER_FUNCTION];
	uint32_t cq_count;
	uint32_t cq_handles[USNIC_CQS_PER_FUNCTION]; /* one that is stale frees its place */
};

struct endpoint {
	struct qp_extension extension;
	struct usnic_function *function;
	struct list link;
	uint16_t udp_port;
	struct usnic_rings rings;
	uint32_t attended_cursor; /* the send queue's, when a hook last woke the service */
	uint64_t attended_ns;
	struct list delayed;
	uint32_t delayed_count;
};

/* It came while the program's pages were on the move, which a card would not have noticed. */
struct delayed_frame {
	struct list link;
	uint32_t length;
	uint8_t bytes[];
};

static uint32_t bar_bytes(void)
{
	return (uint32_t)align_up(sizeof(struct usnic_bar), (uint64_t)getpagesize());
}

static struct usnic_function *function_of(const struct ucontext *context)
{
	return context->extension
		       ? container_of(context->extension, struct usnic_function, extension)
		       : NULL;
}

static struct timers *timers_of(const struct usnic_function *function)
{
	return &function->context->device->registry->loop->timers;
}

/* A store to a register wakes nobody. Looks fall on a grid, so idle functions share a wake-up. */
static void schedule(struct usnic_function *function, bool is_busy)
{
	const uint64_t now_ns = timers_of(function)->now_ns;
	const uint64_t delay_ns = MAX(backoff_delay_ns(&function->backoff, is_busy, now_ns),
				      function->is_helped ? BACKOFF_HELPED_NS : 0);

	timer_arm(timers_of(function), &function->poll,
		  delay_ns < BACKOFF_LONGEST_NS ? now_ns + delay_ns
						: now_ns - now_ns % delay_ns + delay_ns);
}

/* A look that hooks have made rare must not be put off again and again. */
static void expect_work(struct usnic_function *function)
{
	if (function->is_helped)
		function->backoff.last_work_ns = timers_of(function)->now_ns;
	else
		schedule(function, true);
}

static bool is_in_state(const struct endpoint *endpoint, enum ibv_qp_state state)
{
	return qp_state(endpoint->rings.record->qp) == state;
}

static void count_drop(const struct endpoint *endpoint)
{
	hca_port(endpoint->function->context->device->hca, 1)->hw_counters[HW_NO_BUFFER]++;
}

/* Returns whether the frame is dealt with. */
static bool take_frame(struct endpoint *endpoint, const uint8_t *frame, uint32_t length)
{
	const enum usnic_arrival arrival = usnic_rings_receive(&endpoint->rings, frame, length);

	if (arrival == USNIC_NO_BUFFER)
		count_drop(endpoint);
	else if (arrival != USNIC_DELAYED)
		expect_work(endpoint->function); /* an answer is likely */
	return arrival != USNIC_DELAYED;
}

/* No ring has buffers for more frames than are kept. */
static void delay_frame(struct endpoint *endpoint, const uint8_t *frame, uint32_t length)
{
	struct delayed_frame *delayed =
		endpoint->delayed_count < USNIC_RING_MAX ? malloc(sizeof(*delayed) + length) : NULL;

	if (!delayed) {
		count_drop(endpoint);
		return;
	}
	delayed->length = length;
	memcpy(delayed->bytes, frame, length);
	list_append(&endpoint->delayed, &delayed->link);
	endpoint->delayed_count++;
}

static void forget_delayed(struct endpoint *endpoint, struct delayed_frame *delayed)
{
	list_remove(&delayed->link);
	endpoint->delayed_count--;
	free(delayed);
}

/* Returns whether any are left. */
static bool take_delayed(struct endpoint *endpoint)
{
	uint32_t left = USNIC_FRAMES_PER_TURN;

	list_for_each(delayed, &endpoint->delayed, struct delayed_frame, link) {
		if (!left-- || !take_frame(endpoint, delayed->bytes, delayed->length))
			return true;
		forget_delayed(endpoint, delayed);
	}
	return false;
}

static void look(struct timer *timer)
{
	struct usnic_function *function = container_of(timer, struct usnic_function, poll);
	bool is_busy = false;

	list_for_each(endpoint, &function->endpoints, struct endpoint, link) {
		take_delayed(endpoint);
		if (is_in_state(endpoint, IBV_QPS_RTS))
			is_busy |= usnic_rings_serve(&endpoint->rings);
	}
	function->is_helped &= !is_busy;
	if (!list_empty(&function->endpoints))
		schedule(function, is_busy);
}

static void attend(struct qp_extension *extension)
{
	struct endpoint *endpoint = container_of(extension, struct endpoint, extension);

	/* A look may have found the frames first. Its timer must still stand back for the hooks. */
	if (!is_in_state(endpoint, IBV_QPS_RTS) ||
	    (!usnic_rings_serve(&endpoint->rings) &&
	     endpoint->rings.send.cursor == endpoint->attended_cursor))
		return;
	endpoint->attended_cursor = endpoint->rings.send.cursor;
	endpoint->attended_ns = timers_of(endpoint->function)->now_ns;
	endpoint->function->is_helped = true;
	expect_work(endpoint->function);
	if (endpoint->rings.send.cursor !=
	    endpoint->rings.send.registers->posted_index % USNIC_RING_MAX)
		resource_schedule(&endpoint->rings.record->resource);
}

static void destroy_function(struct context_extension *extension)
{
	struct usnic_function *function = container_of(extension, struct usnic_function, extension);

	timer_cancel(timers_of(function), &function->poll);
	heap_free_ring(&function->context->device->registry->heap, bar_bytes(),
		       function->bar_offset);
	free(function);
}

enum usnic_block_type {
	USNIC_BLOCK_END,
	USNIC_BLOCK_SEND,
	USNIC_BLOCK_RECV,
	USNIC_BLOCK_CQ,
};

#define USNIC_BAR_MAGIC 0x766e6963 /* "vnic" */

static struct usnic_function *create_function(struct ucontext *context)
{
	static const struct usnic_block blocks[] = {
		{ USNIC_BLOCK_SEND, 0, offsetof(struct usnic_bar, send), USNIC_QPS_PER_FUNCTION },
		{ USNIC_BLOCK_RECV, 0, offsetof(struct usnic_bar, recv), USNIC_QPS_PER_FUNCTION },
		{ USNIC_BLOCK_CQ, 0, offsetof(struct usnic_bar, cq), USNIC_CQS_PER_FUNCTION },
	};
	struct usnic_function *function = calloc(1, sizeof(*function));

	if (function)
		function->bar = heap_alloc_ring(&context->device->registry->heap, bar_bytes(),
						&function->bar_offset);
	if (!function || !function->bar) {
		free(function);
		return NULL;
	}
	function->bar->magic = USNIC_BAR_MAGIC;
	memcpy(function->bar->blocks, blocks, sizeof(blocks));
	function->context = context;
	function->extension.destroy = destroy_function;
	timer_init(&function->poll, look);
	list_init(&function->endpoints);
	context->extension = &function->extension;
	return function;
}

/* A CQ keeps its registers while it lives, so queue pairs can share it. False if none are free. */
static bool place_cq(struct usnic_function *function, const struct cq_record *cq, uint16_t *place)
{
	uint32_t vacant = function->cq_count;

	for (*place = 0; *place < function->cq_count; ++*place) {
		const uint32_t handle = function->cq_handles[*place];

		if (handle == cq->resource.number)
			return true;
		if (!resource_find(function->context, RESOURCE_CQ, handle))
			vacant = *place;
	}
	if (vacant == USNIC_CQS_PER_FUNCTION)
		return false;
	function->cq_count = MAX(function->cq_count, vacant + 1);
	function->cq_handles[vacant] = cq->resource.number;
	*place = (uint16_t)vacant;
	return true;
}

static bool place_qp(struct usnic_function *function, const struct qp_record *record,
		     struct usnic_place *place)
{
	*place = (struct usnic_place){ .bar_offset = function->bar_offset,
				       .bar_bytes = bar_bytes() };
	while (place->index < USNIC_QPS_PER_FUNCTION && function->index_is_taken[place->index])
		place->index++;
	return place->index < USNIC_QPS_PER_FUNCTION &&
	       place_cq(function, record->send_cq, &place->send_cq) &&
	       place_cq(function, record->recv_cq, &place->recv_cq);
}

static struct endpoint *find_endpoint(struct device *device, uint16_t udp_port)
{

	list_for_each(context, &device->contexts, struct ucontext, link) {
		struct usnic_function *function = function_of(context);

		if (!function)
			continue;
		list_for_each(endpoint, &function->endpoints, struct endpoint, link)
			if (endpoint->udp_port == udp_port)
				return endpoint;
	}
	return NULL;
}

static bool receive_frame(struct device *device, uint16_t udp_port, const uint8_t *frame,
			  uint32_t length)
{
	struct endpoint *endpoint = find_endpoint(device, udp_port);

	if (!endpoint ||
	    !(is_in_state(endpoint, IBV_QPS_RTR) || is_in_state(endpoint, IBV_QPS_RTS)))
		return false;
	if (take_delayed(endpoint) || !take_frame(endpoint, frame, length))
		delay_frame(endpoint, frame, length);
	dialogue_expect_answer(device->registry->loop, endpoint->rings.record->qp,
			       endpoint->attended_ns);
	return true;
}

static int claim_port(const struct device *device, uint16_t udp_port, bool claimed)
{
	const struct registry_hooks *hooks = &device->registry->hooks;

	return hooks->claim_udp_port(hooks->owner, device, udp_port, claimed);
}

static void detach(struct qp_extension *extension)
{
	struct endpoint *endpoint = container_of(extension, struct endpoint, extension);

	if (is_in_state(endpoint, IBV_QPS_RTS))
		usnic_rings_drain(&endpoint->rings);
	list_for_each(delayed, &endpoint->delayed, struct delayed_frame, link)
		forget_delayed(endpoint, delayed);
	endpoint->function->index_is_taken[endpoint->rings.index] = false;
	claim_port(endpoint->function->context->device, endpoint->udp_port, false);
	list_remove(&endpoint->link);
	free(endpoint);
}

/* The rings are not ours to place, so a queue's place says instead where the format's `abandon`
 * finds its registers, its CQ's, and its number. */
static void note_place(struct queue *queue, const struct endpoint *endpoint,
		       const struct usnic_ring *ring)
{
	const struct usnic_function *function = endpoint->function;
	const uint64_t shift = function->bar_offset - (uintptr_t)function->bar;

	queue->place = (struct ring_place){ .doorbell = (uintptr_t)ring->registers + shift,
					    .entries = (uintptr_t)ring->cq + shift,
					    .extension = endpoint->rings.index };
}

/* Gives a new queue pair its UDP port and its registers, until it ends. Returns 0 or -errno. */
static int open_endpoint(struct qp_record *record, uint16_t udp_port, struct usnic_place *place)
{
	struct ucontext *context = record->resource.context;
	struct usnic_function *function = function_of(context) ?: create_function(context);

	if (!function)
		return -ENOMEM;
	if (find_endpoint(context->device, udp_port))
		return decline(context->device, EADDRINUSE,
			       "another queue pair has UDP port %u; bind the socket to a free one",
			       udp_port);
	if (!place_qp(function, record, place))
		return decline(
			context->device, ENOMEM,
			"a usNIC context has room for %d queue pairs and %d CQs; open another",
			USNIC_QPS_PER_FUNCTION, USNIC_CQS_PER_FUNCTION);

	struct usnic_bar *bar = function->bar;
	struct endpoint *endpoint = malloc(sizeof(*endpoint));
	const int status = endpoint ? claim_port(context->device, udp_port, true) : -ENOMEM;

	if (status) {
		free(endpoint);
		return status;
	}
	*endpoint = (struct endpoint){
		.extension = { .destroy = detach, .attend = attend },
		.function = function,
		.udp_port = udp_port,
		.rings = { .record = record,
			   .index = place->index,
			   .dma.pd = record->resource.pd,
			   .send = { &bar->send[place->index], .cq = &bar->cq[place->send_cq] },
			   .recv = { &bar->recv[place->index], .cq = &bar->cq[place->recv_cq] } },
	};
	list_init(&endpoint->delayed);
	note_place(&record->qp->sender.queue, endpoint, &endpoint->rings.send);
	note_place(&record->qp->own_queue.guarded.queue, endpoint, &endpoint->rings.recv);
	function->index_is_taken[place->index] = true;
	list_append(&function->endpoints, &endpoint->link);
	record->endpoint = &endpoint->extension;
	context->device->receive_frame = receive_frame;
	schedule(function, true);
	return 0;
}

#define TRANSPORT_IPV4_UDP 2

static int attach(struct udata *udata, struct qp_record *record, struct usnic_place *place)
{
	struct usnic_qp_input input;

	if (udata_read(udata, &input, sizeof(input), sizeof(input)) ||
	    input.transport != TRANSPORT_IPV4_UDP || !input.socket || input.socket > UINT16_MAX)
		return decline(udata->context->device, EINVAL,
			       "a usNIC queue pair takes its port from a UDP socket; pass one that "
			       "is bound to an IPv4 address");
	return open_endpoint(record, (uint16_t)input.socket, place);
}

static int respond_qp(struct udata *udata, const struct qp_record *created)
{
	struct qp_record *record = qp_record_find(udata->context->device, created->qp->number);
	struct usnic_place place = { 0 };
	const int status = attach(udata, record, &place);

	if (status) {
		resource_destroy(&record->resource, &(struct events_read){ 0 });
		return status;
	}

	const struct usnic_qp_response response = {
		.function = (uint32_t)(place.bar_offset / (uint64_t)getpagesize()),
		.group = record->qp->number,
		.bar_bus_address = place.bar_offset,
		.bar_bytes = place.bar_bytes,
		.send_count = 1,
		.recv_count = 1,
		.cq_count = 2,
		.send = { place.index },
		.recv = { place.index },
		.cq = { place.recv_cq, place.send_cq },
		.transport = TRANSPORT_IPV4_UDP,
	};

	return udata_respond(udata, &response, sizeof(response));
}

/* The program names only the state, since a usNIC has no keys or sequence numbers. */
static uint32_t imply_attributes(const struct qp_record *record, struct ibv_qp_attr *attr)
{
	const enum ibv_qp_state from = qp_state(record->qp);

	attr->port_num = 1;
	if (attr->qp_state == IBV_QPS_INIT)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	return from == IBV_QPS_RTR && attr->qp_state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0;
}

static uint32_t count_functions(const struct device *device)
{
	return MAX(device_limit(device, RESOURCE_QP) / USNIC_QPS_PER_FUNCTION, 1U);
}

static uint32_t count_qps(const struct device *device UNUSED)
{
	return USNIC_QPS_PER_FUNCTION;
}

static uint32_t count_cqs(const struct device *device UNUSED)
{
	return USNIC_CQS_PER_FUNCTION;
}

static const struct driver_file files[] = {
	{ "iface", .text = "{parent}" },
	{ "max_vf", .number = count_functions },
	{ "qp_per_vf", .number = count_qps },
	{ "cq_per_vf", .number = count_cqs },
	{ 0 },
};

const struct driver usnic_driver = { .qp = respond_qp,
				     .imply_attributes = imply_attributes,
				     .files = files };
