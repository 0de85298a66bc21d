/* providers/rxe/queues.h: the rings of rdma-core's stock rxe provider. */
#pragma once

#include "datapath/queue.h"

extern const struct queue_format rxe_format;
