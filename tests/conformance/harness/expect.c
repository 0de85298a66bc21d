#include "harness/expect.h"

#include "harness/connect.h"
#include "harness/wait.h"

#include <inttypes.h>

static bool poll_within(struct ibv_cq *cq, int limit_ms, struct ibv_wc *wc)
{
	struct wait wait = wait_start(limit_ms);
	int count = 0;

	do
		count = ibv_poll_cq(cq, 1, wc);
	while (count == 0 && wait_again(&wait));
	CHECK_GE(count, 0);
	return count > 0;
}

struct ibv_wc next_completion(struct place at, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (!poll_within(cq, patience_ms, &wc))
		fail_at(at, "no completion came");
	return wc;
}

struct ibv_wc expect_completion(struct place at, struct ibv_cq *cq, uint64_t id,
				enum ibv_wc_status status)
{
	struct ibv_wc wc = next_completion(at, cq);

	if (wc.wr_id != id || wc.status != status)
		fail_at(at,
			"request %" PRIu64 " completed with \"%s\", expected %" PRIu64
			" with \"%s\"",
			wc.wr_id, ibv_wc_status_str(wc.status), id, ibv_wc_status_str(status));
	return wc;
}

struct ibv_wc expect_outcome(struct place at, const struct side *side, struct request *request,
			     enum ibv_wc_status status)
{
	check_equal(at, "the result of posting", try_post(side, request, 1), 0);
	struct ibv_wc wc = expect_completion(at, side->send_cq, request->wr.wr_id, status);

	check_equal(at, "the completion's qp_num", wc.qp_num, side->qp->qp_num);
	return wc;
}

struct ibv_wc expect_delivery(struct place at, const struct side *from, const struct side *to)
{
	/* Near the end of the buffers, clear of what tests look at. */
	enum {
		ID = 9999,
		LENGTH = 24,
		SOURCE = BUFFER_SIZE - 256,
		SINK = BUFFER_SIZE - 128
	};
	struct request send = request_new(from, IBV_WR_SEND, ID, LENGTH);
	uint8_t *payload = to->buffer + SINK + to->fixture->header;

	pattern_fill(payload, LENGTH, 0);
	post_recv(to, ID, SINK, LENGTH);
	send.sge[0].addr += SOURCE;
	expect_outcome(at, from, &send, IBV_WC_SUCCESS);
	struct ibv_wc wc = expect_completion(at, to->recv_cq, ID, IBV_WC_SUCCESS);

	expect_pattern(at, payload, from->seed, SOURCE, LENGTH);
	return wc;
}

void expect_quiet(struct place at, struct ibv_cq *cq)
{
	struct ibv_wc wc;

	if (poll_within(cq, QUIET_MS, &wc))
		fail_at(at, "request %" PRIu64 " completed with \"%s\", expected no completion",
			wc.wr_id, ibv_wc_status_str(wc.status));
}

struct ibv_async_event expect_event(struct place at, const struct side *side,
				    enum ibv_event_type type)
{
	const char *other = "none";

	while (readable_within(side->context->async_fd, patience_ms)) {
		struct ibv_async_event event;

		CHECK_OK(ibv_get_async_event(side->context, &event));
		ibv_ack_async_event(&event);
		if (event.event_type == type)
			return event;
		other = ibv_event_type_str(event.event_type);
	}
	fail_at(at, "no \"%s\" event came (other events: %s)", ibv_event_type_str(type), other);
}

void expect_state(struct place at, const struct side *side, enum ibv_qp_state state)
{
	struct wait wait = wait_start(patience_ms);

	while (qp_query(side).qp_state != state && wait_again(&wait))
		continue;
	check_equal(at, "the queue pair's state", qp_query(side).qp_state, state);
}

void expect_pattern(struct place at, const uint8_t *memory, uint32_t seed, size_t offset,
		    size_t length)
{
	for (size_t i = 0; i < length; i++)
		if (memory[i] != pattern_byte(seed, offset + i))
			fail_at(at, "byte %zu of %zu is %#x, expected %#x", i, length, memory[i],
				pattern_byte(seed, offset + i));
}
