/* mgmt/cma/ip_header.h: the addresses that open the private data of a request (IBA A11.4). */
#pragma once

#include "mgmt/cma/address.h"

#define IP_HEADER_BYTES 36

/* The destination's port travels in the service ID. */
void ip_header_write(uint8_t header[IP_HEADER_BYTES], const union cm_address *source,
		     const union cm_address *destination);
/* False for an unknown version. The destination gets port 0. */
bool ip_header_read(const uint8_t header[IP_HEADER_BYTES], union cm_address *source,
		    union cm_address *destination);
