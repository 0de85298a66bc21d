/* harness/expect.h: wait for completions, events and states, and compare memory. */
#pragma once

#include "harness/check.h"
#include "harness/request.h"

struct ibv_wc next_completion(struct place at, struct ibv_cq *cq);
struct ibv_wc expect_completion(struct place at, struct ibv_cq *cq, uint64_t id,
				enum ibv_wc_status status);
struct ibv_wc expect_outcome(struct place at, const struct side *side, struct request *request,
			     enum ibv_wc_status status);
struct ibv_wc expect_delivery(struct place at, const struct side *from, const struct side *to);
void expect_quiet(struct place at, struct ibv_cq *cq);
struct ibv_async_event expect_event(struct place at, const struct side *side,
				    enum ibv_event_type type);
void expect_state(struct place at, const struct side *side, enum ibv_qp_state state);
void expect_pattern(struct place at, const uint8_t *memory, uint32_t seed, size_t offset,
		    size_t length);

/* The next completion of the side's send or receive queue has this id and status. */
#define EXPECT_SEND(side, id, status) expect_completion(HERE, (side)->send_cq, id, status)
#define EXPECT_RECV(side, id, status) expect_completion(HERE, (side)->recv_cq, id, status)
/* Posts the request, which completes with this status. */
#define EXPECT_OUTCOME(side, request, status) expect_outcome(HERE, side, request, status)
/* A short send gets through. Returns its receive completion. */
#define EXPECT_DELIVERY(from, to) expect_delivery(HERE, from, to)
#define EXPECT_QUIET(cq) expect_quiet(HERE, cq)
/* Passes over events of other types, and acknowledges all that it reads. */
#define EXPECT_EVENT(side, type) expect_event(HERE, side, type)
#define EXPECT_STATE(side, state) expect_state(HERE, side, state)
/* `memory` holds what the origin's buffer held at `offset` to begin with. */
#define EXPECT_BYTES(memory, origin, offset, length)                                               \
	expect_pattern(HERE, memory, (origin)->seed, offset, length)
#define EXPECT_UNTOUCHED(side, offset, length)                                                     \
	EXPECT_BYTES((side)->buffer + (offset), side, offset, length)
