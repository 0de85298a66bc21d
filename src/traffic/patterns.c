/* traffic/patterns.c: the named patterns of traffic, and their spelling. */
#include "base/hostlist.h"
#include "base/numbers.h"
#include "traffic/internal.h"

#include <errno.h>
#include <strings.h>

#define BLANKS " \t\r\n"
#define DEFAULT_SEED 1

struct pattern {
	const char *name, *other_name;
	const char *key; /* that it takes besides size and priority, or NULL */
	/* `value` is that key's, or NULL. */
	int (*make)(struct workload *traffic, const char *value, struct error *err);
};

static struct flow flow_among_all(const struct workload *traffic, uint32_t index)
{
	const uint32_t others = traffic->member_count - 1;
	const uint32_t source = index / others, other = index % others;

	return (struct flow){ source, (source + 1 + other) % traffic->member_count,
			      traffic->flow_bytes };
}

/* Each member has a trigger, by which the end of one of its flows starts the next. */
static struct flow_timing timing_among_all(const struct workload *traffic, uint32_t index)
{
	const uint32_t others = traffic->member_count - 1, trigger = index / others + 1;

	return (struct flow_timing){ .waits_for =
					     index % others < TRAFFIC_OPEN_TO_ALL ? 0 : trigger,
				     .on_sent = trigger,
				     .priority = traffic->priority };
}

static int make_all_to_all(struct workload *traffic, UNUSED const char *value, struct error *err)
{
	const uint64_t count = (uint64_t)traffic->member_count * (traffic->member_count - 1);

	if (count > TRAFFIC_MAX_FLOWS)
		return fail(err, EINVAL, "all-to-all takes at most 16384 hosts; name fewer than %u",
			    traffic->member_count);
	traffic->flow_count = (uint32_t)count;
	traffic->flow_at = flow_among_all;
	if (!traffic->is_timed)
		return 0;
	traffic->timing_at = timing_among_all;
	traffic->trigger_count = traffic->member_count;
	traffic->triggers = calloc(traffic->trigger_count, sizeof(*traffic->triggers));
	return traffic->triggers ? 0 : traffic_out_of_memory(err);
}

static int send_to_later(struct workload *traffic, uint32_t distance, struct error *err)
{
	const uint32_t count = traffic->member_count;
	int status = 0;

	for (uint32_t i = 0; status == 0 && i < count; i++)
		status = flows_append(
			traffic, (struct flow){ i, (i + distance) % count, traffic->flow_bytes },
			err);
	return status;
}

static int make_ring(struct workload *traffic, UNUSED const char *value, struct error *err)
{
	return send_to_later(traffic, 1, err);
}

/* A ring of N passes N - 1 of a buffer's N parts on to reduce them, and as many to gather them. */
static int make_allreduce(struct workload *traffic, const char *value, struct error *err)
{
	traffic->steps = 2 * (traffic->member_count - 1);
	traffic->flow_bytes = traffic->flow_bytes * traffic->steps / traffic->member_count;
	return make_ring(traffic, value, err);
}

static int make_shift(struct workload *traffic, const char *value, struct error *err)
{
	uint64_t distance = traffic->member_count / 2;

	if (value && !parse_whole(value, 1, traffic->member_count - 1, &distance))
		return fail(err, EINVAL, "by=%.60s is no shift among %u hosts; give 1 to %u", value,
			    traffic->member_count, traffic->member_count - 1);
	return send_to_later(traffic, (uint32_t)distance, err);
}

/* Sattolo's shuffle makes one long cycle, so no host sends to itself. */
static int make_permutation(struct workload *traffic, const char *value, struct error *err)
{
	uint64_t seed = DEFAULT_SEED;

	if (value && !parse_whole(value, 0, UINT64_MAX, &seed))
		return fail(err, EINVAL, "seed=%.60s is no seed; give a whole number", value);

	const int status = send_to_later(traffic, 0, err);

	for (uint32_t i = traffic->flow_count - 1; status == 0 && i > 0; i--) {
		struct flow *other = &traffic->flows[hash_add(hash_add(0, seed), i) % i];
		const uint32_t destination = other->destination;

		other->destination = traffic->flows[i].destination;
		traffic->flows[i].destination = destination;
	}
	return status;
}

/* Whether two members have a port in common, as a host and one of its adapters have. */
static bool overlap(const struct workload *traffic, const struct member *a, const struct member *b)
{
	for (uint32_t i = 0; i < a->rail_count; i++) {
		for (uint32_t k = 0; k < b->rail_count; k++) {
			const struct port_ref x = traffic->rails[a->first_rail + i].port;
			const struct port_ref y = traffic->rails[b->first_rail + k].port;

			if (x.node == y.node && x.port == y.port)
				return true;
		}
	}
	return a == b;
}

