/* fabric/mad/backlog.h: datagrams that have reached their port, and wait for the loop. */
#pragma once

#include "fabric/mad/port.h"

/* It keeps what it has allocated, so steady traffic allocates nothing. */
struct backlog {
	struct timers *timers;
	struct timer turn;
	struct list waiting, spare;
	uint32_t count;
};

void backlog_init(struct backlog *backlog, struct timers *timers);
void backlog_destroy(struct backlog *backlog);
/* Copies it. False if the backlog is full. */
bool backlog_add(struct backlog *backlog, const struct mad_datagram *datagram);
