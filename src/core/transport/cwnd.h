/* core/transport/cwnd.h: how much a requester may have unacknowledged, and when it suspects a
 * loss. The specification leaves both open, since it expects links that lose nothing. */
#pragma once

#include "datapath/outbound.h"

void cwnd_init(struct cwnd *cwnd);
/* Only for a packet's first transmission. */
void cwnd_sent(struct cwnd *cwnd, uint64_t psn, uint64_t now_ns);
/* `count` more packets are acknowledged: all before `psn`. */
void cwnd_acknowledged(struct cwnd *cwnd, uint32_t count, uint64_t psn, uint64_t now_ns);
void cwnd_lost(struct cwnd *cwnd, bool reported);

/* How long to wait for progress before sending again, ahead of the time-out, when that has been
 * done `probes` times in vain. TIME_NEVER unless the path is known to lose packets. */
uint64_t cwnd_probe_delay_ns(const struct cwnd *cwnd, uint8_t probes);
