#include "fault/holding.h"

#include "net/packet_queue.h"
#include "net/switching/omni_path.h"

#include <search.h>
#include <stdlib.h>

struct held {
	struct flow_key flow;
	struct holding *holding;
	struct list link;
	struct timer timer;
	struct fate fate; /* what remains of it */
	struct packet packet;
	uint8_t payload[];
};

static void pass(const struct holding *holding, const struct packet *packet, struct fate fate)
{
	for (uint32_t copy = 0; copy <= fate.duplicates; copy++)
		holding->outlet.pass(holding->outlet.owner, packet);
}

static void stop_yielding(struct held *held)
{
	if (held->fate.yield_ns)
		tdelete(held, &held->holding->yielding, flow_key_compare);
	held->fate.yield_ns = 0;
}

static void forget(struct held *held)
{
	stop_yielding(held);
	timer_cancel(held->holding->timers, &held->timer);
	list_remove(&held->link);
	held->holding->count--;
	free(held);
}

/* A packet first yields, then is delayed, then passes. */
static void advance(struct timer *timer)
{
	struct held *held = container_of(timer, struct held, timer);

	if (held->fate.yield_ns && held->fate.delay_ns) {
		stop_yielding(held);
		timer_arm_after(held->holding->timers, timer, held->fate.delay_ns);
		return;
	}
	pass(held->holding, &held->packet, held->fate);
	forget(held);
}

static bool keep(struct holding *holding, const struct flow_key *flow, const struct packet *packet,
		 struct fate fate)
{
	struct held *held = holding->count < HOLDING_MAX_PACKETS
				    ? malloc(sizeof(*held) + packet->payload_bytes)
				    : NULL;

	if (!held)
		return false;
	*held = (struct held){ .flow = *flow, .holding = holding, .fate = fate };
	if (fate.yield_ns && !tsearch(held, &holding->yielding, flow_key_compare)) {
		free(held);
		return false;
	}
	packet_copy(&held->packet, held->payload, packet);
	list_append(&holding->held, &held->link);
	holding->count++;
	timer_init(&held->timer, advance);
	timer_arm_after(holding->timers, &held->timer,
			fate.yield_ns ? fate.yield_ns : fate.delay_ns);
	return true;
}

void holding_carry_out(struct holding *holding, const struct flow_key *flow,
		       const struct packet *packet, struct fate fate)
{
	if (fate.dropped)
		return;

	struct held *overtaken = flow_tree_find(&holding->yielding, flow);
	struct packet struck = *packet;

	struck.corrupted |= fate.corrupted;
	struck.fecn |= fate.paced && packet_takes_mark(packet);
	/* A slow message must be acknowledged on its way, or its sender would time out. */
	struck.ack_request |= fate.paced &&
			      (opcode_transport(packet->opcode) == OPCODE_RC ||
			       opcode_transport(packet->opcode) == OPCODE_XRC) &&
			      !opcode_is_response(packet->opcode);
	/* If both yielded, they would keep their order. */
	if (overtaken)
		fate.yield_ns = 0;
	if (!fate.yield_ns && !fate.delay_ns)
		pass(holding, &struck, fate);
	else if (!keep(holding, flow, &struck, fate))
		holding->outlet.discard(holding->outlet.owner, packet);
	if (overtaken)
		advance(&overtaken->timer);
}

void holding_release_all(struct holding *holding)
{
	list_for_each(held, &holding->held, struct held, link) {
		pass(holding, &held->packet, held->fate);
		forget(held);
	}
}

void holding_init(struct holding *holding, struct timers *timers, const struct fault_outlet *outlet)
{
	*holding = (struct holding){ .timers = timers, .outlet = *outlet };
	list_init(&holding->held);
}

void holding_destroy(struct holding *holding)
{
	list_for_each(held, &holding->held, struct held, link)
		forget(held);
}
