/* The inverse of network_encode(). The product has none: a socket strips these headers for it, and
 * `verbfab decode` must read packets that are cut or unsound too. */
#pragma once

#include "proto/field.h"
#include "proto/ib/packet.h"

/* On success, `transport` is from the BTH to the end of the ICRC. */
enum packet_error network_decode_ip(struct bytes from, struct network_header *network,
				    struct bytes *transport);
enum packet_error network_decode_ib(struct bytes from, struct network_header *network,
				    struct bytes *transport);
/* `from` is a GRH and exactly what it carries. */
enum packet_error network_decode_grh(struct bytes from, struct network_header *network);
