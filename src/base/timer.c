#include "base/timer.h"

static bool earlier(const struct timer *a, const struct timer *b)
{
	return a->due_ns != b->due_ns ? a->due_ns < b->due_ns : a->sequence < b->sequence;
}

/* Joins two heaps. `back` is the parent of a first child, and else the previous sibling. */
static struct timer *meld(struct timer *a, struct timer *b)
{
	if (!a || !b)
		return a ? a : b;

	struct timer *top = earlier(a, b) ? a : b;
	struct timer *below = top == a ? b : a;

	below->sibling = top->child;
	if (top->child)
		top->child->back = below;
	below->back = top;
	top->child = below;
	return top;
}

static struct timer *meld_siblings(struct timer *first)
{
	struct timer *pairs = NULL;
	struct timer *heap = NULL;

	while (first) {
		struct timer *second = first->sibling;
		struct timer *rest = second ? second->sibling : NULL;
		struct timer *pair = meld(first, second);

		pair->sibling = pairs;
		pairs = pair;
		first = rest;
	}
	while (pairs) {
		struct timer *next = pairs->sibling;

		pairs->sibling = NULL;
		heap = meld(heap, pairs);
		pairs = next;
	}
	return heap;
}

void timer_cancel(struct timers *timers, struct timer *timer)
{
	if (!timer_armed(timer))
		return;
	if (timer == timers->root) {
		timers->root = NULL;
	} else {
		if (timer->back->child == timer)
			timer->back->child = timer->sibling;
		else
			timer->back->sibling = timer->sibling;
		if (timer->sibling)
			timer->sibling->back = timer->back;
	}
	timers->root = meld(timers->root, meld_siblings(timer->child));
	timer->child = NULL;
	timer->sibling = NULL;
	timer->sequence = 0;
}

void timer_arm(struct timers *timers, struct timer *timer, uint64_t due_ns)
{
	timer_cancel(timers, timer);
	timer->due_ns = MAX(due_ns, timers->now_ns);
	timer->sequence = ++timers->last_sequence;
	timers->root = meld(timers->root, timer);
}

void timer_arm_after(struct timers *timers, struct timer *timer, uint64_t delay_ns)
{
	timer_arm(timers, timer, timers->now_ns + delay_ns);
}

uint64_t timers_next_ns(const struct timers *timers)
{
	return timers->root ? timers->root->due_ns : TIME_NEVER;
}

void timers_run_until(struct timers *timers, uint64_t now_ns, uint64_t end_ns)
{
	const uint64_t last = timers->last_sequence;

	timers->now_ns = now_ns;
	while (timers->root && timers->root->due_ns <= now_ns && timers->root->sequence <= last) {
		struct timer *timer = timers->root;

		timer_cancel(timers, timer);
		timer->expire(timer);
		if (end_ns != TIME_NEVER && clock_now_ns() >= end_ns)
			break;
	}
}
