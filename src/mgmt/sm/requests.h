/* mgmt/sm/requests.h: keeps a window of SMPs under way, with time-outs and retries. It pulls them
 * from stages one at a time, so that nothing is queued for a request that has not been sent. */
#pragma once

#include "base/timer.h"
#include "mgmt/sm/port.h"
#include "proto/mad/smp.h"
#include "topology/topology.h"

#define SM_WINDOW_MAX 256

struct sm;

struct sm_request {
	struct port_ref to; /* by directed route; on a switch, any port reaches the same agent */
	uint8_t beyond;	    /* if not 0, it goes one hop further, out by this port */
	uint8_t method;	    /* Get or Set */
	uint16_t attribute;
	uint32_t modifier;
	uint64_t context; /* the stage's own */
	uint8_t data[SMP_DATA_SIZE];
};

/* A stage's place in its work. It starts as zeros. */
struct sm_cursor {
	struct port_ref port;
	uint32_t step, block;
};

/* Any of the functions may be NULL. */
struct sm_stage {
	const char *name;
	/* False skips the stage, `end` included. */
	bool (*begin)(struct sm *sm);
	/* Fills a zeroed request. False if there is none for now: it is asked again after each
	 * answer, and the stage ends when it has none and none is under way. */
	bool (*next)(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request);
	void (*answer)(struct sm *sm, const struct sm_request *request, struct bytes data);
	/* `status` is -ETIMEDOUT after the last retry, -EHOSTUNREACH, or the MAD's status. Returns
	 * true if that is harmless. Otherwise, and if NULL, the sweep is done again later. */
	bool (*fail)(struct sm *sm, const struct sm_request *request, int status);
	/* False ends the sweep here, as when another manager is the master. */
	bool (*end)(struct sm *sm);
};

/* One run of a stage. The sweep has one, and others may run beside it. Zero it before first use. */
struct sm_job {
	const struct sm_stage *stage;
	/* May be NULL. `go_on` is what the stage's `end` returned. It may start the job again. */
	void (*done)(struct sm *sm, struct sm_job *job, bool go_on);
	bool running;
	struct sm_cursor cursor;
	uint32_t under_way;
	struct sm_job *next;
};

struct sm_requests;

/* NULL without memory. */
struct sm_requests *sm_requests_create(struct sm *sm);
/* Drops all jobs, without callbacks. */
void sm_requests_destroy(struct sm_requests *requests);

/* `job` must not be running. Its stage begins from a timer, never from inside this call. */
void sm_job_start(struct sm *sm, struct sm_job *job);
/* Forgets it and its requests, without callbacks. Harmless if it is not running. */
void sm_job_cancel(struct sm *sm, struct sm_job *job);

/* Sends again, soon, what is on its way to or through a switch whose route is about to change. */
void sm_requests_redirect(struct sm_requests *requests, uint32_t node);

/* Takes a GetResp. */
void sm_requests_receive(struct sm_requests *requests, struct bytes smp);

static inline struct writable_bytes sm_request_data(struct sm_request *request)
{
	return (struct writable_bytes){ request->data, SMP_DATA_SIZE };
}
