/* net/subnet/marking.h: congestion control on a subnet with credits (IBA A10.2): when a switch sets
 * FECN, and which settings the senders have. */
#pragma once

#include "net/subnet/subnet.h"

#define MARKING_COUNTERS 64

struct marking_rule {
	uint8_t threshold;     /* up to CC_THRESHOLD_MAX */
	uint8_t packet_size;   /* shorter packets get no mark; in CC_PACKET_SIZE_UNIT */
	uint16_t marking_rate; /* the mean number of packets between two that get one */
};

struct lane_marking {
	uint32_t stopped_ps;	   /* the lane's, as last seen, cut short */
	uint32_t victims;	   /* the packets that waited while it lacked credit */
	float length, mean_length; /* of its queue, in buffers: a quick average and a slow one */
};

struct port_marking {
	struct marking_rule rule;
	struct lane_marking lanes[DATA_VLS];
	uint32_t counters[MARKING_COUNTERS]; /* towards the next mark, by a hash of the flow */
};

/* A switch has one from the first time that it is told to mark. */
struct switch_marking {
	uint32_t control_map;		    /* of the last Set */
	struct marking_rule common;	    /* as it was last set for all ports */
	uint8_t victim_mask[CC_MASK_BYTES]; /* the ports that mark even when they lack credit */
	/* No switch starves a port of credit, but a manager can read these three back. */
	uint8_t credit_mask[CC_MASK_BYTES];
	uint8_t starvation_threshold;
	uint16_t starvation_delay;
	struct congestion_log log;
	struct port_marking ports[]; /* by number */
};

/* An end port has one from the first time that a manager sets anything in it. */
struct port_congestion {
	struct cct_port cct;
	uint64_t key;
	uint64_t lease_ends_ns; /* 0 while the lease is not running out */
	uint16_t key_lease_s, key_violations;
	bool key_is_protected;
};

/* Gives a new subnet the settings that its options ask for. False without memory. */
bool marking_start(struct subnet *subnet);

/* These two serve struct subnet_traits. Only the data of programs gets a FECN. */
void marking_set_fecn(struct packet *packet);
void marking_count(struct subnet_port *out, uint8_t vl, const struct packet *packet,
		   bool is_first_link);

/* These two return NULL without memory. */
struct switch_marking *switch_marking_for_writing(struct subnet_node *node);
struct port_congestion *port_congestion_for_writing(struct subnet_port *port);
/* Makes the port's queue pairs obey its settings, if its node has a device. */
void port_congestion_changed(struct subnet_port *port);

static inline struct cct_port *port_cct(const struct subnet_port *port)
{
	return port->congestion ? &port->congestion->cct : port->node->subnet->default_cct;
}
