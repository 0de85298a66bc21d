/* net/transit.h: the parts of a packet's way that are the same on every link layer: the choice
 * between the direct path and packets, the filter, queues, and arrival at a port. */
#pragma once

#include "base/list.h"
#include "net/fabric.h"
#include "proto/ib/codec.h"

#include <stdio.h>

/* These two serve the registry's hooks. The route's generation is left to the caller. With
 * VERDICT_PACKET, its port is 0 unless the destination is one local port. */
struct route fabric_route(void *fabric, const struct device *from, const struct path *path);
void fabric_report_route(const struct device *from, const struct qp *qp,
			 struct route_report *report);

/* The queue pair that has this path, or NULL for an address handle's. */
const struct qp *path_owner(const struct device *device, const struct path *path);
/* For a path on which all arrives. It is VERDICT_DIRECT unless --path, a capture or the filter
 * needs packets. `to` may be NULL. */
enum verdict route_verdict(const struct fabric *fabric, const struct device *from,
			   const struct path *path, struct endpoint to);
/* Whether any port in use, active or not, has the address that `source` sends to. */
bool registry_has_address(const struct registry *registry, const struct port *source,
			  const struct ibv_ah_attr *address);

#define REPORT_END(report, ...) (void)snprintf((report)->end, sizeof((report)->end), __VA_ARGS__)

/* Ends the report with `holder`, followed by "the GID" and the GID. */
void report_unknown_gid(struct route_report *report, const char *holder, const union ibv_gid *gid);

static inline bool filter_holds_back(const struct packet_filter *filter,
				     const struct packet *packet)
{
	return unlikely(filter->work) && filter->held_until_ns(filter->owner, packet);
}

#define QUEUE_PACKETS 256
#define QUEUE_PAYLOAD_BYTES 4224 /* PLAIN_PAYLOAD_MAX, in whole cache lines */
#define QUEUE_OVERFLOW_PACKETS 65536
#define QUEUE_LENDABLE_BYTES (QUEUE_PACKETS * 4096)

/* Copies of packets in order, which are read in bursts where they lie. */
struct packet_queue {
	uint32_t head, count;
	struct list overflow; /* what did not fit, and could not be refused */
	uint32_t overflow_count;
	struct packet packets[QUEUE_PACKETS];
	uint8_t payloads[QUEUE_PACKETS][QUEUE_PAYLOAD_BYTES];
	uint32_t lent_bytes;
	uint32_t borrowers; /* waiting packets whose payloads lie in `lendable` */
	uint8_t lendable[QUEUE_LENDABLE_BYTES];
};

/* The queue's memory must be zeroed. */
void packet_queue_init(struct packet_queue *queue);
void packet_queue_destroy(struct packet_queue *queue);
/* A full queue takes it too. False if the overflow is full as well, or the payload too long. */
bool packet_queue_push(struct packet_queue *queue, const struct packet *packet);
/* Returns how many of the first packets lie in a row. They stay valid, whatever is pushed. */
uint32_t packet_queue_peek(const struct packet_queue *queue, const struct packet **packets);
void packet_queue_pop(struct packet_queue *queue, uint32_t count);
/* Room for payloads that a push need not copy, or NULL if there is none left. */
uint8_t *packet_queue_lend(struct packet_queue *queue, uint32_t bytes);
/* Takes that room back, unless a packet still waits in it. No sender may be at work. */
void packet_queue_reclaim(struct packet_queue *queue);

static inline bool packet_queue_full(const struct packet_queue *queue)
{
	return queue->count == QUEUE_PACKETS;
}

/* Makes `to` a copy whose payload is at `payload`. */
static inline void packet_copy(struct packet *to, uint8_t *payload, const struct packet *from)
{
	*to = *from;
	if (from->payload)
		to->payload = memcpy(payload, from->payload, from->payload_bytes);
}

/* Whether a packet that was damaged on its way passes the receiver's ICRC check all the same. */
RARE bool arrival_passes_crc(const struct packet *packet);
/* For packets that the port has checked and counted. */
void arrival_hand_to_transport(struct endpoint at, const struct packet *packets, uint32_t count);

static inline void arrival_hand_to_mad(const struct fabric *fabric, struct subnet_port *in,
				       struct endpoint at, const struct packet *packet)
{
	if (fabric->mad_receiver.receive)
		fabric->mad_receiver.receive(in, at, packet);
}
