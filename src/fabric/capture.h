/* fabric/capture.h: writes packets to a pcap file, and never holds up traffic. */
#pragma once

#include "packet/packet.h"

struct capture;

/* Whether any file takes packets: `fabric->capture`, which is never NULL. Each change of this
 * calls registry_reroute. */
bool capture_is_active(const struct capture *capture);
/* Does nothing unless active. */
void capture_packets(struct capture *capture, const struct packet *packets, uint32_t count);
