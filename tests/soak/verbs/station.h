/* soak/verbs/station.h: what all of an actor's lanes share: one CQ with its channel, an SRQ and a
 * UD queue pair. So what a killed poster held there is missed by the other lanes. */
#pragma once

#include "message.h"

#include <infiniband/verbs.h>

#define GRH_BYTES 40
#define SHARED_SLOTS 16
#define PAGE_ALIGNED __attribute__((aligned(4096)))

enum request_kind {
	REQUEST_SEND, /* its index is a step */
	REQUEST_RELIABLE_RECEIVE,
	REQUEST_UNRELIABLE_RECEIVE,
	REQUEST_SHARED_RECEIVE
};

union request_id {
	uint64_t wr_id;
	struct {
		uint32_t life;
		uint8_t lane, kind, index;
	};
};

struct station {
	int actor;
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_pd *pd;
	struct ibv_mr *mr;
	struct ibv_srq *srq;
	struct ibv_qp *datagrams;
	uint32_t qkey;
	struct ibv_port_attr port;
	union ibv_gid gid;
	uint32_t posted;    /* a bit for each slot */
	uint32_t unaudited; /* those that have yet to complete since an audit was asked for */
	struct {
		/* The SRQ's, and then those of a UD queue pair that does not use it. */
		uint8_t slots[2 * SHARED_SLOTS][MESSAGE_MAX_BYTES];
		uint8_t outgoing[LANES][DATAGRAM_MAX_BYTES];
	} PAGE_ALIGNED memory;
};

extern struct station station;

void station_open(int actor);
/* Makes and destroys one object of each kind. */
void station_use_numbers(void);
void station_post_receive(uint8_t slot);
struct ibv_ah_attr station_address_of(const struct seat *peer);
