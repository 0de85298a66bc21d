/* datapath/sequence.h: turns a connection's request packets into what the responder executes. It
 * changes nothing of the queue pair, so any executor may use it. */
#pragma once

#include "datapath/responder.h"
#include "proto/ib/packet.h"

/* Consecutive packets of one message, to be executed at once. `inbound` points into the run. */
struct packet_run {
	uint32_t count; /* 0 if the first packet is malformed, as `inbound` then says */
	struct inbound inbound;
	struct remote_operation remote;
	uint64_t original; /* an atomic's result, once it is executed */
	/* These three hold if it succeeds. */
	struct partial_message message;
	uint32_t next_psn;
	bool wants_ack;
};

enum operation sequence_operation(uint8_t opcode);
/* All but the target, which only a message's first packet names. */
struct remote_operation sequence_remote(const struct packet *packet);

/* Makes a run from the start of `packets`, whose first is in sequence. `data` is room for the
 * run's payloads, and must last as long. */
void sequence_collect(struct packet_run *run, struct spans *data, const struct qp *qp,
		      const struct partial_message *under_way, const struct packet *packets,
		      uint32_t count);
