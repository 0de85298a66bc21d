/* Random work from one queue pair to its peer, and the model of what that work must do: the same
 * requests, executed one after the other on a second copy of the memory. */
#pragma once

#include "end.h"

#define STREAM_MAX_MESSAGES 40

/* An end's memory as the model says that it will be. Both streams of a connection share it. */
struct modelled_end {
	struct end end;
	uint8_t *expected;
	uint32_t used;
};

struct pieces {
	struct ibv_sge at[END_SGES];
	int count;
};

struct message {
	struct ibv_send_wr wr;
	struct pieces local;
	uint32_t length;
	uint32_t target; /* an offset in the peer's memory */
	uint8_t *bytes;	 /* what it carries, or what it must fetch */
	bool overwritten;
};

struct stream {
	struct modelled_end *from, *to;
	uint32_t area, area_bytes; /* of the peer, where reliable requests overlap */
	uint32_t count, posted, completed;
	struct message messages[STREAM_MAX_MESSAGES];
	uint32_t first_unfenced;
	uint32_t receive_count, receives_posted, received;
	struct pieces receives[STREAM_MAX_MESSAGES];
	uint32_t next_delivery; /* no message before this one may arrive any more */
	bool may_repeat;	/* or overtake: unreliable services do not hide either */
};

void stream_plan(struct stream *stream, struct modelled_end *from, struct modelled_end *to);
void stream_free(struct stream *stream);

void stream_post_sends(struct stream *stream, uint32_t most);
void stream_post_receives(struct stream *stream, uint32_t most);
/* Holds each new completion against the model. */
void stream_poll(struct stream *stream);

/* No byte differs from the model, within the buffers or between them. */
void expect_modelled_memory(const struct modelled_end *end);
