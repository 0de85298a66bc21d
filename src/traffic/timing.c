/* traffic/timing.c: reads when a file's flows start: their times, priorities and triggers. */
#include "base/numbers.h"
#include "traffic/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#define PICOSECONDS 1e12L

static struct flow_timing listed_timing(const struct workload *traffic, uint32_t index)
{
	return traffic->timings[index];
}

int timing_append(struct workload *traffic, struct flow_timing timing, struct error *err)
{
	struct flow_timing *timings = array_cover(traffic->timings, &traffic->timing_capacity,
						  traffic->flow_count, sizeof(*timings));

	if (!timings)
		return traffic_out_of_memory(err);
	timings[traffic->flow_count - 1] = timing;
	traffic->timings = timings;
	traffic->timing_at = listed_timing;
	return 0;
}

static int read_start(const char *text, long double unit_ps, const char *unit, uint64_t *start_ps,
		      struct error *err)
{
	char *end;
	const long double time_ps = strtold(text, &end) * unit_ps;

	if (*end || end == text || !(time_ps >= 0 && time_ps <= TRAFFIC_MAX_START_S * PICOSECONDS))
		return fail(err, EINVAL,
			    "\"%.60s\" is no start within the first day; give a number of %s", text,
			    unit);
	*start_ps = (uint64_t)(time_ps + 0.5L);
	return 0;
}

static int read_within(const char *key, const char *text, uint32_t least, uint32_t most,
		       uint32_t *value, struct error *err)
{
	uint64_t number = 0;

	if (!parse_whole(text, least, most, &number))
		return fail(err, EINVAL, "%s cannot be \"%.60s\"; give a number from %u to %u", key,
			    text, least, most);
	*value = (uint32_t)number;
	return 0;
}

int timing_read_priority(const char *text, uint8_t *priority, struct error *err)
{
	uint32_t number = 0;

	if (read_within("the priority", text, 0, TRAFFIC_PRIORITIES - 1, &number, err))
		return -EINVAL;
	*priority = (uint8_t)number;
	return 0;
}

int timing_read_hpcc(const char *priority, const char *start, struct flow_timing *timing,
		     struct error *err)
{
	return timing_read_priority(priority, &timing->priority, err)
		       ?: read_start(start, PICOSECONDS, "seconds", &timing->start_ps, err);
}

/* htsim's `prio` orders the pulls of its receivers, and names no priority of the network. */
static int take_htsim_key(const char *key, const char *value, struct flow_timing *timing,
			  struct error *err)
{
	uint32_t *trigger = strcmp(key, "trigger") == 0		    ? &timing->waits_for
			    : strcmp(key, "send_done_trigger") == 0 ? &timing->on_sent
			    : strcmp(key, "recv_done_trigger") == 0 ? &timing->on_received
								    : NULL;

	if (trigger)
		return read_within(key, value, 1, UINT32_MAX, trigger, err);
	if (strcmp(key, "start") == 0)
		return read_start(value, 1, "picoseconds", &timing->start_ps, err);
	if (*value && (!strcmp(key, "size") || !strcmp(key, "id") || !strcmp(key, "prio")))
		return 0;
	return fail(err, EINVAL,
		    "\"%.60s\" is no key with a value; give id, start, size, prio, trigger, "
		    "send_done_trigger or recv_done_trigger, each with a number",
		    key);
}

int timing_read_htsim(char *const *words, uint32_t count, struct flow_timing *timing,
		      struct error *err)
{
	*timing = (struct flow_timing){ 0 };
	for (uint32_t i = 0; i < count; i++) {
		const char *key = words[i];

		if (strcmp(key, "addon") != 0 &&
		    take_htsim_key(key, ++i < count ? words[i] : "", timing, err))
			return -EINVAL;
	}
	return 0;
}

int timing_read_trigger(struct workload *traffic, char *const *words, uint32_t count,
			struct error *err)
{
	struct flow_trigger trigger = { 0 };
	const char *kind = "";

	for (uint32_t i = 0; i < count; i++) {
		const char *key = words[i];
		uint32_t *value = strcmp(key, "id") == 0      ? &trigger.id
				  : strcmp(key, "count") == 0 ? &trigger.activations
							      : NULL;

		if (!value)
			kind = key;
		else if (read_within(key, ++i < count ? words[i] : "", 1, UINT32_MAX, value, err))
			return -EINVAL;
	}

	const bool is_single = strcmp(kind, "oneshot") == 0;

	if (trigger.id && (is_single || strcmp(kind, "multishot") == 0))
		trigger.activations = is_single;
	else if (!trigger.id || !trigger.activations || strcmp(kind, "barrier") != 0)
		return fail(err, EINVAL,
			    "this declares no trigger; write \"trigger id 1\", and then oneshot, "
			    "multishot or \"barrier count 4\"");

	struct flow_trigger *triggers = array_cover(traffic->triggers, &traffic->trigger_capacity,
						    traffic->trigger_count + 1, sizeof(*triggers));

	if (!triggers)
		return traffic_out_of_memory(err);
	triggers[traffic->trigger_count++] = trigger;
	traffic->triggers = triggers;
	return 0;
}

static int compare_ids(const void *left, const void *right)
{
	const struct flow_trigger *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static int resolve(const struct workload *traffic, uint32_t *trigger, const char *path,
		   struct error *err)
{
	if (!*trigger)
		return 0;

	const struct flow_trigger key = { .id = *trigger };
	const struct flow_trigger *found =
		traffic->triggers ? bsearch(&key, traffic->triggers, traffic->trigger_count,
					    sizeof(key), compare_ids)
				  : NULL;

	if (!found)
		return fail(err, EINVAL,
			    "%s uses trigger %u, but does not declare it; add a row such as "
			    "\"trigger id %u oneshot\"",
			    path, key.id, key.id);
	*trigger = (uint32_t)(found - traffic->triggers) + 1;
	return 0;
}

int timing_resolve_triggers(struct workload *traffic, const char *path, struct error *err)
{
	struct flow_trigger *triggers = traffic->triggers;

	if (triggers)
		qsort(triggers, traffic->trigger_count, sizeof(*triggers), compare_ids);
	for (uint32_t i = 1; triggers && i < traffic->trigger_count; i++)
		if (triggers[i].id == triggers[i - 1].id)
			return fail(err, EINVAL, "%s declares trigger %u twice; keep one", path,
				    triggers[i].id);
	for (struct flow_timing *timing = traffic->timings;
	     timing < traffic->timings + traffic->flow_count; timing++)
		if (resolve(traffic, &timing->waits_for, path, err) ||
		    resolve(traffic, &timing->on_sent, path, err) ||
		    resolve(traffic, &timing->on_received, path, err))
			return -EINVAL;
	return 0;
}