static int make_incast(struct workload *traffic, const char *value, struct error *err)
{
	const int target = value ? members_add_named(traffic, value, err) : 0;
	int status = MIN(target, 0);

	for (uint32_t i = 0; status == 0 && i < traffic->member_count; i++)
		if (!overlap(traffic, &traffic->members[i], &traffic->members[target]))
			status = flows_append(
				traffic, (struct flow){ i, (uint32_t)target, traffic->flow_bytes },
				err);
	return status;
}

static const struct pattern patterns[] = {
	{ "all-to-all", "alltoall", NULL, make_all_to_all },
	{ "allreduce", "all-reduce", NULL, make_allreduce },
	{ "incast", NULL, "to", make_incast },
	{ "permutation", NULL, "seed", make_permutation },
	{ "ring", NULL, NULL, make_ring },
	{ "shift", NULL, "by", make_shift },
};

static bool starts_with_word(const char *text, const char *word)
{
	return word && strncasecmp(text, word, strlen(word)) == 0 &&
	       strchr(":" BLANKS, text[strlen(word)]);
}

static const struct pattern *find_pattern(const char *text)
{
	for (size_t i = 0; i < ARRAY_SIZE(patterns); i++)
		if (starts_with_word(text, patterns[i].name) ||
		    starts_with_word(text, patterns[i].other_name))
			return &patterns[i];
	return NULL;
}

bool pattern_is_named(const char *text)
{
	return find_pattern(text);
}

static int add_all_hosts(struct workload *traffic, struct error *err)
{
	int status = 0;

	for (uint32_t i = 0; status >= 0 && i < traffic->host_count; i++)
		status = members_add_host(traffic, traffic->hosts[i], err);
	return MIN(status, 0);
}

static int add_members(struct workload *traffic, const struct hostlist *names, struct error *err)
{
	if (!names->count)
		return add_all_hosts(traffic, err);
	for (uint32_t i = 0; i < names->count; i++)
		if (members_add_named(traffic, names->names[i], err) < 0)
			return -err->code;
	return 0;
}

struct spelling {
	const struct pattern *pattern;
	struct hostlist names;
	const char *value; /* of the pattern's own key */
};

static int take_word(struct workload *traffic, struct spelling *spelling, char *word,
		     struct error *err)
{
	const struct pattern *pattern = spelling->pattern;
	char *value = strchr(word, '=');

	if (!value) {
		const int status = hostlist_expand(&spelling->names, word, err);

		return status == -E2BIG ? -(err->code = EINVAL) : status;
	}
	*value++ = '\0';
	if (strcmp(word, "size") == 0)
		return flows_read_size(value, &traffic->flow_bytes, err);
	if (strcmp(word, "priority") == 0)
		return timing_read_priority(value, &traffic->priority, err);
	if (!pattern->key || strcmp(word, pattern->key) != 0)
		return fail(err, EINVAL,
			    "%s has no key \"%.60s\"; write it as \"%s:HOSTS size=1M%s%s%s\"",
			    pattern->name, word, pattern->name, pattern->key ? " " : "",
			    pattern->key ?: "", pattern->key ? "=VALUE" : "");
	spelling->value = value;
	return 0;
}

/* A blank between brackets is part of a list of hosts. */
static char *next_word(char **rest)
{
	char *word = *rest, *end = word;

	if (!word || !*word)
		return NULL;
	while (*(end += strcspn(end, "[" BLANKS)) == '[')
		end = strchrnul(end, ']');
	*rest = end + (*end != '\0');
	*end = '\0';
	return word;
}

int pattern_make(struct workload *traffic, const char *text, struct error *err)
{
	const char *after_name = text + strcspn(text, ":" BLANKS);
	const bool has_list = *after_name == ':';
	struct spelling spelling = { .pattern = find_pattern(text) };
	char *words = strdup(after_name + has_list), *rest = words;
	int status = words ? 0 : traffic_out_of_memory(err);

	traffic->flow_bytes = TRAFFIC_DEFAULT_BYTES;
	for (char *word; status == 0 && (word = next_word(&rest));)
		status = take_word(traffic, &spelling, word, err);
	/* An unset $SLURM_JOB_NODELIST must not mean the whole cluster. */
	if (status == 0 && has_list && !spelling.names.count)
		status = fail(err, EINVAL,
			      "no hosts follow \"%s:\"; name some, or leave the colon out",
			      spelling.pattern->name);
	if (status == 0)
		status = add_members(traffic, &spelling.names, err);

	const bool has_target = spelling.pattern->make == make_incast && spelling.value;

	if (status == 0 && traffic->member_count + has_target < 2)
		status = fail(err, EINVAL,
			      "%s needs two hosts or more; name them, as in %s:node[01-04]",
			      spelling.pattern->name, spelling.pattern->name);
	if (status == 0)
		status = spelling.pattern->make(traffic, spelling.value, err);
	hostlist_release(&spelling.names);
	free(words);
	return status;
}
