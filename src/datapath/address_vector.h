/* datapath/address_vector.h: a datagram's destination, where it lies in the request itself. */
#pragma once

#include "datapath/path.h"

#define AH_IN_REQUEST UINT32_MAX /* in place of an address handle's number */

struct address_vector {
	uint8_t dgid[16];
	uint32_t flow_label;
	uint8_t sgid_index, hop_limit, service_level;
	uint8_t traffic_class; /* on RoCEv2, only its DSCP */
};

/* The provider copied the vector from a handle, and the handle knows the route. One that has just
 * been destroyed still serves, as the adapter would not notice. NULL if there is none. */
struct ah *address_vector_find(struct view *view, struct hca *hca, uint8_t port,
			       const struct address_vector *vector);
