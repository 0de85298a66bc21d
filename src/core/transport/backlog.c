#include "core/transport/backlog.h"

#include "base/error.h"
#include "base/util.h"

#include <stdlib.h>

#define FIRST_CAPACITY 16U
#define MAX_CAPACITY 8192

void warn_of_packet_lost_for_memory(void)
{
	static bool has_warned;

	if (!has_warned)
		log_warning("the service is out of memory, and loses packets; free some memory");
	has_warned = true;
}

static bool make_room(struct backlog *backlog)
{
	if (backlog->count < backlog->capacity)
		return true;
	if (backlog->capacity == MAX_CAPACITY)
		return false;

	const uint32_t capacity = MAX(2 * backlog->capacity, FIRST_CAPACITY);
	struct packet *packets = reallocarray(backlog->packets, capacity, sizeof(*packets));

	if (!packets) {
		warn_of_packet_lost_for_memory();
		return false;
	}
	backlog->packets = packets;
	backlog->capacity = capacity;
	return true;
}

void backlog_add(struct backlog *backlog, const struct packet *packet)
{
	uint8_t *payload = NULL;

	if (!make_room(backlog))
		return;
	if (packet->payload_bytes) {
		payload = malloc(packet->payload_bytes);
		if (!payload) {
			warn_of_packet_lost_for_memory();
			return;
		}
		memcpy(payload, packet->payload, packet->payload_bytes);
	}
	backlog->packets[backlog->count] = *packet;
	backlog->packets[backlog->count++].payload = payload;
}

void backlog_remove_first(struct backlog *backlog, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		free((void *)backlog->packets[i].payload);
	backlog->count -= count;
	if (backlog->count) {
		memmove(backlog->packets, backlog->packets + count,
			backlog->count * sizeof(*backlog->packets));
	} else {
		free(backlog->packets);
		*backlog = (struct backlog){ 0 };
	}
}
