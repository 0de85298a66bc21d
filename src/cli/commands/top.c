/* cli/commands/top.c: shows a fabric's rates, errors and retransmissions as they change. */

#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"
#include "cli/command.h"
#include "cli/output.h"
#include "fault/rule.h"

#include <errno.h>
#include <jansson.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>
#include <wchar.h>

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

/* Gives each node, port and queue pair of `now` its rates, and puts the busiest first. `before` may
 * be NULL, which makes all rates 0. */
static void rates_add(json_t *now, const json_t *before)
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

#define ENTER "\033[?1049h\033[?25l" /* the other screen, with no cursor */
#define LEAVE "\033[m\033[?25h\033[?1049l"
#define USUAL_COLUMNS 80
#define USUAL_LINES 24

/* The terminal's state is global, because signal handlers restore it. */
static struct termios usual_modes;
static bool has_keys;

static void set_up(const char *sequence, const struct termios *modes)
{
	if (has_keys)
		tcsetattr(STDIN_FILENO, TCSANOW, modes);
	while (write(STDOUT_FILENO, sequence, strlen(sequence)) < 0 && errno == EINTR)
		;
}

static void enter(void)
{
	struct termios modes = usual_modes;

	modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
	modes.c_cc[VMIN] = 1;
	modes.c_cc[VTIME] = 0;
	set_up(ENTER, &modes);
}

static void screen_close(void)
{
	set_up(LEAVE, &usual_modes);
}

/* Lets the signal do what it would have done. Only a stop returns from that. */
static void step_aside(int number)
{
	const int saved_errno = errno;
	struct sigaction own;

	screen_close();
	sigaction(number, &(struct sigaction){ .sa_handler = SIG_DFL }, &own);
	(void)raise(number);
	sigaction(number, &own, NULL);
	enter();
	(void)raise(SIGWINCH);
	errno = saved_errno;
}

static void interrupt_wait(int number UNUSED)
{
}

/* Tells whether the output is a terminal that can be redrawn. */
static bool screen_is_possible(void)
{
	const char *kind = getenv("TERM");

	return isatty(STDOUT_FILENO) && kind && *kind && strcmp(kind, "dumb") != 0;
}

/* Wait with `waiting_mask`: a signal then interrupts the wait when the screen needs drawing.
 * Returns the descriptor that keys come from, or -1. */
static int screen_open(sigset_t *waiting_mask)
{
	static const int endings[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP };
	const struct sigaction aside = { .sa_handler = step_aside,
					 .sa_flags = SA_NODEFER | SA_RESTART };
	sigset_t resize;

	has_keys = tcgetattr(STDIN_FILENO, &usual_modes) == 0;
	sigemptyset(&resize);
	sigaddset(&resize, SIGWINCH);
	sigprocmask(SIG_BLOCK, &resize, waiting_mask);
	sigdelset(waiting_mask, SIGWINCH);
	sigaction(SIGWINCH, &(struct sigaction){ .sa_handler = interrupt_wait }, NULL);
	for (size_t i = 0; i < ARRAY_SIZE(endings); i++) {
		struct sigaction old;

		if (sigaction(endings[i], NULL, &old) == 0 && old.sa_handler != SIG_IGN)
			sigaction(endings[i], &aside, NULL);
	}
	enter();
	return has_keys ? STDIN_FILENO : -1;
}

/* Neither size is ever 0. */
static void screen_size(size_t *columns, size_t *lines)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	*columns = size.ws_col ? size.ws_col : USUAL_COLUMNS;
	*lines = size.ws_row ? size.ws_row : USUAL_LINES;
}

#define TEXT_BYTES 512
#define FIGURES " %-6s %9s %9s %7s %7s %7s"
#define FIGURES_COLUMNS 51
#define LABEL_COLUMNS_MIN 12
#define LABEL_COLUMNS_MAX 100
#define ERASE_LINE "\033[2K"

struct section {
	const char *list, *word, *title;
	void (*label)(const json_t *row, const json_t *aliases, char *text);
};

/* Descriptions by name, for the screen: a subnet's names are mostly GUIDs, which say little. */
static json_t *find_aliases(const json_t *nodes)
{
	json_t *aliases = json_object(), *owners = json_object(), *node;
	size_t index;

	json_array_foreach(nodes, index, node) {
		json_t *description = json_object_get(node, "description");
		const char *text = output_text(node, "description");
		const json_t *rival = json_object_get(owners, text);

		if (rival) {
			json_object_del(aliases, output_text(rival, "name"));
		} else if (json_string_length(description)) {
			json_object_set(owners, text, node);
			json_object_set(aliases, output_text(node, "name"), description);
		}
	}
	json_decref(owners);
	return aliases;
}

