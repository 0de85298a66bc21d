/* mgmt/sa/reach.h: what a port, or the way between two ports, can carry. */
#pragma once

#include "mgmt/sm/sm.h"

struct sa_reach {
	uint8_t mtu;   /* PortInfo's code */
	uint32_t mbps; /* as proto/mad/sa.h counts */
	uint16_t sls;  /* a bit for each SL that has a lane all the way */
};

/* PortInfo's bit for an active speed above QDR, with XDR as the next one; or 0. */
uint32_t sa_extended_speed(const struct model *model, struct port_ref port);
uint32_t sa_port_mbps(const struct model *model, struct port_ref port);

/* A switch's row in the model's routes. NO_NODE if it has not been routed yet. */
uint32_t sa_routed_switch(const struct sm *sm, uint32_t node);

/* Follows the forwarding tables from an end port to a LID. False if they do not lead there. */
bool sa_follow(const struct sm *sm, struct port_ref from, uint32_t lid, struct sa_reach *reach);
