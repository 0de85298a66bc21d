/* One real queue pair, whose peer is the test: it reads what is sent and writes what arrives. */
#pragma once

#include "datapath/request.h"
#include "end.h"
#include "proto/ib/opcode.h"
#include "proto/ib/packet.h"

#define MTU 256
#define FIRST_PSN (PSN_MASK - 1) /* in both directions */
#define TIMEOUT 14
#define RNR_TIMER 14
#define READ_DEPTH 2
#define RETRIES 3
/* Long enough for any answer, and shorter than any timer of the queue pair. */
#define MOMENT_NS (500 * NS_PER_US)
#define ACK (SYNDROME_ACK | CREDIT_CODE_INVALID)

extern struct end subject;
/* Bytes that differ from their neighbours, for payloads. */
extern uint8_t pattern[4 * MTU];

int script_begin(void **state);
int script_end(void **state);
/* Begins again with a new queue pair. */
void script_restart(enum ibv_qp_type type);

#define SCRIPT(test) cmocka_unit_test_setup_teardown(test, script_begin, script_end)

/* The peer's packet, `index` PSNs after the first. It names the start of the subject's memory. */
struct packet from_peer(uint8_t opcode, uint32_t index, uint32_t payload_bytes);
/* Each gives the subject a moment to answer. */
void inject(struct packet packet);
void inject_response(uint32_t index, uint8_t syndrome);
void post(enum ibv_wr_opcode opcode, uint32_t length, unsigned int flags);

void post_receives(uint32_t count, uint32_t length);

/* The next packet that the subject has sent, or NULL. */
const struct packet *next_sent(void);
const struct packet *expect_sent(uint8_t opcode, uint32_t index);
void expect_nak(uint32_t index, enum nak_code code);
void expect_silence(void);
void forget_sent(void);

/* How many completions wait, all of which must have this status. */
uint32_t sends_ended(enum ibv_wc_status status);
uint32_t receives_ended(enum ibv_wc_status status);
