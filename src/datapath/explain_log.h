/* datapath/explain_log.h: the fabric's log of explanations, as it lies in shared memory. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#define EXPLAIN_ENTRIES 1024
#define EXPLAIN_TEXT_BYTES 720
#define EXPLAIN_CAUSE_BYTES 512
#define EXPLAIN_REFUSALS 256
#define EXPLAIN_LISTENERS 4096
#define EXPLAIN_NO_DEVICE UINT16_MAX

enum explain_kind {
	EXPLAIN_ERROR,	 /* a call or work request failed: a finding */
	EXPLAIN_WARNING, /* a bug that passes silently: a finding */
	EXPLAIN_FAULT,	 /* a rule fired, a link changed, or an error came of that: no finding */
	EXPLAIN_NOTE,	 /* may be no mistake, so it is only logged */
	EXPLAIN_KINDS,
};

struct explanation {
	uint64_t time_ns; /* clock_now_ns */
	enum explain_kind kind;
	uint16_t device; /* its index, or EXPLAIN_NO_DEVICE */
	int32_t pid;	 /* or 0 */
	uint32_t qpn;	 /* or 0 */
	char text[EXPLAIN_TEXT_BYTES];
};

/* A process that runs under --check. The service writes. */
struct explain_listener {
	_Atomic int32_t pid; /* 0 while free */
	uint32_t export;     /* its stderr and then, if strict, the file that counts findings */
};

/* Why a responder has refused a request. */
struct refusal {
	uint32_t hca; /* an shm_ref */
	uint32_t qpn, requester_qpn;
	int32_t pid;
	char text[EXPLAIN_CAUSE_BYTES];
};

struct explain_log {
	_Atomic uint32_t refused; /* ever */
	struct refusal refusals[EXPLAIN_REFUSALS];
	_Atomic uint64_t written; /* ever; a writer takes its number from here */
	/* No listener at or above this index was ever used. */
	_Atomic uint32_t listener_end;
	struct explain_listener listeners[EXPLAIN_LISTENERS];
	struct explain_slot {
		/* The entry's number plus 1; 0 while it is being written. Readers look twice. */
		_Atomic uint64_t stamp;
		struct explanation entry;
	} slots[EXPLAIN_ENTRIES];
};
