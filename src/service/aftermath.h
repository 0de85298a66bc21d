/* service/aftermath.h: what the guardian does for programs, with the descriptors and the shared
 * memory that the service has left. */
#pragma once

#include "datapath/view.h"

struct aftermath {
	struct view view;
	bool is_flushed;
};

/* Fails the queue pairs and ends the waits for events. False if there is no fabric's memory. */
bool aftermath_begin(struct aftermath *aftermath, int memory_fd);

/* Hangs up on everyone, and flushes what a busy poster has kept back. If it `stays`, it also
 * flushes later receives, until the last program has ended. */
void aftermath_finish(struct aftermath *aftermath, bool stays);
