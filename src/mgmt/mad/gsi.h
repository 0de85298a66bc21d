/* mgmt/mad/gsi.h: QP1 for a built-in agent that thinks in devices and address vectors, as the CM
 * does. It is a front for fabric/mad. */
#pragma once

#include "mgmt/mad/port.h"
#include "proto/ib/packet.h"

struct gsi_address {
	struct ibv_ah_attr vector;
	uint32_t qpn, qkey;
	uint16_t pkey_index;
};

struct gsi_datagram {
	struct device *device; /* where it arrived */
	uint8_t port;
	struct gsi_address sender; /* ready for a reply */
	struct bytes mad;	   /* at least MAD_SIZE, and borrowed for the call */
};

typedef void gsi_handler(void *owner, const struct gsi_datagram *datagram);

/* NULL when memory runs out. */
struct gsi *gsi_create(struct fabric *fabric);
void gsi_destroy(struct gsi *gsi);

/* For that class on every port. Gets and Sets are not for it. NULL removes it. */
void gsi_set_handler(struct gsi *gsi, enum mad_class class, gsi_handler *handler, void *owner);

/* The datagram arrives from the loop, in order, or is lost without a word. Returns 0, or as
 * mad_send. */
int gsi_send(struct device *device, uint8_t port, const struct gsi_address *address,
	     const void *mad, size_t length);
