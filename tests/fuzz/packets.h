/* fuzz/packets.h: sound packets of every framing, as seeds. */
#pragma once

#include "proto/ib/packet.h"

/* Calls `take` with a request, a response and management datagrams in each framing. */
void sample_packets(void (*take)(const struct packet *packet));
