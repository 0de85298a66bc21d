/* transport/packet/window.h: how much a requester may have unacknowledged, and when it suspects a
 * loss. The specification leaves both open, since it expects links that lose nothing. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct window {
	uint32_t packets;
	uint32_t growth;	 /* packets acknowledged since it last grew */
	bool has_shrunk;	 /* until then it doubles with each round trip */
	uint32_t lossy_for;	 /* packets, after the peer has reported a gap */
	uint64_t round_trip_ns;	 /* smoothed; 0 while unknown */
	uint64_t timed_psn;	 /* the packet that is being timed */
	uint64_t timed_since_ns; /* TIME_NEVER if there is none */
};

void window_init(struct window *window);
/* Only for a packet's first transmission. */
void window_sent(struct window *window, uint64_t psn, uint64_t now_ns);
/* `count` more packets are acknowledged: all before `psn`. */
void window_acknowledged(struct window *window, uint32_t count, uint64_t psn, uint64_t now_ns);
void window_lost(struct window *window, bool reported);

/* How long to wait for progress before sending again, ahead of the time-out, when that has been
 * done `probes` times in vain. TIME_NEVER unless the path is known to lose packets. */
uint64_t window_probe_delay_ns(const struct window *window, uint8_t probes);
