/* The service's side of a usNIC. Its interface is that of Linux's own driver, which reports no
 * further capabilities to libfabric's provider. Each context has a virtual function, whose
 * registers the program maps, and each queue pair a UDP port. A frame is Ethernet, IPv4 and UDP
 * headers and a payload, with no FCS. The program writes the headers, so they may hold anything,
 * and leaves both checksums to the adapter. */
#include "providers/driver.h"
#include "base/clock.h"
#include "core/dialogue.h"
#include "core/qp.h"
#include "core/registry.h"
#include "core/ucontext.h"
#include "providers/usnic/rings.h"

#include <stdlib.h>
#include <unistd.h>

#define FRAMES_PER_TURN 64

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
	bool is_helped; /* hooks have sent or announced the latest frames */
	struct list endpoints;
	bool index_is_taken[USNIC_QPS_PER_FUNCTION];
	uint32_t cq_count;
	uint32_t cq_handles[USNIC_CQS_PER_FUNCTION]; /* one that is stale frees its place */
};

struct endpoint {
	struct qp_extension extension;
	struct usnic_function *function;
	struct list link;
	struct qp_record *record;
	uint16_t udp_port, index;
	struct timer hand_back;
	uint32_t known_psn;    /* the sender's, at the last look or the service's last frame */
	uint32_t attended_psn; /* the same, when a hook last woke the service */
	uint64_t attended_ns;
	struct list delayed;
	uint32_t delayed_count;
};

/* It met a poster, or the program's pages on the move, which a card would not have noticed. */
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
	return qp_state(endpoint->record->qp) == state;
}

static struct view *view_of(const struct endpoint *endpoint)
{
	return resource_view(&endpoint->record->resource);
}

static struct usnic_ring_state *state_of(const struct endpoint *endpoint, enum queue_role role)
{
	return usnic_state(&view_of(endpoint)->executor, endpoint->record->qp, role);
}

static void count_drop(const struct endpoint *endpoint)
{
	hca_port(endpoint->function->context->device->hca, 1)->hw_counters[HW_NO_BUFFER]++;
}

/* Returns whether the frame is dealt with. */
static bool take_frame(struct endpoint *endpoint, const uint8_t *frame, uint32_t length)
{
	struct view *view = view_of(endpoint);
	struct qp *qp = endpoint->record->qp;
	struct usnic_step step;

	if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;

	const enum usnic_outcome outcome =
		usnic_place_frame(&view->executor, qp, frame, length, &step);

	if (outcome == USNIC_DONE) {
		usnic_take_step(view, qp, QUEUE_RECV, &step);
		traffic_add(&endpoint->record->summary.usage.received, 1, length);
		expect_work(endpoint->function); /* an answer is likely */
	} else if (outcome == USNIC_EMPTY) {
		count_drop(endpoint);
	}
	receiver_unlock(&view->executor, qp);
	return outcome != USNIC_BUSY;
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
	if (endpoint->delayed_count++)
		return;
	state_of(endpoint, QUEUE_RECV)->has_frames_in_transit = true;
	endpoint->function->is_helped = false;
	schedule(endpoint->function, true);
}

static void forget_delayed(struct endpoint *endpoint, struct delayed_frame *delayed)
{
	list_remove(&delayed->link);
	free(delayed);
	if (!--endpoint->delayed_count)
		state_of(endpoint, QUEUE_RECV)->has_frames_in_transit = false;
}

/* Returns whether any are left. */
static bool take_delayed(struct endpoint *endpoint)
{
	uint32_t left = FRAMES_PER_TURN;

	list_for_each(delayed, &endpoint->delayed, struct delayed_frame, link) {
		if (!left-- || !take_frame(endpoint, delayed->bytes, delayed->length))
			return true;
		forget_delayed(endpoint, delayed);
	}
	return false;
}

