/* cli/commands/simulate/plots.c: a recording's rates and queues over time, as lines on axes. */
#include "cli/commands/simulate/simulate.h"

#include <stdlib.h>

/* plot.svg has an area of this size for the lines. */
#define WIDTH 1000
#define HEIGHT 220
#define MOST_TICKS 8
#define SMOOTH_BYTES (UINT64_C(256) << 10)
#define MOST_REACH 8
#define COLORS 10
#define POINT_BYTES sizeof("1000.0,1000.0 ")

struct series {
	json_t *label;
	double values[RECORDING_SAMPLES];
};

struct plot {
	const char *title, *unit;
	bool is_of_intervals; /* a value holds throughout its interval, and not only at the end */
	uint32_t count;
	struct series series[RECORDING_FLOWS];
};

/* The least of 1, 2 and 5 times a power of ten that gives few enough ticks. */
static double tick_step(double range, uint32_t most_ticks)
{
	static const double factors[] = { 2, 2.5, 2 };
	double step = 1e-3;

	for (size_t i = 0; step * most_ticks < range; i++)
		step *= factors[i % ARRAY_SIZE(factors)];
	return step;
}

static double span_us(const struct simulation_results *results)
{
	const uint64_t start_ps = results->recording->start_ps;

	return (double)(MAX(results->end_ps, start_ps + 1) - start_ps) / PS_PER_US;
}

/* When the interval of that number begins. The run's end cuts the last one short. */
static uint64_t boundary_ps(const struct simulation_results *results, uint32_t number)
{
	const struct recording *recording = results->recording;

	return MIN(number * recording->interval_ps,
		   MAX(results->end_ps, recording->start_ps) - recording->start_ps);
}

static json_t *time_ticks(const struct simulation_results *results)
{
	const double span = span_us(results), step = tick_step(span, MOST_TICKS);
	double scaled_step = step;
	const char *unit = scale_microseconds(&scaled_step);
	json_t *ticks = json_array();

	for (uint32_t i = 0; i * step <= span; i++)
		json_array_append_new(
			ticks, json_pack("{si so}", "x", (int)(WIDTH * i * step / span), "text",
					 json_sprintf("%g %s", i * scaled_step, unit)));
	return ticks;
}

static json_t *trace(const struct simulation_results *results, const struct plot *plot,
		     const double *values, double top)
{
	char points[RECORDING_SAMPLES * POINT_BYTES * 2];
	const double scale = (double)WIDTH / PS_PER_US / span_us(results);
	size_t used = 0;

	for (uint32_t i = 0; i < results->recording->sample_count; i++)
		for (uint32_t edge = i + !plot->is_of_intervals; edge <= i + 1; edge++)
			used += (size_t)snprintf(points + used, sizeof(points) - used, "%.1f,%.1f ",
						 scale * (double)boundary_ps(results, edge),
						 HEIGHT * (1 - values[i] / top));
	return json_stringn(points, used);
}

/* Takes over the labels. */
static json_t *describe(const struct simulation_results *results, const struct plot *plot)
{
	json_t *lines = json_array(), *ticks = json_array();
	double peak = 1;

	for (uint32_t k = 0; k < plot->count; k++)
		for (uint32_t i = 0; i < results->recording->sample_count; i++)
			peak = MAX(peak, plot->series[k].values[i]);

	const double step = tick_step(peak, MOST_TICKS - 2);
	const uint32_t steps = (uint32_t)(peak / step) + 1;

	for (uint32_t i = 0; i <= steps; i++)
		json_array_append_new(ticks, json_pack("{si so}", "y", HEIGHT - HEIGHT * i / steps,
						       "text", json_sprintf("%.9g", i * step)));
	for (uint32_t k = 0; k < plot->count; k++)
		json_array_append_new(lines, json_pack("{si so? so}", "color", k % COLORS, "label",
						       plot->series[k].label, "points",
						       trace(results, plot, plot->series[k].values,
							     steps * step)));
	return json_pack("{ss ss so so so}", "title", plot->title, "unit", plot->unit, "lines",
			 lines, "levels", ticks, "times", time_ticks(results));
}

