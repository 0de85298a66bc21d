/* cli/commands/simulate/simulate.h: what `verbfab simulate` makes of a simulation's results. */
#pragma once

#include "base/clock.h"
#include "cli/output.h"
#include "simulation/simulation.h"

#define RANKED 10

/* The few with the highest values above 0. Of equal ones, the first that was offered wins. */
struct ranking {
	uint32_t count, indexes[RANKED];
	double values[RANKED];
};

void ranking_offer(struct ranking *ranking, uint32_t index, double value);

/* Everything but the flows, which are too many to hold as JSON. NULL without memory. */
json_t *summary_describe(const struct simulation_results *results);
json_t *summary_describe_flow(const struct simulation_results *results, uint32_t index);
/* Gives "node", "port", "peer_node" and "peer_port". */
json_t *summary_describe_cable(const struct simulation_results *results, struct port_ref from);

void summary_print(json_t *summary);
/* Writes a time such as "1.25 ms", and returns `text`. */
const char *format_microseconds(char text[FORMAT_BYTES], double time_us);

/* Gives the values of plot.svg for each plot of a recorded simulation. */
json_t *plots_describe(const struct simulation_results *results);
/* Writes the page of --report. It is a report_printer of a struct simulation_results. */
int page_print(void *results, FILE *out, struct error *err);

static inline double gigabits_per_s(uint64_t bytes, uint64_t time_ps)
{
	return time_ps ? (double)bytes * CHAR_BIT * PS_PER_NS / (double)time_ps : 0;
}
