#include "datapath/carry.h"

#include "datapath/segment.h"
#include "datapath/sequence.h"
#include "datapath/tap.h"

/* A captured message goes in one step. For a longer one, writing the file outweighs all else. */
#define CAPTURED_BYTES (UINT32_C(256) << 10)
#define MASKS_BYTES (2 * sizeof(uint64_t))

/* It lies in the journal's scratch, since a post has little stack. */
struct carriage {
	struct passage passage;
	struct clearance *clearance; /* NULL unless a rule counts the message */
	struct packet *captured;     /* the tap's packets; or NULL */
	struct span payloads;	     /* of those */
	struct packet packet;
	struct packet_run run;
	uint8_t masks[MASKS_BYTES];
};

static_assert(sizeof(struct carriage) <= CARRY_ROOM_BYTES, "it lies in the scratch");

static struct carriage *carriage_of(const struct executor *executor)
{
	return (struct carriage *)journal_scratch(executor->journal)->carriage;
}

static const struct send_request *request_of(const struct executor *executor)
{
	return &journal_scratch(executor->journal)->request;
}

static bool fits_capture(const struct view *view, const struct outline *outline)
{
	return !view->root->is_captured || outline->length <= CAPTURED_BYTES;
}

bool carry_is_allowed(struct view *view, const struct passage *passage, uint32_t slack)
{
	if (!fits_capture(view, &passage->outline))
		return false;
	if (!view->root->has_packet_rules)
		return true;

	const struct clearance *clearance = view->steps->renew_clearance(view, passage, slack);

	return clearance && clearance_covers(clearance, &passage->outline, slack);
}

/* Returns false if a rule might fire. Only the service can renew a clearance. */
static bool get_clearance(struct view *view, struct carriage *carriage)
{
	const struct passage *passage = &carriage->passage;
	struct clearance *clearance = view->steps ? view->steps->renew_clearance(view, passage, 0)
						  : clearance_find(view, passage);

	if (!clearance || !clearance_fits(view, clearance, passage))
		return false;
	if (clearance->is_counted)
		carriage->clearance = clearance;
	return clearance_covers(clearance, &passage->outline, 0);
}

static void name_sender(struct view *view, struct tap_record *record, enum use side,
			const struct qp *qp)
{
	record->devices[side] = qp_hca(view, qp)->index;
	record->ports[side] = qp->attr.port_num;
}

static bool open_record(struct executor *executor, struct carriage *carriage, bool is_captured)
{
	const struct passage *passage = &carriage->passage;
	const struct outline *outline = &passage->outline;
	const struct clearance *clearance = carriage->clearance;
	const size_t captured_bytes =
		outline_packets(outline) * sizeof(struct packet) + outline->length + MASKS_BYTES;
	struct tap_record *record = tap_reserve(
		executor, (uint32_t)(sizeof(*record) + (is_captured ? captured_bytes : 0)));

	if (!record)
		return false;
	record->outline = *outline;
	record->clearance = clearance ? clearance->number : 0;
	for (enum use use = 0; clearance && use < USES; use++)
		record->used[use] = clearance->used[use] + outline_use(outline, use);
	record->is_captured = is_captured;
	if (!is_captured)
		return true;
	name_sender(executor->view, record, USE_REQUESTS, passage->qp);
	name_sender(executor->view, record, USE_RESPONSES, passage->peer);
	carriage->captured = tap_record_packets(record);
	carriage->payloads =
		span_of_own(carriage->captured + outline_packets(outline), outline->length);
	return true;
}

/* Returns false if the message is for the service's transport. That cannot be if its last store has
 * been made, since packets would make it again. */
static __attribute__((noinline, flatten)) bool begin(struct executor *executor,
						     struct carriage *carriage, uint32_t offset)
{
	struct view *view = executor->view;
	const struct outline *outline = &carriage->passage.outline;
	const bool must_end = offset && offset == request_of(executor)->length && view->steps;

	outline_request(&carriage->passage.outline, carriage->passage.qp, request_of(executor));
	carriage->clearance = NULL;
	carriage->captured = NULL;
	if (view->root->has_packet_rules && !get_clearance(view, carriage) && !must_end)
		return false;

	const bool is_captured = view->root->is_captured;
	const bool fits = outline->length <= CAPTURED_BYTES && (!offset || must_end);

