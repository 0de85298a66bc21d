/* providers/usnic/function.h: a usNIC queue pair, which the service drives, and its frames.
 * Each context has a virtual function, whose registers the program maps, and each queue pair a UDP
 * port. A frame is Ethernet, IPv4 and UDP headers and a payload, with no FCS. The program
 * writes the headers, so they may hold anything, and leaves both checksums to the adapter. */
#pragma once

#include "core/qp.h"

/* Where a queue pair's registers are. */
struct usnic_place {
	uint64_t bar_offset; /* in the fabric's memory */
	uint32_t bar_bytes;
	uint16_t index, send_cq, recv_cq;
};

/* For a new UD queue pair, until it ends. Returns 0 or -errno. */
int usnic_attach(struct qp_record *record, uint16_t udp_port, struct usnic_place *place);

/* Gives a frame, whose headers the caller has checked, to the queue pair with that UDP port. Counts
 * it for the queue pair, and counts a drop. The port's traffic is the caller's to count. */
void usnic_receive(struct device *device, uint16_t udp_port, const uint8_t *frame, uint32_t length);
