#include "mgmt/mad/inbox.h"

#include "mgmt/mad/layer.h"

#include <stdlib.h>

#define INBOX_MAX 65536
/* What one turn of the loop delivers, so that programs and timers get theirs. */
#define TURN_DATAGRAMS 1024

struct waiting {
	struct list link;
	struct mad_datagram datagram;
	uint8_t mad[MAD_BYTES_MAX];
};

static void take_turn(struct timer *timer)
{
	struct inbox *inbox = container_of(timer, struct inbox, turn);

	for (uint32_t budget = TURN_DATAGRAMS; budget && inbox->count; budget--) {
		struct waiting *first = container_of(inbox->waiting.next, struct waiting, link);

		mad_dispatch(&first->datagram);
		list_remove(&first->link);
		list_append(&inbox->spare, &first->link);
		inbox->count--;
	}
	if (inbox->count)
		timer_arm_after(inbox->timers, timer, 0);
}

static struct waiting *allocate(struct inbox *inbox)
{
	if (list_empty(&inbox->spare))
		return inbox->count < INBOX_MAX ? malloc(sizeof(struct waiting)) : NULL;

	struct waiting *last = container_of(inbox->spare.prev, struct waiting, link);

	list_remove(&last->link);
	return last;
}

bool inbox_add(struct inbox *inbox, const struct mad_datagram *datagram)
{
	struct waiting *entry = allocate(inbox);

	if (!entry)
		return false;
	entry->datagram = *datagram;
	entry->datagram.mad =
		(struct bytes){ entry->mad, MIN(datagram->mad.length, MAD_BYTES_MAX) };
	memcpy(entry->mad, datagram->mad.data, entry->datagram.mad.length);
	list_append(&inbox->waiting, &entry->link);
	if (inbox->count++ == 0)
		timer_arm_after(inbox->timers, &inbox->turn, 0);
	return true;
}

void inbox_init(struct inbox *inbox, struct timers *timers)
{
	*inbox = (struct inbox){ .timers = timers };
	timer_init(&inbox->turn, take_turn);
	list_init(&inbox->waiting);
	list_init(&inbox->spare);
}

void inbox_destroy(struct inbox *inbox)
{
	timer_cancel(inbox->timers, &inbox->turn);
	list_for_each(entry, &inbox->waiting, struct waiting, link)
		free(entry);
	list_for_each(entry, &inbox->spare, struct waiting, link)
		free(entry);
}
