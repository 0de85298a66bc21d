/* datapath/remote.h: copies between our memory and one other process's, in few system calls. */
#pragma once

#include "datapath/scratch.h"

/* Copies the pieces in order and empties the batch. Memory that is not mapped gives a fault, on
 * either side, and never a signal. */
enum copy_result remote_flush(struct executor *executor, struct remote_batch *batch);
