/* harness/request.h: build work requests, and post them through either API. */
#pragma once

#include "harness/fixture.h"

enum {
	IMMEDIATE = 0x0a0b0c0d
};

struct request {
	struct ibv_send_wr wr; /* sg_list is set when it is posted */
	struct ibv_sge sge[MAX_SGE];
};

struct ibv_sge sge_in(const struct ibv_mr *mr, size_t offset, uint32_t length);

/* A signalled request between the starts of the side's buffer and its peer's. */
struct request request_new(const struct side *side, enum ibv_wr_opcode opcode, uint64_t id,
			   uint32_t length);
/* Aims a write, read or atomic somewhere else. */
void request_aim(struct request *request, uint64_t address, uint32_t rkey);
bool opcode_is_atomic(enum ibv_wr_opcode opcode);

/* Posts with one call, by ibv_post_send or ibv_wr_* as the case's variant says. */
int try_post(const struct side *side, struct request *requests, size_t count);
void post(const struct side *side, struct request *request);
void post_new(const struct side *side, enum ibv_wr_opcode opcode, uint64_t id, uint32_t length);

/* Receives go to the side's SRQ if it has one. */
int try_post_recv(const struct side *side, uint64_t id, struct ibv_sge *list, int count);
/* Makes room at `offset` for `length` bytes of payload, after the GRH on UD. */
void post_recv(const struct side *side, uint64_t id, size_t offset, uint32_t length);