static uint64_t bytes_before(const uint64_t *bytes, uint32_t interval)
{
	return interval ? bytes[interval - 1] : 0;
}

/* An interval may hold only a packet or two, so a rate is the mean over some of its neighbours. */
static void add_rates(struct plot *plot, const struct simulation_results *results,
		      const uint64_t *bytes, json_t *label)
{
	struct series *series = &plot->series[plot->count++];
	uint32_t first = 0, end = results->recording->sample_count;

	series->label = label;
	while (first < end && !bytes[first])
		first++;
	while (first < end && bytes[end - 1] == bytes_before(bytes, end - 1))
		end--;
	for (uint32_t i = first; i < end; i++) {
		uint32_t from = i, to = i + 1;

		for (uint32_t reach = 1; reach <= MOST_REACH &&
					 bytes[to - 1] < bytes_before(bytes, from) + SMOOTH_BYTES;
		     reach++) {
			from -= from > first;
			to += to < end;
		}

		const uint64_t before = bytes_before(bytes, from);

		series->values[i] =
			gigabits_per_s(MAX(bytes[to - 1], before) - before,
				       boundary_ps(results, to) - boundary_ps(results, from));
	}
}

static json_t *plot_total(const struct simulation_results *results)
{
	struct plot plot = { "Rate of all flows", "Gb/s", .is_of_intervals = true };

	add_rates(&plot, results, results->recording->all_bytes, json_string("delivered"));
	return describe(results, &plot);
}

static json_t *plot_flows(const struct simulation_results *results)
{
	const struct recording *recording = results->recording;
	struct plot plot = { recording->flow_count < results->traffic->flow_count
				     ? "Rates of an even sample of the flows"
				     : "Rate of each flow",
			     "Gb/s", .is_of_intervals = true };

	for (uint32_t k = 0; k < recording->flow_count; k++) {
		json_t *flow = summary_describe_flow(results, recording->flows[k]);

		add_rates(&plot, results, recording->flow_bytes[k],
			  json_sprintf("%s to %s", output_text(flow, "source_name"),
				       output_text(flow, "destination_name")));
		json_decref(flow);
	}
	return describe(results, &plot);
}

static const uint32_t *depths_of(const struct simulation_results *results, uint32_t link)
{
	const struct port_ref from = results->links[link].from;

	return results->recording
		->queues[results->traffic->topology->nodes[from.node].first_port + from.port];
}

static json_t *plot_queues(const struct simulation_results *results)
{
	const uint32_t samples = results->recording->sample_count;
	struct plot plot = { .title = "Deepest queues of switches", .unit = "kB" };
	struct ranking deepest = { 0 };

	for (uint32_t link = 0; link < results->link_count; link++) {
		const uint32_t *depths = depths_of(results, link);
		uint32_t peak = 0;

		for (uint32_t i = 0; depths && i < samples; i++)
			peak = MAX(peak, depths[i]);
		ranking_offer(&deepest, link, peak);
	}
	for (; plot.count < deepest.count; plot.count++) {
		const uint32_t link = deepest.indexes[plot.count];
		json_t *cable = summary_describe_cable(results, results->links[link].from);
		struct series *series = &plot.series[plot.count];

		series->label =
			json_sprintf("%s:%lld to %s", output_text(cable, "node"),
				     output_number(cable, "port"), output_text(cable, "peer_node"));
		for (uint32_t i = 0; i < samples; i++)
			series->values[i] = depths_of(results, link)[i] / 1e3;
		json_decref(cable);
	}
	return describe(results, &plot);
}

json_t *plots_describe(const struct simulation_results *results)
{
	return json_pack("[ooo]", plot_total(results), plot_flows(results), plot_queues(results));
}
