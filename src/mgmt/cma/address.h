/* mgmt/cma/address.h: the socket addresses of rdma_cm, and where on the fabric each one leads. */
#pragma once

#include "net/fabric.h"

#include <infiniband/ib.h>

union cm_address {
	sa_family_t family;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_ib ib;
};

/* Where an end of a connection is attached. */
struct cm_place {
	struct device *device; /* NULL for nowhere yet */
	uint8_t port;
	union ibv_gid gid;
};

/* 0 for a family that rdma_cm does not know. */
size_t cm_address_size(const union cm_address *address);
uint16_t cm_address_port(const union cm_address *address);
void cm_address_set_port(union cm_address *address, uint16_t port);

/* The address without its port, in the form of a GID. All zero for a wildcard. */
union ibv_gid cm_address_gid(const union cm_address *address);
/* The reverse, with port 0. */
union cm_address cm_address_from_gid(sa_family_t family, const union ibv_gid *gid);

bool cm_address_is_wildcard(const union cm_address *address);
/* A wildcard or a loopback address, which Linux treats alike. A node's own address is neither. */
bool cm_address_is_any(const union cm_address *address);
bool cm_address_same_host(const union cm_address *a, const union cm_address *b);

/* The place from which `node` speaks a family. False if it has none. */
bool cm_place_of_node(const struct node *node, sa_family_t family, struct cm_place *place);
/* RoCE: the place from which `node` speaks to `target`: on its VLAN, and on its rail if it can. */
bool cm_place_facing(const struct node *node, const struct cm_place *target,
		     struct cm_place *place);
/* The IP address that a place has in a family, in the form of a GID. */
union ibv_gid cm_place_ip(const struct cm_place *place, sa_family_t family);
/* Where a destination leads: a node's address to that node, and any other of the host's to the
 * default node. False if it is neither. */
bool cm_place_of_address(struct fabric *fabric, const union cm_address *address,
			 struct cm_place *place);
/* Whether a destination lies beyond the wire, reachable or not. Ask this first. */
bool cm_address_is_remote(const struct fabric *fabric, const union cm_address *address);
/* Where a source address puts a program of `node`. False if it is not a local address. */
bool cm_place_of_source(const struct node *node, const union cm_address *address,
			struct cm_place *place);
