/* soak-verbs: an actor with RC, UC and UD traffic. It polls its CQ only after an event, or when
 * the driver asks, so a lost event ends in a hang. */
#include "round.h"
#include "scribble.h"

#include <poll.h>
#include <sys/eventfd.h>

static void advance(uint8_t number, uint32_t side)
{
	struct lane *lane = &board->lanes[number];
	struct end *end = &ends[number];
	const enum fate fate = lane->fate;

	if (fate == VACANT)
		return;
	if (fate == DEAD) {
		if (end->lane)
			end_close(end);
		if (!end->lane)
			lane->fate = VACANT;
		return;
	}
	if (!end->lane)
		end_open(number, side);
	if (end->own->stage == CREATED && end->peer->stage != ABSENT)
		end_connect(end);
	if (end->own->stage == CONNECTED && lane->blow && lane->struck_side == (int)side)
		end_strike(end);
	if (end->own->stage == STRUCK)
		poison_check(end->buffers, sizeof(*end->buffers));
	if (lane->scribbling && side == VICTIM_SIDE)
		scribble_for_ever(end);
	if (end->own->stage == CONNECTED && end->peer->stage >= CONNECTED)
		round_advance(end);
}

static void take_asynchronous_event(void)
{
	struct ibv_async_event event;

	if (ibv_get_async_event(station.context, &event))
		return;
	switch (event.event_type) {
	case IBV_EVENT_QP_LAST_WQE_REACHED:
		((struct end *)event.element.qp->qp_context)->last_wqe_reached = true;
		break;
	case IBV_EVENT_CQ_ERR:
	case IBV_EVENT_SRQ_ERR:
	case IBV_EVENT_QP_FATAL:
	case IBV_EVENT_DEVICE_FATAL:
		give_up("the event \"%s\"", ibv_event_type_str(event.event_type));
	default:
		break;
	}
	ibv_ack_async_event(&event);
}

static void take_completion_event(void)
{
	struct ibv_cq *cq;
	void *context;

	if (ibv_get_cq_event(station.channel, &cq, &context))
		return;
	ibv_ack_cq_events(cq, 1);
	NEED(!ibv_req_notify_cq(cq, 0));
	completions_drain();
}

static void run_errands(struct actor *self)
{
	static uint32_t audit;

	fork_if_asked(station.actor, &station.memory, sizeof(station.memory));
	if (errand_take(&self->peek))
		completions_drain();
	if (audit != self->audit.asked) {
		audit = self->audit.asked;
		station.unaudited = station.posted;
	}
	if (!station.unaudited)
		self->audit.done = audit;
}

static void wait_for_news(struct actor *self, bool is_still)
{
	struct pollfd sources[] = { { self->wake_fd, POLLIN, 0 },
				    { station.channel->fd, POLLIN, 0 },
				    { station.context->async_fd, POLLIN, 0 } };
	eventfd_t count;

	poll(sources, is_still ? 1 : 3, -1);
	if (sources[0].revents)
		eventfd_read(self->wake_fd, &count);
	if (sources[1].revents)
		take_completion_event();
	if (sources[2].revents)
		take_asynchronous_event();
}

int main(int argc, char **argv)
{
	const int actor = board_join(argc, argv, station_use_numbers);
	struct actor *self = &board->actors[actor];

	scribble_note_mappings(actor >= SURVIVORS);
	station_open(actor);
	for (;;) {
		self->is_still = actor < SURVIVORS && board->still;
		if (!self->is_still) {
			run_errands(self);
			/* Closing polls the CQ, which may give the other lanes work. */
			for (int number = LANES; number--;)
				if (side_of(actor, number) >= 0)
					advance((uint8_t)number, (uint32_t)side_of(actor, number));
		}
		wait_for_news(self, self->is_still);
	}
}
