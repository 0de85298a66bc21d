#include "cli/top/rates.h"

#include "base/clock.h"
#include "cli/output.h"

#include <stdlib.h>

#define KEY_BYTES 512

static const struct {
	const char *total, *rate;
} counts[] = {
	{ "sent_bytes", "sent_bytes_per_s" },
	{ "received_bytes", "received_bytes_per_s" },
	{ "sent_packets", "sent_packets_per_s" },
	{ "received_packets", "received_packets_per_s" },
	{ "errors", "errors_per_s" },
	{ "retransmissions", "retransmissions_per_s" },
};

struct ranked {
	json_t *row;
	double rate, trouble;
	size_t place;
};

static const char *identify(const json_t *row, char key[KEY_BYTES])
{
	(void)snprintf(key, KEY_BYTES, "%lld %lld %s %s", output_number(row, "qpn"),
		       output_number(row, "port"), output_text(row, "device"),
		       output_text(row, json_object_get(row, "name") ? "name" : "node"));
	return key;
}

static void add_row_rates(json_t *row, const json_t *old, double seconds)
{
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		const long long rise =
			output_number(row, counts[i].total) - output_number(old, counts[i].total);

		/* A port's counters fall when someone resets them. */
		json_object_set_new(
			row, counts[i].rate,
			json_real(rise > 0 && seconds > 0 ? (double)rise / seconds : 0));
	}
}

/* A row that is new started from 0, unless it may only have been left out before. */
static void add_list_rates(json_t *rows, const json_t *old_rows, bool was_whole, double seconds)
{
	json_t *known = json_object(), *row;
	char key[KEY_BYTES];
	size_t index;

	json_array_foreach(old_rows, index, row)
		json_object_set_nocheck(known, identify(row, key), row);
	json_array_foreach(rows, index, row) {
		const json_t *old = json_object_get(known, identify(row, key));

		add_row_rates(row, old || was_whole ? old : row, seconds);
	}
	json_decref(known);
}

static int busiest_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;

	if (a->rate != b->rate)
		return a->rate < b->rate ? 1 : -1;
	if (a->trouble != b->trouble)
		return a->trouble < b->trouble ? 1 : -1;
	return (a->place > b->place) - (a->place < b->place);
}

static void sort_rows(json_t *rows)
{
	const size_t count = json_array_size(rows);
	struct ranked *ranks = calloc(count + 1, sizeof(*ranks));
	size_t index;
	json_t *row;

	if (!ranks)
		return;
	json_array_foreach(rows, index, row)
		ranks[index] = (struct ranked){ json_incref(row),
						output_real(row, "sent_bytes_per_s") +
							output_real(row, "received_bytes_per_s"),
						output_real(row, "errors") +
							output_real(row, "retransmissions"),
						index };
	qsort(ranks, count, sizeof(*ranks), busiest_first);
	for (index = 0; index < count; index++)
		json_array_set_new(rows, index, ranks[index].row);
	free(ranks);
}

void rates_add(json_t *now, const json_t *before)
{
	static const char *const lists[] = { "nodes", "ports", "qps" };
	const long long elapsed_ns =
		before ? output_number(now, "clock_ns") - output_number(before, "clock_ns") : 0;
	const double seconds = (double)elapsed_ns / (double)NS_PER_S;

	json_object_set_new(now, "seconds", json_real(seconds));
	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		json_t *rows = json_object_get(now, lists[i]);
		const bool was_whole =
			strcmp(lists[i], "qps") != 0 || !output_number(before, "qps_left_out");

		add_list_rates(rows, json_object_get(before, lists[i]), was_whole, seconds);
		sort_rows(rows);
	}
}