	if (is_captured && !fits && !must_end)
		return false;
	return (!is_captured && !carriage->clearance) ||
	       open_record(executor, carriage, is_captured && fits) || must_end;
}

static void cut(struct executor *executor, struct carriage *carriage, uint32_t index)
{
	const struct qp *qp = carriage->passage.qp;

	segment_request(&carriage->packet, qp, request_of(executor), index,
			(uint64_t)qp->sender.psn + index);
	if (carriage->captured)
		carriage->captured[index] = carriage->packet;
}

/* Cuts the first packet, and returns whether the peer admits it. The others have its addresses. */
static __attribute__((noinline, flatten)) bool admit(struct executor *executor,
						     struct carriage *carriage)
{
	const struct passage *passage = &carriage->passage;
	struct packet *packet = &carriage->packet;

	*packet = packet_blank(executor->view, passage->qp, passage_path(passage), false);
	cut(executor, carriage, 0);
	return admission_of(executor->view, passage->peer, passage->peer->attr.port_num,
			    packet->opcode, packet->pkey, &packet->network) == ADMISSION_GRANTED;
}

/* Has the responder put the packets in sequence, from the first one's message on to `end`. They
 * have only lengths, since their payloads stay where the program has them until they are placed. */
static __attribute__((noinline, flatten)) void
sequence(struct executor *executor, struct carriage *carriage, uint32_t offset, uint32_t end)
{
	static const struct partial_message none;
	const struct remote_operation *remote = &request_of(executor)->remote;
	const struct qp *peer = carriage->passage.peer;
	const uint32_t mtu = mtu_bytes(peer->attr.path_mtu);
	const uint32_t count = MIN(packet_count(end, peer->attr.path_mtu),
				   carriage->passage.outline.sides[USE_REQUESTS].count);
	struct spans *unused = &journal_scratch(executor->journal)->target;
	struct packet_run *run = &carriage->run;
	uint32_t index = offset < end ? MAX(offset / mtu, 1U) : 1;

	masks_encode(remote, carriage->masks);
	carriage->packet.payload = carriage->masks;
	sequence_collect(run, unused, peer, &none, &carriage->packet, 1);
	carriage->packet.payload = NULL;
	run->message.offset = index * mtu;
	for (; index < count && run->count; index++) {
		const struct partial_message under_way = run->message;

		cut(executor, carriage, index);
		sequence_collect(run, unused, peer, &under_way, &carriage->packet, 1);
	}
}

/* Copies the request's own bytes to the tap. */
static bool capture_data(struct executor *executor, const struct carriage *carriage,
			 const struct span *data)
{
	return memory_copy(executor, &carriage->payloads, data, carriage->payloads.length,
			   COPY_ANY_ORDER) == COPY_DONE;
}

/* Returns the value that an atomic has found, which is in the requester's buffer by now. */
static uint64_t read_original(struct executor *executor, const struct spans *data)
{
	const struct remote_operation *remote = &request_of(executor)->remote;
	uint64_t original = 0;
	const struct span own = span_of_own(&original, word_bytes(remote));

	if (data->count)
		memory_copy(executor, &own, data->at, own.length, COPY_ANY_ORDER);
	return remote->is_short ? be32toh((uint32_t)original) : original;
}

static NOINLINE void capture_responses(struct executor *executor, const struct carriage *carriage,
				       uint8_t syndrome, uint64_t original)
{
	struct qp *peer = carriage->passage.peer;
	const struct outline *outline = &carriage->passage.outline;
	const struct packet_series *series = &outline->sides[USE_RESPONSES];
	const struct packet *request = &carriage->captured[outline->sides[USE_REQUESTS].count - 1];
	struct packet *first = &carriage->captured[outline->sides[USE_REQUESTS].count];

	*first = packet_blank(executor->view, peer, &peer->path, false);
	first->msn = executor->journal->exchange.receiver_msn;
	first->syndrome = syndrome;
	first->original = original;
	first->opcode = series->first;
	first->psn = request->psn;
	first->payload_bytes = series->most_payload_bytes;
	for (uint32_t i = 1; i < series->count; i++) {
		first[i] = *first;
		first[i].opcode = i + 1 < series->count ? series->middle : series->last;
		first[i].psn = (first->psn + i) & peer->psn_mask;
		first[i].payload_bytes =
			MIN(first->payload_bytes, outline->length - i * first->payload_bytes);
	}
}

