/* core/transport/engine.h: what the service does for a queue pair while its program does nothing:
 * retries, flushes, and whatever a poster had to leave. */
#pragma once

#include "base/timer.h"
#include "datapath/qp.h"

/* For registry.qp_work. */
void engine_attend_qp(struct timer *timer);
