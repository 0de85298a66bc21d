/* mgmt/cm/states.h: the states of a connection, and what moves it between them (IBA 12.9.7). */
#pragma once

enum cm_state {
	CM_ILLEGAL,
	CM_IDLE,
	CM_REQ_SENT,
	CM_MRA_REQ_RECEIVED,
	CM_REQ_RECEIVED,
	CM_MRA_REQ_SENT,
	CM_REP_SENT,
	CM_MRA_REP_RECEIVED,
	CM_REP_RECEIVED,
	CM_MRA_REP_SENT,
	CM_ESTABLISHED,
	CM_DREQ_SENT,
	CM_DREQ_RECEIVED,
	CM_TIMEWAIT,
	CM_SIDR_REQ_SENT,
	CM_SIDR_REQ_RECEIVED,
	CM_STATES,
};

enum cm_input {
	CM_SEND_REQ,
	CM_SEND_MRA,
	CM_SEND_REJ,
	CM_SEND_REP,
	CM_SEND_RTU,
	CM_SEND_DREQ,
	CM_SEND_DREP,
	CM_SEND_SIDR_REQ,
	CM_SEND_SIDR_REP,
	CM_GOT_REQ,
	CM_GOT_MRA_OF_REQ,
	CM_GOT_MRA_OF_REP,
	CM_GOT_REJ,
	CM_GOT_REJ_STALE,
	CM_GOT_REP,
	CM_GOT_RTU,
	CM_GOT_DREQ,
	CM_GOT_DREP,
	CM_GOT_SIDR_REQ,
	CM_GOT_SIDR_REP,
	CM_GOT_DATA,
	CM_TIME_OUT, /* after the last retry */
	CM_INPUTS,
};

/* CM_ILLEGAL where the input is refused or dropped. */
enum cm_state cm_state_next(enum cm_state state, enum cm_input input);
