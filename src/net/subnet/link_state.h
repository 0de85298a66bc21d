/* net/subnet/link_state.h: how links go down, train and become active (7.2, 14.2.5.6).
 * Training takes no time. Each call does all that follows: both ends, LinkDowned, the switches'
 * PortStateChange, subnet_port_changed and the subnet's link_changed. */
#pragma once

#include "net/subnet/subnet.h"
#include "proto/mad/smp_port.h"

/* What the topology gives, and all below it: enum link_width, and 1 << enum link_speed. */
uint8_t subnet_port_widths_supported(const struct subnet_port *port);
uint16_t subnet_port_speeds_supported(const struct subnet_port *port);

/* Whether PortInfo may ask for it: DOWN always, ARMED from INIT, ACTIVE from ARMED. */
bool subnet_port_may_enter(const struct subnet_port *port, enum ibv_port_state state);
/* For a state that it may enter. DOWN makes the link train again, and so end in INIT. */
void subnet_port_enter(struct subnet_port *port, enum ibv_port_state state);

/* PortPhysicalState Disabled. The far end is left polling. */
void subnet_port_disable(struct subnet_port *port);
/* PortPhysicalState Polling: enables or resets. The link comes up at the best width and speed that
 * both ends enable, if there is one. */
void subnet_port_train(struct subnet_port *port);
/* Pulls the cable out, or puts it back. */
void subnet_port_plug(struct subnet_port *port, bool plugged);

/* For a new port, once its peer is set: the states at power-on. It tells nobody. */
void subnet_port_power_on(struct subnet_port *port);
