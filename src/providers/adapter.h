/* providers/adapter.h: the queue format of each kind of adapter. */
#pragma once

#include "datapath/queue.h"

extern const struct queue_format *const adapter_formats[ADAPTER_KINDS];