/* Gathers the whole of a request whose last store has been made, of which the step has nothing. */
static NOINLINE bool gather_again(struct executor *executor, const struct carriage *carriage)
{
	struct spans *data = &journal_scratch(executor->journal)->data;

	data->count = 0;
	if (requester_gather(executor, carriage->passage.qp, request_of(executor), 0,
			     carriage->passage.outline.length, data) != IBV_WC_SUCCESS)
		data->count = 0;
	return data->count;
}

static bool is_read(const struct executor *executor)
{
	return request_of(executor)->remote.operation == OP_READ;
}

/* The data of a read passes through the tap, since the requester's buffers may discard it. */
static bool capture_request(struct executor *executor, struct carriage *carriage)
{
	struct inbound *inbound = &carriage->run.inbound;
	const struct operation_rules *rules = &operation_rules[inbound->remote->operation];

	if (rules->is_masked)
		memcpy((void *)carriage->payloads.address, carriage->masks, MASKS_BYTES);
	if (inbound->offset && !gather_again(executor, carriage))
		return true;
	if (is_read(executor))
		inbound->data = &carriage->payloads;
	if (!rules->rd_atomic && !capture_data(executor, carriage, inbound->data))
		return inbound->offset;
	tap_show_requests(executor);
	return true;
}

NOINLINE const struct inbound *carry_connected(struct executor *executor, struct qp *qp,
					       struct qp *peer, uint32_t offset, uint32_t length)
{
	struct carriage *carriage = carriage_of(executor);
	struct inbound *inbound = &carriage->run.inbound;

	carriage->passage = (struct passage){ .qp = qp, .peer = peer };
	if (!begin(executor, carriage, offset) || (!admit(executor, carriage) && !offset))
		return NULL;
	sequence(executor, carriage, offset, offset + length);
	inbound->offset = offset;
	inbound->data = journal_scratch(executor->journal)->data.at;
	return !carriage->captured || capture_request(executor, carriage) ? inbound : NULL;
}

NOINLINE bool carry_datagram(struct executor *executor, struct qp *qp, struct qp *peer,
			     struct ah *ah, bool has_grh)
{
	struct carriage *carriage = carriage_of(executor);

	carriage->passage = (struct passage){ .qp = qp, .peer = peer, .ah = ah };
	return begin(executor, carriage, 0) && admit(executor, carriage) &&
	       (!carriage->captured ||
		capture_data(executor, carriage,
			     journal_scratch(executor->journal)->data.at + has_grh));
}

/* Returns false if a read's data cannot be passed on to the requester. */
static bool capture_outcome(struct executor *executor, const struct carriage *carriage)
{
	const struct spans *data = &journal_scratch(executor->journal)->data;
	uint64_t original = 0;

	if (is_read(executor)) {
		if (memory_copy(executor, data->at, &carriage->payloads, carriage->payloads.length,
				COPY_ANY_ORDER) != COPY_DONE)
			return false;
	} else if (operation_rules[request_of(executor)->remote.operation].rd_atomic) {
		original = read_original(executor, data);
	}
	/* A claimed receive is about to complete, so it is no credit any more. */
	capture_responses(executor, carriage,
			  receiver_credits_left(executor, carriage->passage.peer, 0), original);
	return true;
}

/* An unreliable message that finds no receive has been sent all the same. If the step is not
 * committed after this, the clearance only ends sooner. */
NOINLINE enum placement carry_end(struct executor *executor, enum placement placement, bool is_last)
{
	const struct carriage *carriage = carriage_of(executor);
	const struct outline *outline = &carriage->passage.outline;
	struct clearance *clearance = carriage->clearance;

	if (placement == PLACEMENT_DONE ? !is_last : placement != PLACEMENT_NO_RECEIVE)
		return placement;
	if (placement == PLACEMENT_DONE && carriage->captured &&
	    outline->sides[USE_RESPONSES].count && !capture_outcome(executor, carriage))
		return PLACEMENT_DATA_FAULT;
	for (enum use use = 0; clearance && use < USES; use++)
		executor_set(executor, clearance->used[use],
			     clearance->used[use] + outline_use(outline, use));
	return placement;
}
