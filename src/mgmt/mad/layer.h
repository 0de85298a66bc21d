/* mgmt/mad/layer.h: what the files of the MAD layer share: its state, agents and transactions. */
#pragma once

#include "base/util.h"
#include "mgmt/mad/mad.h"
#include "net/subnet/subnet.h"
#include "proto/mad/mad.h"

/* The MADs that have reached their port, and wait for the loop. The inbox keeps what it has
 * allocated, so steady traffic allocates nothing. */
struct inbox {
	struct timers *timers;
	struct timer turn;
	struct list waiting, spare;
	uint32_t count;
};

/* Copies it. False if the inbox is full. */
bool inbox_add(struct inbox *inbox, const struct mad_datagram *datagram);

#define MAD_BUCKETS 1024

struct gsi_receiver {
	gsi_handler *handler;
	void *owner;
};

struct mad_layer {
	struct fabric *fabric;
	struct {
		mad_handler *handler;
		void *owner;
	} classes[UINT8_MAX + 1];
	struct gsi_receiver gsi_classes[UINT8_MAX + 1];
	uint32_t psn;
	struct inbox inbox;
	struct pool agents; /* by the high half of their transaction IDs */
	struct list agents_by_port[MAD_BUCKETS];
	struct list transactions[MAD_BUCKETS], reassemblies[MAD_BUCKETS]; /* by transaction ID */
	struct list spare_transactions;
};

struct mad_agent {
	struct list link;
	struct mad_port port;
	struct mad_registration registration;
	uint32_t number;
	struct list transactions, reassemblies;
	uint32_t transaction_count, reassembly_count;
};

static inline struct mad_layer *mad_layer_of(const struct fabric *fabric)
{
	return fabric->mad_receiver.owner;
}

/* The permissive LID in the form that packets have. */
static inline uint32_t mad_permissive_lid(const struct subnet_port *port)
{
	return port->node->subnet->traits.permissive_lid;
}

/* Only a MAD of Omni-Path's base version, on a link with room for it, has another length than
 * MAD_SIZE. */
static inline bool mad_has_free_length(struct mad_port port, struct bytes mad)
{
	return mad_is_opa(mad) && port.fabric->link_layer->port.mad_bytes > MAD_SIZE;
}

static inline size_t mad_length_min(struct mad_port port, struct bytes mad)
{
	if (!mad_has_free_length(port, mad))
		return MAD_SIZE;
	return mad_class_is_subnet(field_get8(mad, MAD_CLASS)) ? opa_smp_data_offset(mad)
							       : MAD_HEADER_SIZE;
}

static inline size_t mad_length_max(struct mad_port port, struct bytes mad)
{
	return mad_has_free_length(port, mad) ? OPA_MAD_SIZE : MAD_SIZE;
}

/* Serves the fabric's mad_receiver. */
void mad_receive_packet(struct subnet_port *in, struct endpoint at, const struct packet *packet);
/* Gives a datagram that its port has accepted to whoever takes it. */
void mad_dispatch(const struct mad_datagram *datagram);
/* Returns false if no client takes the datagram. */
bool mad_offer_to_clients(const struct mad_datagram *datagram);

static inline struct timers *mad_timers(const struct mad_layer *layer)
{
	return fabric_timers(layer->fabric);
}

static inline struct mad_layer *mad_agent_layer(const struct mad_agent *agent)
{
	return mad_layer_of(agent->port.fabric);
}

static inline bool mad_agent_leaves_rmpp_to_us(const struct mad_agent *agent)
{
	return agent->registration.rmpp_version && !agent->registration.does_own_rmpp;
}

static inline uint32_t mad_bucket(uint64_t key)
{
	return (uint32_t)(hash_add(0, key) % MAD_BUCKETS);
}

static inline bool mad_same_peer(const struct mad_address *a, const struct mad_address *b)
{
	if (a->qpn != b->qpn)
		return false;
	return a->is_global && b->is_global ? gid_equal(&a->grh.dgid, &b->grh.dgid)
					    : a->lid == b->lid;
}

/* The same transaction ID and class, and the same way: both responses, or neither. */
static inline bool mad_same_message(struct bytes a, struct bytes b)
{
	return field_get(a, MAD_TRANSACTION_ID) == field_get(b, MAD_TRANSACTION_ID) &&
	       field_get(a, MAD_CLASS) == field_get(b, MAD_CLASS) &&
	       mad_is_response(a) == mad_is_response(b);
}

/* What a client has sent, while it awaits a response or RMPP's ACKs. */
struct transaction {
	struct list by_id, by_agent;
	struct mad_agent *agent;
	struct mad_request request; /* with its own copy of the message */
	struct timer timer;
	uint32_t retries_left;
	/* Segments, which count from 1. All are 0 without RMPP. */
	uint32_t segment_count, sent, acknowledged, window_last;
	uint8_t short_message[MAD_SIZE];
};

/* The one that this datagram answers or acknowledges, or NULL. */
struct transaction *transaction_find(const struct mad_agent *agent,
				     const struct mad_datagram *datagram);
/* The peer is making progress: the time-out starts again. */
void transaction_extend(struct transaction *transaction);

/* These end it. The first two tell the client, after which the agent may be gone. */
void transaction_fail(struct transaction *transaction, int status);
void transaction_drop(struct transaction *transaction);

void transactions_free_spare(struct mad_layer *layer);

/* `length` is the message's own, without padding. */
void segments_prepare(struct transaction *transaction, size_t length);
/* Sends what the window allows after the last ACK. Returns as mad_send. */
int segments_resend(struct transaction *transaction);
/* An ACK may end the transaction. */
void segments_acknowledge(struct transaction *transaction, const struct mad_datagram *ack);
void segments_abort(const struct transaction *transaction, enum rmpp_status status);

/* Both answer a datagram that has been received. */
void rmpp_refuse(const struct mad_datagram *datagram, enum rmpp_type type, enum rmpp_status status);

typedef void message_taker(struct mad_agent *agent, const struct mad_datagram *message);

/* For a valid DATA segment. If that completes a message, the last thing it does is call `take`. */
void reassembly_receive(struct mad_agent *agent, const struct mad_datagram *segment,
			message_taker *take);
/* Forgets the message whose sender has given up with this datagram, if there is one. */
void reassembly_abandon(struct mad_agent *agent, const struct mad_datagram *datagram);
void reassemblies_drop(struct mad_agent *agent);
