/* mgmt/cma/internal.h: what the files of rdma_cm share. Each calls only those after it: connect.c
 * and resolve.c, cma.c, inject.c and bind.c, and then address.c and sa_client.c. */
#pragma once

#include "fault/faults.h"
#include "mgmt/cma/cma.h"
#include "net/interface.h"

/* The addresses that open the private data of a request (IBA A11.4). */

#define IP_HEADER_BYTES 36

/* The destination's port travels in the service ID. */
void ip_header_write(uint8_t header[IP_HEADER_BYTES], const union cm_address *source,
		     const union cm_address *destination);
/* False for an unknown version. The destination gets port 0. */
bool ip_header_read(const uint8_t header[IP_HEADER_BYTES], union cm_address *source,
		    union cm_address *destination);

/* What IP over InfiniBand decides for rdma_cm (RFC 4391): the multicast
 * groups that stand for IP's. */

/* What managers give the broadcast group unless they are told otherwise. */
#define IPOIB_USUAL_QKEY 0x0b1b

/* All zero for a wildcard. Groups of the UDP port space are kept apart from IPoIB's own. */
union ibv_gid ipoib_group_mgid(const union cm_address *group, uint16_t pkey, bool is_udp_space);

/* The events of rdma_cm that fault rules cause. */

/* For fault_events.search_cm. */
void cm_fault_search(struct fault *fault);
/* Whether the answer that the identifier waits for must be that error. */
bool cm_fault_replaces(const struct cm_id *id, enum cm_fault type);
/* Whether a rule ends the attempt to connect. Then no request is to be sent, and the event comes.
 */
bool cm_fault_stops_request(struct cm_id *id);
/* Rules that wait for a connection get their turn. */
void cm_fault_note_established(struct cm_id *id);