static const char *name_of(const json_t *row, const char *key, const json_t *aliases)
{
	const char *name = output_text(row, key);

	return json_object_get(aliases, name) ? output_text(aliases, name) : name;
}

static void label_node(const json_t *row, const json_t *aliases, char *text)
{
	(void)snprintf(text, TEXT_BYTES, "%s", name_of(row, "name", aliases));
}

static void label_port(const json_t *row, const json_t *aliases, char *text)
{
	if (json_object_get(row, "device"))
		(void)snprintf(text, TEXT_BYTES, "%s/%s:%lld", name_of(row, "node", aliases),
			       output_text(row, "device"), output_number(row, "port"));
	else if (json_object_get(row, "peer_node"))
		(void)snprintf(text, TEXT_BYTES, "%s:%lld > %s:%lld", name_of(row, "node", aliases),
			       output_number(row, "port"), name_of(row, "peer_node", aliases),
			       output_number(row, "peer_port"));
	else
		(void)snprintf(text, TEXT_BYTES, "%s:%lld", name_of(row, "node", aliases),
			       output_number(row, "port"));
}

static void label_qp(const json_t *row, const json_t *aliases, char *text)
{
	char peer[TEXT_BYTES / 2] = "";

	if (json_object_get(row, "peer_qpn"))
		(void)snprintf(peer, sizeof(peer), " > %s/%lld", name_of(row, "peer_node", aliases),
			       output_number(row, "peer_qpn"));
	(void)snprintf(text, TEXT_BYTES, "%s/%lld%s %s pid %lld", name_of(row, "node", aliases),
		       output_number(row, "qpn"), peer, output_text(row, "type"),
		       output_number(row, "pid"));
}

static const struct section sections[] = {
	{ "nodes", "node", "NODE", label_node },
	{ "ports", "port", "PORT", label_port },
	{ "qps", "qp", "QUEUE PAIR", label_qp },
};

/* Prints what fits in `columns`, and returns how many it took. A name from a topology may hold
 * control characters, which must not reach the terminal. */
static size_t print_fitting(const char *text, size_t columns)
{
	size_t used = 0;

	while (*text) {
		wchar_t character;
		const size_t length = mbrtowc(&character, text, MB_LEN_MAX, &(mbstate_t){ 0 });
		const bool shows = length <= MB_LEN_MAX && character_at(text).is_printable;
		const int width = shows ? wcwidth(character) : -1;
		const size_t needed = width < 0 ? 1 : (size_t)width;

		if (used + needed > columns)
			break;
		if (width < 0)
			putchar('?');
		else
			printf("%.*s", (int)length, text);
		used += needed;
		text += length <= MB_LEN_MAX ? length : 1;
	}
	return used;
}

static void print_line(const json_t *row, const struct section *section)
{
	char label[TEXT_BYTES];

	section->label(row, NULL, label);
	printf("%s ", section->word);
	print_fitting(label, SIZE_MAX);
	if (json_object_get(row, "state"))
		printf(" state=%s", output_text(row, "state"));
	printf(" sent_B/s=%.0f received_B/s=%.0f sent_packets/s=%.0f received_packets/s=%.0f "
	       "errors=%lld retransmissions=%lld\n",
	       output_real(row, "sent_bytes_per_s"), output_real(row, "received_bytes_per_s"),
	       output_real(row, "sent_packets_per_s"), output_real(row, "received_packets_per_s"),
	       output_number(row, "errors"), output_number(row, "retransmissions"));
}

/* Every row, each on a line that names its kind. */
static void table_print_lines(const json_t *sample)
{
	printf("fabric %s seconds=%.3f qps_left_out=%lld\n", output_text(sample, "fabric"),
	       output_real(sample, "seconds"), output_number(sample, "qps_left_out"));
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		size_t index;
		json_t *row;

		json_array_foreach(json_object_get(sample, sections[i].list), index, row)
			print_line(row, &sections[i]);
	}
}

static void draw_line(const char *label, const char *figures, size_t columns)
{
	const size_t spare = columns - MIN(columns, FIGURES_COLUMNS);
	const size_t room = MIN(MIN(MAX(spare, LABEL_COLUMNS_MIN), LABEL_COLUMNS_MAX), columns);

	printf("\r\n" ERASE_LINE);
	printf("%*s", (int)(room - print_fitting(label, room)), "");
	print_fitting(figures, columns - room);
}

