/* Decodes a whole packet in one call, which the product does a header at a time. */
#pragma once

#include "proto/ib/codec.h"

/* From an IPv4 or IPv6 header on. Bytes beyond the length that it gives are left alone. */
enum packet_error packet_decode_ip(struct bytes from, struct packet *packet);
/* From an LRH on; the VCRC may be missing. */
enum packet_error packet_decode_ib(struct bytes from, struct packet *packet);
/* From the first byte on the link. As in an adapter, whether it is 9B is known beforehand. */
enum packet_error packet_decode_opa(struct bytes from, bool is_bypass, struct packet *packet);

/* For an InfiniBand `packet`, just decoded from `from`. False if the VCRC is missing. */
bool vcrc_matches(struct bytes from, const struct packet *packet);
