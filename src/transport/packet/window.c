#include "transport/packet/window.h"

#include "base/clock.h"
#include "base/util.h"

#define FIRST_WINDOW 32
#define MIN_WINDOW 8U
#define MAX_WINDOW 256U
#define LOSSY_PACKETS 4096
#define MAX_PROBES 3
#define PROBE_SLACK_NS (300 * NS_PER_US)

void window_init(struct window *window)
{
	*window = (struct window){ .packets = FIRST_WINDOW, .timed_since_ns = TIME_NEVER };
}

void window_sent(struct window *window, uint64_t psn, uint64_t now_ns)
{
	if (window->timed_since_ns != TIME_NEVER)
		return;
	window->timed_psn = psn;
	window->timed_since_ns = now_ns;
}

void window_acknowledged(struct window *window, uint32_t count, uint64_t psn, uint64_t now_ns)
{
	const uint32_t cost = window->has_shrunk ? window->packets : 1;

	if (window->timed_since_ns != TIME_NEVER && psn > window->timed_psn) {
		const uint64_t sample_ns = now_ns - window->timed_since_ns + 1;

		window->round_trip_ns = window->round_trip_ns
						? (7 * window->round_trip_ns + sample_ns) / 8
						: sample_ns;
		window->timed_since_ns = TIME_NEVER;
	}
	window->lossy_for -= MIN(window->lossy_for, count);
	window->growth += count;
	window->packets = MIN(window->packets + window->growth / cost, MAX_WINDOW);
	window->growth %= cost;
}

void window_lost(struct window *window, bool reported)
{
	window->packets = MAX(window->packets * 2 / 3, MIN_WINDOW);
	window->growth = 0;
	window->has_shrunk = true;
	/* An acknowledgement does not say which transmission it answers. */
	window->timed_since_ns = TIME_NEVER;
	if (reported)
		window->lossy_for = LOSSY_PACKETS;
}

uint64_t window_probe_delay_ns(const struct window *window, uint8_t probes)
{
	if (!window->lossy_for || !window->round_trip_ns || probes >= MAX_PROBES)
		return TIME_NEVER;
	return (2 * window->round_trip_ns + PROBE_SLACK_NS) << probes;
}
