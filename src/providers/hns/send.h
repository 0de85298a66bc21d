/* providers/hns/send.h: reads a HIP09's send requests. */
#pragma once

#include "datapath/queue.h"

/* The adapter never learns a wr_id: the request's place in its ring stands in for it. */
void hns_read_send(const struct queue *queue, void *ring, uint32_t index, bool datagram,
		   struct send_request *request);
