/* fabric/gsi.h: management datagrams between ports' general service interfaces (QP1). */
#pragma once

#include "fabric/fabric.h"
#include "packet/mad.h"
#include "packet/packet.h"

#define GSI_QPN 1
#define GSI_QKEY UINT32_C(0x80010000)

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
struct gsi *gsi_create(void);
void gsi_destroy(struct gsi *gsi);

/* For that class on every port. With NULL, its datagrams are dropped. */
void gsi_set_handler(struct gsi *gsi, enum mad_class class, gsi_handler *handler, void *owner);

/* The datagram arrives from the loop, in order, or is lost without a word. Returns 0, or as
 * address_check. */
int gsi_send(struct device *device, uint8_t port, const struct gsi_address *address,
	     const void *mad, size_t length);
/* For a packet that has reached the port's QP1. */
void gsi_receive(struct device *device, uint8_t port, const struct packet *packet);
