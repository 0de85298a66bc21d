/* proto/ib/crc.h: the invariant and the variant CRC (IBA 7.8, A17.3.3). */
#pragma once

#include "proto/field.h"
#include "proto/ib/packet.h"

/* `headers` begin with the IP header or the LRH, and reach at least to the end of the BTH. */
uint32_t icrc_begin(enum framing framing, struct bytes headers);
/* The same for the bytes that packet_encode() gives, on Omni-Path too. */
uint32_t icrc_begin_packet(const struct network_header *network, struct bytes headers);
uint32_t icrc_add(uint32_t icrc, struct bytes bytes);
/* Begin with 0. Both CRCs travel with their low byte first. */
uint16_t vcrc_add(uint16_t vcrc, struct bytes bytes);

/* These check `packet`, which has just been decoded from `from`. */
bool icrc_matches(struct bytes from, const struct packet *packet);

/* For what a UDP socket received, of any length. The caller fills in the framing, both GIDs and
 * the UDP source port. A socket hides the IPv4 identification, so this solves the CRC for it and
 * stores it, which leaves 16 bits of check. It is quickest if `ip_identification` is right already.
 */
bool icrc_matches_datagram(struct network_header *network, struct bytes datagram);
