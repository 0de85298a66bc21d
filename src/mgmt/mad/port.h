/* mgmt/mad/port.h: management datagrams between ports' QP0 and QP1, and the agents that are
 * built into every port. Nothing is ever delivered from inside a call that sends. */
#pragma once

#include "datapath/qp.h"
#include "net/fabric.h"
#include "proto/opa/mad.h"

/* Of one datagram. */
#define MAD_BYTES_MAX OPA_MAD_SIZE

struct subnet_port;

/* A value, made by one of the two functions below. */
struct mad_port {
	struct fabric *fabric;
	struct subnet_port *subnet_port; /* an adapter's port or a switch's port 0; NULL on RoCE */
	struct device *device;		 /* NULL on InfiniBand */
	uint8_t number;
};

/* Any port of a switch gives its port 0. */
struct mad_port mad_port_of_subnet(struct subnet_port *port);
struct mad_port mad_port_of_device(struct device *device, uint8_t number);
bool mad_port_is_opa(struct mad_port port);

/* The far end, and how to get there. An SMP needs only `lid`, which is permissive for a route that
 * begins directed. */
struct mad_address {
	uint32_t lid, qpn, qkey;
	uint16_t pkey_index;
	uint8_t sl, path_bits;
	bool is_global;
	struct ibv_global_route grh;
};

struct mad_datagram {
	struct mad_port port;	   /* where it arrived */
	uint8_t entry_port;	   /* by which it came into the node: LocalPortNum */
	struct mad_address sender; /* ready for a reply */
	/* Borrowed for the call. Omni-Path's may be shorter than MAD_SIZE; zeros follow up to that.
	 */
	struct bytes mad;
};

/* A built-in agent. It sees Gets, Sets, Sends, Traps and TrapRepresses before any client does, and
 * returns false to pass one on to the port's clients. If none takes a Get or a Set, the port
 * answers that it is unsupported. */
typedef bool mad_handler(void *owner, const struct mad_datagram *datagram);

/* For that class on every port; the two subnet classes are set apart. NULL removes it. */
void mad_set_handler(struct fabric *fabric, uint8_t class, mad_handler *handler, void *owner);

/* Sends one datagram as it is: an SMP from QP0, anything else from QP1. It arrives from the loop,
 * or is lost without a word. Returns 0, -EINVAL for a bad address, length or directed route, or
 * -ENODATA for an empty source GID. */
int mad_send(struct mad_port from, const struct mad_address *to, struct bytes mad);
/* `response` starts as a copy of the request. This sets its method to GetResp, its status and any
 * direction bit, and sends it back. */
void mad_reply(const struct mad_datagram *request, struct writable_bytes response, uint16_t status);
