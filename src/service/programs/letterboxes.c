#include "service/programs/letterboxes.h"

#include <sched.h>

/* A provider maps or unmaps a queue's rings within this time. */
#define NEXT_COMMAND_NS (20 * NS_PER_US)

void letterboxes_init(struct letterboxes *letterboxes, struct loop *loop, struct letterbox *all)
{
	*letterboxes = (struct letterboxes){ .loop = loop, .all = all };
	list_init(&letterboxes->expected);
}

void letterbox_loan_init(struct letterbox_loan *loan, void (*pickup)(struct timer *timer))
{
	*loan = (struct letterbox_loan){ 0 };
	list_init(&loan->link);
	timer_init(&loan->pickup, pickup);
}

/* Tickets go round, so a letterbox stays free for long after its connection has ended. */
static void lend(struct letterboxes *letterboxes, struct letterbox_loan *loan)
{
	do
		loan->ticket = ++letterboxes->last_ticket;
	while (!loan->ticket || letterboxes->is_lent[loan->ticket % LETTERBOXES]);
	letterboxes->is_lent[loan->ticket % LETTERBOXES] = true;
	letterboxes->lent_count++;
	loan->letterbox = &letterboxes->all[loan->ticket % LETTERBOXES];
	letterbox_close(&loan->letterbox->reply_slot);
	loan->letterbox->ticket = loan->ticket;
}

void letterbox_loan_end(struct letterboxes *letterboxes, struct letterbox_loan *loan)
{
	if (!loan->letterbox)
		return;
	timer_cancel(&letterboxes->loop->host_timers, &loan->pickup);
	list_remove(&loan->link);
	loan->letterbox->ticket = 0;
	letterbox_close(&loan->letterbox->request_slot);
	loan->letterbox = NULL;
	letterboxes->is_lent[loan->ticket % LETTERBOXES] = false;
	letterboxes->lent_count--;
}

/* A caller that does not spin may be waiting for our own processor. */
static void give_way(struct letterboxes *letterboxes)
{
	letterboxes->loop->expects_until_ns = 0;
	list_for_each(loan, &letterboxes->expected, struct letterbox_loan, link)
		loan->expected_until_ns = 0;
}

void letterbox_loan_renew(struct letterboxes *letterboxes, struct letterbox_loan *loan,
			  const struct request *request, struct reply *reply)
{
	/* A timed fabric's threads take turns, and its scheduler must see each one wait. */
	if (letterboxes->loop->is_simulated)
		return;
	if (!loan->letterbox && request->kind == REQUEST_WRITE &&
	    letterboxes->lent_count < LETTERBOXES)
		lend(letterboxes, loan);
	reply->letterbox = loan->letterbox ? loan->ticket : 0;
	reply->served_on = (uint16_t)(sched_getcpu() + 1);
	if (!loan->letterbox || !request->spins_on || request->spins_on == reply->served_on) {
		give_way(letterboxes);
	} else if (spin_is_worthwhile(&loan->spins)) {
		loan->expected_until_ns = clock_now_ns() + NEXT_COMMAND_NS;
		list_remove(&loan->link);
		list_append(&letterboxes->expected, &loan->link);
		letterbox_open(&loan->letterbox->request_slot);
	}
}

void letterboxes_look(struct letterboxes *letterboxes)
{
	struct loop *loop = letterboxes->loop;

	list_for_each(loan, &letterboxes->expected, struct letterbox_loan, link) {
		_Atomic uint32_t *slot = &loan->letterbox->request_slot;

		if (loop->timers.now_ns >= loan->expected_until_ns || letterbox_is_filled(slot)) {
			const bool has_come = letterbox_close(slot);

			list_remove(&loan->link);
			if (has_come || loan->expected_until_ns)
				spin_note_outcome(&loan->spins, has_come);
			if (!has_come)
				continue;
			timer_arm_after(&loop->host_timers, &loan->pickup, 0);
		}
		/* The next turn comes at once. */
		loop->expects_until_ns = MAX(loop->expects_until_ns, loop->timers.now_ns + 1);
	}
}
