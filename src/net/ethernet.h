/* net/ethernet.h: a packet over IP as the Ethernet frame that would carry it. */
#pragma once

#include "proto/ib/packet.h"

#include <stddef.h>

/* Writes ETHERNET_BYTES and packet_bytes(), and returns their sum. */
size_t ethernet_encode(const struct packet *packet, uint8_t *to);
