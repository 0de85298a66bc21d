/* core/transport/path.h: where packets enter the transport. They leave through the registry's
 * `transmit` hook, and time is that of the registry's timers. Only the service runs this. */
#pragma once

#include "core/qp.h"
#include "proto/ib/packet.h"

/* Takes packets that reached `port`, in any mix of queue pairs. One for QPN_MULTICAST goes to its
 * group's members behind that port. It may call `transmit`. Port traffic is the link's to count.
 * Returns how many were for a queue pair that does not exist. */
uint32_t packet_path_receive(struct device *device, uint8_t port, const struct packet *packets,
			     uint32_t count);

/* Goes on with the packets and replies that had to wait. Returns when to call it again. */
uint64_t packet_path_attend(struct qp_record *record);