/* Gives the frame at the head to the link. The caller holds the sender's lock. */
static enum frame_passage send_frame(struct endpoint *endpoint, bool may_signal)
{
	struct device *device = endpoint->function->context->device;
	const struct registry_hooks *hooks = &device->registry->hooks;
	struct view *view = view_of(endpoint);
	struct qp *qp = endpoint->record->qp;
	enum frame_passage passage = FRAME_TAKEN;
	uint8_t frame[USNIC_FRAME_MAX];
	struct usnic_step step;

	if (usnic_read_frame(&view->executor, qp, frame, sizeof(frame), &step) != USNIC_DONE)
		return FRAME_REFUSED;
	state_of(endpoint, QUEUE_SEND)->has_frames_in_transit = true;
	if (step.length > sizeof(frame)) {
		device_port_counters(device, 1)->values[COUNTER_XMIT_DISCARDS]++;
	} else {
		passage = hooks->transmit_frame(hooks->owner, device,
						(struct bytes){ frame, step.length });
		if (passage == FRAME_REFUSED)
			return passage;
		traffic_add(&endpoint->record->summary.usage.sent, 1, step.length);
	}
	step.completes &= may_signal;
	usnic_take_step(view, qp, QUEUE_SEND, &step);
	endpoint->known_psn = step.psn;
	return passage;
}

/* Posters may send again once none of the service's frames is left for them to overtake. */
static void hand_back(struct timer *timer)
{
	const struct endpoint *endpoint = container_of(timer, struct endpoint, hand_back);
	const struct registry_hooks *hooks = &resource_registry(&endpoint->record->resource)->hooks;

	hooks->deliver_waiting(hooks->owner);
	state_of(endpoint, QUEUE_SEND)->has_frames_in_transit = false;
}

/* Sends a bounded number of frames. Returns whether there was work. */
static bool serve(struct endpoint *endpoint)
{
	struct view *view = view_of(endpoint);
	struct qp *qp = endpoint->record->qp;
	uint32_t sent = 0;

	/* A poster that has stopped with the lock may owe its last frame's completions. */
	if ((!usnic_has_sends(view, qp) && !qp->sender.lock.word) ||
	    !lock_take(&view->executor, &qp->sender.lock))
		return false;
	for (; sent < FRAMES_PER_TURN && sender_settle(&view->executor, qp) &&
	       usnic_has_sends(view, qp);
	     sent++) {
		const enum frame_passage passage = send_frame(endpoint, true);

		if (passage == FRAME_REFUSED)
			break;
		if (passage == FRAME_COULD_GO_DIRECTLY && !timer_armed(&endpoint->hand_back))
			timer_arm_after(timers_of(endpoint->function), &endpoint->hand_back, 0);
	}
	lock_release(&view->executor, &qp->sender.lock);
	return sent;
}

/* A ring that posters have moved since the last look is left to them until the next. */
static void look(struct timer *timer)
{
	struct usnic_function *function = container_of(timer, struct usnic_function, poll);
	bool has_sent = false, posters_have_sent = false, has_delayed = false;

	list_for_each(endpoint, &function->endpoints, struct endpoint, link) {
		const uint32_t psn = endpoint->record->qp->sender.psn;

		has_delayed |= take_delayed(endpoint);
		if (psn != endpoint->known_psn) {
			endpoint->known_psn = psn;
			posters_have_sent = true;
		} else if (is_in_state(endpoint, IBV_QPS_RTS)) {
			has_sent |= serve(endpoint);
		}
	}
	function->is_helped =
		(function->is_helped || posters_have_sent) && !has_sent && !has_delayed;
	if (!list_empty(&function->endpoints))
		schedule(function, has_sent || posters_have_sent);
}

