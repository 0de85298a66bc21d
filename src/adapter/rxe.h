/* adapter/rxe.h: the rings of rdma-core's stock rxe provider. */
#pragma once

#include "hca/queue.h"

extern const struct queue_format rxe_format;
