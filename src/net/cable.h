/* net/cable.h: pulls a port's cable and puts it back, on RoCE and on InfiniBand. */
#pragma once

#include "net/fabric.h"

/* What NODE or NODE:PORT means. Exactly one of `place` and `node` is set. */
struct port_name {
	struct subnet_node *place; /* on InfiniBand */
	struct node *node;	   /* on RoCE */
	uint8_t port_count;
	bool has_number;
	uint8_t number; /* 0 is a switch's own port */
};

/* On RoCE, a node's cables are numbered through its adapters. */
struct cable_end {
	struct device *const *functions; /* the physical one first; they share the cable */
	uint8_t port;
};

struct cable_end cable_end_of(const struct node *node, uint8_t number);
/* The reverse, which on a subnet is the port's own number. */
uint8_t cable_number_of(const struct device *device, uint8_t port);

/* Adds no node. Returns 0 or -EINVAL. */
int fabric_find_port(const struct fabric *fabric, const char *text, struct port_name *found,
		     struct error *err);

bool cable_exists(const struct port_name *name, uint8_t number);
/* For a port that has a cable. Programs at both ends get their events. */
void cable_plug(const struct port_name *name, uint8_t number, bool plugged);
/* The same for a fault rule. The cable is back in when every cut is mended and it is plugged. */
void cable_cut(const struct port_name *name, uint8_t number, bool is_cut);