static void draw_row(const json_t *row, const json_t *aliases, const struct section *section,
		     size_t columns)
{
	char label[TEXT_BYTES], figures[TEXT_BYTES], amounts[5][FORMAT_BYTES];
	const double packets =
		output_real(row, "sent_packets_per_s") + output_real(row, "received_packets_per_s");

	section->label(row, aliases, label);
	(void)snprintf(figures, sizeof(figures), FIGURES, output_text(row, "state"),
		       format_amount(amounts[0], output_real(row, "sent_bytes_per_s"), "", "B"),
		       format_amount(amounts[1], output_real(row, "received_bytes_per_s"), "", "B"),
		       format_amount(amounts[2], packets, "", ""),
		       format_amount(amounts[3], output_real(row, "errors"), "", ""),
		       format_amount(amounts[4], output_real(row, "retransmissions"), "", ""));
	draw_line(label, figures, columns);
}

static void draw_section(const json_t *sample, const struct section *section, size_t shown,
			 size_t columns)
{
	const json_t *rows = json_object_get(sample, section->list);
	json_t *aliases = find_aliases(json_object_get(sample, "nodes"));
	char title[TEXT_BYTES], heads[TEXT_BYTES];

	(void)snprintf(title, sizeof(title), "%s_left_out", section->list);

	const size_t all = json_array_size(rows) + (size_t)output_number(sample, title);

	(void)snprintf(title, sizeof(title), "%s (%zu of %zu)", section->title, shown, all);
	(void)snprintf(heads, sizeof(heads), FIGURES, "STATE", "SENT/s", "RCVD/s", "PKTS/s",
		       "ERRORS", "RETRANS");
	printf("\033[7m");
	draw_line(shown < all ? title : section->title, heads, columns);
	printf("\033[m");
	for (size_t i = 0; i < shown; i++)
		draw_row(json_array_get(rows, i), aliases, section, columns);
	json_decref(aliases);
}

/* Redraws a terminal of that size with the rows that fit. */
static void table_draw(const json_t *sample, size_t columns, size_t lines)
{
	const size_t count = MIN(ARRAY_SIZE(sections), lines - 1);
	size_t shown[ARRAY_SIZE(sections)] = { 0 }, left = lines - 1 - count;
	char title[TEXT_BYTES];

	/* The sections take lines in turn, so that a short one leaves more to the others. */
	for (size_t round = 0; round < lines; round++)
		for (size_t i = 0; i < count && left; i++)
			if (round < json_array_size(json_object_get(sample, sections[i].list))) {
				shown[i]++;
				left--;
			}
	(void)snprintf(title, sizeof(title), "fabric %s: what has carried traffic; q quits",
		       output_text(sample, "fabric"));
	printf("\033[H" ERASE_LINE);
	print_fitting(title, columns);
	for (size_t i = 0; i < count; i++)
		draw_section(sample, &sections[i], shown[i], columns);
	if (left)
		printf("\r\n\033[J");
}

#define TOP_QPS 1000
#define INTERVAL_MIN_NS (10 * NS_PER_MS)
#define INTERVAL_MAX_NS (86400 * NS_PER_S)

struct top {
	struct client client;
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
	const int status = client_call(&top->client, "traffic", request, &sample, err);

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
		struct pollfd watched[] = { { .fd = top->client.socket, .events = POLLRDHUP },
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
	const char *interval = arguments_value(arguments, "interval");
	const char *count = arguments_value(arguments, "count");
	struct top top = {
		.interval_ns = NS_PER_S,
		.count = UINT64_MAX,
		.wants_json = arguments->wants_json,
		/* The last of a few samples would vanish with the screen. */
		.has_screen = !arguments->wants_json && !count && screen_is_possible(),
		.keys = -1,
	};

	if (interval && parse_interval(interval, &top.interval_ns, err))
		return -EINVAL;
	if (count && value_parse_count(count, &top.count, err))
		return fail(err, EINVAL, "--count cannot be \"%s\"; give a whole number from 1 on",
			    count);
	(void)setlocale(LC_CTYPE, "");
	/* A reader that has seen enough ends us quietly, even if our caller ignores the signal. */
	(void)signal(SIGPIPE, SIG_DFL);

	int status = command_open_client(&top.client, arguments, err);

	if (status == 0)
		status = take_sample(&top, err);
	if (status == 0)
		status = watch(&top, err);
	json_decref(top.sample);
	client_close(&top.client);
	return status;
}

static const struct command_option top_options[] = {
	OPTION_FABRIC,
	{ "interval", "TIME", .help = "take a sample this often; by default every second" },
	{ "count", "N", .help = "end after this many samples" },
	OPTION_JSON,
	{ 0 },
};

const struct command command_top = {
	.name = "top",
	.usage = "[--fabric NAME] [--interval TIME] [--count N] [--json]",
	.summary = "Show live rates, errors and retransmissions per node, port and queue pair.",
	.example = "verbfab top --interval 500ms",
	.options = top_options,
	.run = run_top,
};
