#include "fabric/mad/backlog.h"

#include "fabric/mad/layer.h"

#include <stdlib.h>

#define BACKLOG_MAX 65536
/* What one turn of the loop delivers, so that programs and timers get theirs. */
#define TURN_DATAGRAMS 1024

struct waiting {
	struct list link;
	struct mad_datagram datagram;
	uint8_t mad[MAD_BYTES_MAX];
};

static void take_turn(struct timer *timer)
{
	struct backlog *backlog = container_of(timer, struct backlog, turn);

	for (uint32_t budget = TURN_DATAGRAMS; budget && backlog->count; budget--) {
		struct waiting *first = container_of(backlog->waiting.next, struct waiting, link);

		mad_dispatch(&first->datagram);
		list_remove(&first->link);
		list_append(&backlog->spare, &first->link);
		backlog->count--;
	}
	if (backlog->count)
		timer_arm_after(backlog->timers, timer, 0);
}

static struct waiting *allocate(struct backlog *backlog)
{
	if (list_empty(&backlog->spare))
		return backlog->count < BACKLOG_MAX ? malloc(sizeof(struct waiting)) : NULL;

	struct waiting *last = container_of(backlog->spare.prev, struct waiting, link);

	list_remove(&last->link);
	return last;
}

bool backlog_add(struct backlog *backlog, const struct mad_datagram *datagram)
{
	struct waiting *entry = allocate(backlog);

	if (!entry)
		return false;
	entry->datagram = *datagram;
	entry->datagram.mad =
		(struct bytes){ entry->mad, MIN(datagram->mad.length, MAD_BYTES_MAX) };
	memcpy(entry->mad, datagram->mad.data, entry->datagram.mad.length);
	list_append(&backlog->waiting, &entry->link);
	if (backlog->count++ == 0)
		timer_arm_after(backlog->timers, &backlog->turn, 0);
	return true;
}

void backlog_init(struct backlog *backlog, struct timers *timers)
{
	*backlog = (struct backlog){ .timers = timers };
	timer_init(&backlog->turn, take_turn);
	list_init(&backlog->waiting);
	list_init(&backlog->spare);
}

void backlog_destroy(struct backlog *backlog)
{
	timer_cancel(backlog->timers, &backlog->turn);
	list_for_each(entry, &backlog->waiting, struct waiting, link)
		free(entry);
	list_for_each(entry, &backlog->spare, struct waiting, link)
		free(entry);
}
