/* datapath/send_watch.h: what --check remembers of a send queue. The sender's lock covers it. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct send_watch {
	uint32_t inspected;   /* the ring index up to which requests have been looked at */
	uint32_t unsignalled; /* requests since the last signalled one */
	uint32_t candidates;  /* sends that could have been held */
	uint8_t warned;	      /* a bit for each mistake, which is reported once */
	_Atomic bool missed;  /* a doorbell found the lock busy, so the ring may have lapped us */
	/* Until then the request at the head waits, and `digest` is of its data. 0 if none does. */
	uint64_t held_until_ns;
	uint64_t digest;
};
