/* providers/hns/queues.h: the queue format of a HiSilicon HIP09, whose rings lie in private memory.
 */
#pragma once

#include "datapath/queue.h"

extern const struct queue_format hns_format;

/* What the provider says of the one buffer that holds a queue pair's rings. */
struct hns_qp_buffer {
	uint64_t address, send_doorbell, recv_doorbell;
	uint32_t process;
	bool is_datagram;
	bool sized_for_inline; /* the context was granted HNS_ROCE_RSP_EXSGE_FLAGS */
};

/* Finds the rings as the provider laid them out for `cap`, and raises `cap` to what they hold.
 * False if they cannot hold its inline data. */
bool hns_place_qp(const struct hns_qp_buffer *buffer, struct ibv_qp_cap *cap,
		  struct ring_place *send, struct ring_place *recv);
