/* cli/commands/counter.c: sets a port's counter in a running fabric. */
#include "cli/output.h"
#include "service/counter_control.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void print_text(json_t *result)
{
	printf("%s of %s:%lld is %lld (was %lld)\n", output_text(result, "counter"),
	       output_text(result, "node"), output_number(result, "port"),
	       output_number(result, "value"), output_number(result, "previous"));
}

static int read_value(const char *text, json_int_t *value, struct error *err)
{
	const bool is_hex = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
	char *end;

	*value = strtoll(text, &end, is_hex ? 16 : 10);
	if (!isdigit((unsigned char)text[0]) || *end || *value > COUNTER_VALUE_MAX)
		return fail(err, EINVAL,
			    "\"%.100s\" is no value for a counter; give a whole number from 0 to "
			    "%" PRId64,
			    text, COUNTER_VALUE_MAX);
	return 0;
}

static int set_counter(const struct arguments *arguments, struct error *err)
{
	char *const *words = arguments->operands;
	json_int_t value;

	if (!words[0] || strcmp(words[0], "set") != 0 || !words[1] || !words[2] || !words[3] ||
	    words[4])
		return fail(err, EINVAL,
			    "`counter` needs set, NODE:PORT, a name and a value, as in `%s`",
			    command_counter.example);
	if (read_value(words[3], &value, err))
		return -EINVAL;

	json_t *request =
		json_pack("{ss ss sI}", "port", words[1], "counter", words[2], "value", value);

	if (!request)
		return fail(err, EINVAL,
			    "a name is not UTF-8; give the node's GUID, and the counter's name in "
			    "ASCII");
	return output_call(arguments, "counter_set", request, print_text, err);
}

const struct command command_counter = {
	.name = "counter",
	.usage = "set NODE:PORT NAME VALUE [--fabric NAME] [--json]",
	.summary = "Set one of a port's counters, to test monitoring.",
	.example = "verbfab counter set a:1 PortXmitWait 5000",
	.takes = TAKES_FABRIC | TAKES_JSON | TAKES_WORDS,
	.run = set_counter,
};
