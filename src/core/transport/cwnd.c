#include "core/transport/cwnd.h"

#include "base/clock.h"
#include "base/util.h"

#define FIRST_CWND 32
#define MIN_CWND 8U
#define MAX_CWND 256U
#define LOSSY_PACKETS 4096
#define MAX_PROBES 3
#define PROBE_SLACK_NS (300 * NS_PER_US)

void cwnd_init(struct cwnd *cwnd)
{
	*cwnd = (struct cwnd){ .packets = FIRST_CWND, .timed_since_ns = TIME_NEVER };
}

void cwnd_sent(struct cwnd *cwnd, uint64_t psn, uint64_t now_ns)
{
	if (cwnd->timed_since_ns != TIME_NEVER)
		return;
	cwnd->timed_psn = psn;
	cwnd->timed_since_ns = now_ns;
}

void cwnd_acknowledged(struct cwnd *cwnd, uint32_t count, uint64_t psn, uint64_t now_ns)
{
	const uint32_t cost = cwnd->has_shrunk ? cwnd->packets : 1;

	if (cwnd->timed_since_ns != TIME_NEVER && psn > cwnd->timed_psn) {
		const uint64_t sample_ns = now_ns - cwnd->timed_since_ns + 1;

		cwnd->round_trip_ns =
			cwnd->round_trip_ns ? (7 * cwnd->round_trip_ns + sample_ns) / 8 : sample_ns;
		cwnd->timed_since_ns = TIME_NEVER;
	}
	cwnd->lossy_for -= MIN(cwnd->lossy_for, count);
	cwnd->growth += count;
	cwnd->packets = MIN(cwnd->packets + cwnd->growth / cost, MAX_CWND);
	cwnd->growth %= cost;
}

void cwnd_lost(struct cwnd *cwnd, bool reported)
{
	cwnd->packets = MAX(cwnd->packets * 2 / 3, MIN_CWND);
	cwnd->growth = 0;
	cwnd->has_shrunk = true;
	/* An acknowledgement does not say which transmission it answers. */
	cwnd->timed_since_ns = TIME_NEVER;
	if (reported)
		cwnd->lossy_for = LOSSY_PACKETS;
}

uint64_t cwnd_probe_delay_ns(const struct cwnd *cwnd, uint8_t probes)
{
	if (!cwnd->lossy_for || !cwnd->round_trip_ns || probes >= MAX_PROBES)
		return TIME_NEVER;
	return (2 * cwnd->round_trip_ns + PROBE_SLACK_NS) << probes;
}
