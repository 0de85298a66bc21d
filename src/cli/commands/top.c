/* cli/commands/top.c: shows a fabric's rates, errors and retransmissions as they change. */
#include "base/clock.h"
#include "cli/arguments.h"
#include "cli/connection.h"
#include "cli/output.h"
#include "cli/top/rates.h"
#include "cli/top/screen.h"
#include "cli/top/table.h"
#include "fault/rule.h"

#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <unistd.h>

#define TOP_QPS 1000
#define INTERVAL_MIN_NS (10 * NS_PER_MS)
#define INTERVAL_MAX_NS (86400 * NS_PER_S)

struct top {
	struct connection connection;
	uint64_t interval_ns, count;
	bool wants_json, has_screen;
	int keys; /* -1 for none */
	sigset_t waiting_mask;
	json_t *sample;
};

enum wakening {
	WAKE_ON_TIME,
	WAKE_TO_QUIT,
	WAKE_WITHOUT_FABRIC,
};

static int parse_interval(const char *text, uint64_t *interval_ns, struct error *err)
{
	if (arguments_read_time("interval", text, interval_ns, NULL) ||
	    *interval_ns < INTERVAL_MIN_NS || *interval_ns > INTERVAL_MAX_NS)
		return fail(
			err, EINVAL,
			"--interval cannot be \"%s\"; give a time from 10ms to a day, such as 2 "
			"or 500ms",
			text);
	return 0;
}

static int take_sample(struct top *top, struct error *err)
{
	json_t *request = json_pack("{sb si}", "active_only", true, "max_qps", TOP_QPS), *sample;
	const int status = connection_call(&top->connection, "traffic", request, &sample, err);

	if (status)
		return status;
	json_object_del(sample, "links");
	rates_add(sample, top->sample);
	json_decref(top->sample);
	top->sample = sample;
	return 0;
}

static void show(const struct top *top)
{
	size_t columns, lines;

	if (top->has_screen) {
		screen_size(&columns, &lines);
		table_draw(top->sample, columns, lines);
	} else if (top->wants_json) {
		output_json(stdout, top->sample, JSON_COMPACT);
	} else {
		table_print_lines(top->sample);
	}
	(void)fflush(stdout);
}

static bool user_quits(const struct top *top)
{
	char key;

	return read(top->keys, &key, 1) != 1 || key == 'q' || key == 'Q';
}

static enum wakening wait_until(const struct top *top, uint64_t due_ns)
{
	for (;;) {
		struct pollfd watched[] = { { .fd = top->connection.socket, .events = POLLRDHUP },
					    { .fd = top->keys, .events = POLLIN } };
		const struct timespec left = timespec_from_ns(due_ns - MIN(clock_now_ns(), due_ns));
		const int count = ppoll(watched, ARRAY_SIZE(watched), &left,
					top->has_screen ? &top->waiting_mask : NULL);

		if (count == 0)
			return WAKE_ON_TIME;
		if (watched[0].revents)
			return WAKE_WITHOUT_FABRIC;
		if (watched[1].revents && user_quits(top))
			return WAKE_TO_QUIT;
		if (top->has_screen)
			show(top);
	}
}

/* Returns -ECONNRESET when the fabric ends. */
static int follow(struct top *top, struct error *err)
{
	for (uint64_t shown = 0; shown < top->count && !ferror(stdout); shown++) {
		const enum wakening wakening = wait_until(top, clock_now_ns() + top->interval_ns);

		if (wakening != WAKE_ON_TIME)
			return wakening == WAKE_TO_QUIT ? 0 : -ECONNRESET;

		const int status = take_sample(top, err);

		if (status)
			return status;
		show(top);
	}
	return 0;
}

static int watch(struct top *top, struct error *err)
{
	if (top->has_screen) {
		top->keys = screen_open(&top->waiting_mask);
		show(top);
	}

	const int status = follow(top, err);

	if (top->has_screen)
		screen_close();
	if (status != -ECONNRESET)
		return status;
	log_warning("the fabric has ended");
	return 0;
}

static int run_top(const struct arguments *arguments, struct error *err)
{
	struct top top = {
		.interval_ns = NS_PER_S,
		.count = UINT64_MAX,
		.wants_json = arguments->wants_json,
		/* The last of a few samples would vanish with the screen. */
		.has_screen = !arguments->wants_json && !arguments->count && screen_is_possible(),
		.keys = -1,
	};

	if (arguments->interval && parse_interval(arguments->interval, &top.interval_ns, err))
		return -EINVAL;
	if (arguments->count && value_parse_count(arguments->count, &top.count, err))
		return fail(err, EINVAL, "--count cannot be \"%s\"; give a whole number from 1 on",
			    arguments->count);
	(void)setlocale(LC_CTYPE, "");
	/* A reader that has seen enough ends us quietly, even if our caller ignores the signal. */
	(void)signal(SIGPIPE, SIG_DFL);

	int status = connection_init(&top.connection, arguments, err);

	if (status == 0)
		status = take_sample(&top, err);
	if (status == 0)
		status = watch(&top, err);
	json_decref(top.sample);
	connection_close(&top.connection);
	return status;
}

const struct command command_top = {
	.name = "top",
	.usage = "[--fabric NAME] [--interval TIME] [--count N] [--json]",
	.summary = "Show live rates, errors and retransmissions per node, port and queue pair.",
	.example = "verbfab top --interval 500ms",
	.takes = TAKES_FABRIC | TAKES_JSON | TAKES_SAMPLING,
	.run = run_top,
};
