/* mgmt/mad/layer.h: the state that the files of this folder share, and its life. */
#pragma once

#include "base/hash.h"
#include "mgmt/mad/agent.h"
#include "mgmt/mad/inbox.h"
#include "net/subnet/subnet.h"

#define MAD_BUCKETS 1024

struct mad_layer {
	struct fabric *fabric;
	struct {
		mad_handler *handler;
		void *owner;
	} classes[UINT8_MAX + 1];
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

/* NULL when memory runs out. */
struct mad_layer *mad_layer_create(struct fabric *fabric);
/* Every client must have unregistered. */
void mad_layer_destroy(struct mad_layer *layer);

/* As packets have it. */
static inline uint32_t mad_permissive_lid(const struct subnet_port *port)
{
	return subnet_is_opa(port->node->subnet) ? LID_WIDE_PERMISSIVE : LID_PERMISSIVE;
}

/* Only Omni-Path's own datagrams, on Omni-Path, have other lengths than MAD_SIZE. */
static inline bool mad_has_free_length(struct mad_port port, struct bytes mad)
{
	return mad_is_opa(mad) && mad_port_is_opa(port);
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

/* Gives a datagram that its port has accepted to whoever takes it. */
void mad_dispatch(const struct mad_datagram *datagram);
/* False if no client takes it. */
bool mad_offer_to_clients(const struct mad_datagram *datagram);

static inline struct timers *mad_timers(const struct mad_layer *layer)
{
	return &layer->fabric->registry->loop->timers;
}

static inline struct mad_layer *mad_agent_layer(const struct mad_agent *agent)
{
	return agent->port.fabric->mad;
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