static void attend(struct qp_extension *extension)
{
	struct endpoint *endpoint = container_of(extension, struct endpoint, extension);
	const struct qp *qp = endpoint->record->qp;

	/* A look may have found the frames first. Its timer must still stand back for the hooks. */
	if (!is_in_state(endpoint, IBV_QPS_RTS) ||
	    (!serve(endpoint) && qp->sender.psn == endpoint->attended_psn))
		return;
	endpoint->attended_psn = qp->sender.psn;
	endpoint->attended_ns = timers_of(endpoint->function)->now_ns;
	endpoint->function->is_helped = true;
	expect_work(endpoint->function);
	if (usnic_has_sends(view_of(endpoint), qp))
		resource_schedule(&endpoint->record->resource);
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

static struct endpoint *find_endpoint(const struct device *device, uint16_t udp_port)
{
	_Atomic uint32_t *ports = usnic_udp_ports(&device->registry->view, device->hca);
	const struct qp_record *record =
		ports && ports[udp_port] ? qp_record_find(device, ports[udp_port]) : NULL;

	return record ? container_of(record->endpoint, struct endpoint, extension) : NULL;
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
	dialogue_expect_answer(device->registry->loop, endpoint->record->qp, endpoint->attended_ns);
	return true;
}

/* A `qpn` of 0 gives the port up. Returns 0 or -errno. */
static int claim_port(const struct device *device, uint16_t udp_port, uint32_t qpn)
{
	struct registry *registry = device->registry;
	struct hca *hca = device->hca;

	if (!hca->udp_ports)
		hca->udp_ports = heap_alloc(&registry->heap, (UINT16_MAX + 1) * sizeof(qpn));

	const int status = hca->udp_ports ? registry->hooks.claim_udp_port(registry->hooks.owner,
									   device, udp_port, qpn)
					  : -ENOMEM;

	if (!status)
		usnic_udp_ports(&registry->view, hca)[udp_port] = qpn;
	return status;
}

/* The queue pair is quiesced. What hardware would have sent by now still leaves, unsignalled. */
static void detach(struct qp_extension *extension)
{
	struct endpoint *endpoint = container_of(extension, struct endpoint, extension);

	for (uint32_t left = USNIC_RING_MAX; left && is_in_state(endpoint, IBV_QPS_RTS); left--)
		if (send_frame(endpoint, false) == FRAME_REFUSED)
			break;
	list_for_each(delayed, &endpoint->delayed, struct delayed_frame, link)
		forget_delayed(endpoint, delayed);
	timer_cancel(timers_of(endpoint->function), &endpoint->hand_back);
	endpoint->function->index_is_taken[endpoint->index] = false;
	claim_port(endpoint->function->context->device, endpoint->udp_port, 0);
	list_remove(&endpoint->link);
	free(endpoint);
}

/* The rings are not ours to place, so a queue's place says instead where its registers are, its
 * CQ's, and its number. */
static void note_place(const struct endpoint *endpoint, enum queue_role role,
		       const struct usnic_ring_registers *registers,
		       const struct usnic_cq_registers *cq)
{
	const struct usnic_function *function = endpoint->function;
	const uint64_t shift = function->bar_offset - (uintptr_t)function->bar;

	usnic_queue(endpoint->record->qp, role)->place =
		(struct ring_place){ .doorbell = (uintptr_t)registers + shift,
				     .entries = (uintptr_t)cq + shift,
				     .extension = endpoint->index };
}

/* Gives a new queue pair its UDP port and its registers, until it ends. Returns 0 or -errno. */
static int open_endpoint(struct qp_record *record, uint16_t udp_port, struct usnic_place *place)
{
	struct ucontext *context = record->resource.context;
	struct qp *qp = record->qp;

	if (record->srq)
		return decline(context->device, EINVAL, "a usNIC has no SRQs; leave srq unset");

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
	const int status = endpoint ? claim_port(context->device, udp_port, qp->number) : -ENOMEM;

	if (status) {
		free(endpoint);
		return status;
	}
	*endpoint = (struct endpoint){
		.extension = { .destroy = detach, .attend = attend },
		.function = function,
		.record = record,
		.udp_port = udp_port,
		.index = place->index,
	};
	list_init(&endpoint->delayed);
	timer_init(&endpoint->hand_back, hand_back);
	note_place(endpoint, QUEUE_SEND, &bar->send[place->index], &bar->cq[place->send_cq]);
	note_place(endpoint, QUEUE_RECV, &bar->recv[place->index], &bar->cq[place->recv_cq]);
	/* --chaos acts on work requests and their completions, and these rings hold none. */
	qp->is_chaotic = false;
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
