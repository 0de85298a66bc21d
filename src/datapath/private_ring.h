/* datapath/private_ring.h: reads and writes a ring in a program's private memory, for queue
 * formats. Its owner touches it directly, and all others by copies. */
#pragma once

#include "datapath/memory.h"
#include "datapath/queue.h"

/* Later reads see all that the program wrote before these bytes. */
enum copy_result private_ring_read(const struct queue *queue, struct executor *executor,
				   uint64_t address, void *data, uint32_t length);
/* The first byte arrives last, so it can be the one that hands an entry over. */
enum copy_result private_ring_write(const struct queue *queue, struct executor *executor,
				    uint64_t address, const void *data, uint32_t length);
