/* core/transport/backlog.h: keeps packets that have arrived but cannot be handled yet. */
#pragma once

#include "proto/ib/packet.h"

/* Zeroed, it is empty. It owns the payloads. */
struct backlog {
	struct packet *packets;
	uint32_t count, capacity;
};

/* Warns once. A retry brings the packet again, unless its queue pair never times out. */
void warn_of_packet_lost_for_memory(void);
/* What does not fit is lost, as in an adapter whose buffer is full. */
void backlog_add(struct backlog *backlog, const struct packet *packet);
void backlog_remove_first(struct backlog *backlog, uint32_t count);
