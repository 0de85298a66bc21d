/* mgmt/mad/inbox.h: datagrams that have reached their port, and wait for the loop. */
#pragma once

#include "mgmt/mad/port.h"

/* It keeps what it has allocated, so steady traffic allocates nothing. */
struct inbox {
	struct timers *timers;
	struct timer turn;
	struct list waiting, spare;
	uint32_t count;
};

void inbox_init(struct inbox *inbox, struct timers *timers);
void inbox_destroy(struct inbox *inbox);
/* Copies it. False if the inbox is full. */
bool inbox_add(struct inbox *inbox, const struct mad_datagram *datagram);
