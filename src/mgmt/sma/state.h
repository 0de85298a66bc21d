/* mgmt/sma/state.h: what the subnet agent keeps for itself. */
#pragma once

#include "base/list.h"
#include "datapath/port.h"
#include "mgmt/sma/sma.h"

struct sma {
	struct timers *timers;
	struct list traps; /* of all ports */
	uint64_t last_transaction;
};

/* The parts of the attributes that nothing else obeys. */
struct port_management {
	uint64_t m_key;
	uint64_t lease_ends_ns; /* 0 while the lease is not running out */
	struct trap *traps;	/* of an end port, the oldest first */
	uint16_t m_key_lease_s;
	uint16_t m_key_violations, p_key_violations, q_key_violations;
	uint8_t m_key_level;
	uint8_t link_down_default;
	uint8_t init_type_reply;
	uint8_t physical_error_limit, overrun_limit;
	uint8_t state_change_enable;
	bool led_on; /* of the node, in its first end port */
	bool notice_toggle;
};

extern const struct port_management PORT_MANAGEMENT_DEFAULTS;

static inline const struct port_management *management_of(const struct subnet_port *port)
{
	return port->agent ? port->agent : &PORT_MANAGEMENT_DEFAULTS;
}

/* NULL without memory. */
struct port_management *management_for_writing(struct subnet_port *port);
/* Where posters count violations. NULL but for an end port of a node that has its device. */
struct port *shared_port_of(const struct subnet_port *port);

static inline struct sma *sma_of(const struct subnet_port *port)
{
	return port->node->subnet->sma;
}

static inline struct subnet_port *first_end_port(struct subnet_node *node)
{
	return &node->ports[node->kind == NODE_SWITCH ? 0 : 1];
}

static inline struct subnet_port *last_end_port(struct subnet_node *node)
{
	return &node->ports[node->kind == NODE_SWITCH ? 0 : node->port_count];
}

static inline void count_violation(uint16_t *counter)
{
	if (*counter < UINT16_MAX)
		(*counter)++;
}
