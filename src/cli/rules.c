#include "cli/rules.h"

#include "base/text.h"
#include "cli/output.h"
#include "fault/faults.h"
#include "service/options.h"

#include <errno.h>

#define FILE_MAX_BYTES (4 << 20)

static int take_lines(struct text *text, const char *path, json_t *options, struct error *err)
{
	const size_t before = json_array_size(options);

	for (char *line; (line = text_next_line(text));) {
		struct error cause;
		struct rule rule;

		*strchrnul(line, '#') = '\0';
		if (!*line)
			continue;
		if (rule_parse(line, &rule, &cause))
			return fail(err, EINVAL, "%s:%u: %s", path, text->line, cause.text);
		if (json_array_size(options) - before == FAULTS_MAX)
			return fail(err, EINVAL,
				    "%s:%u: a fabric holds at most %u fault rules; merge some by "
				    "wider selectors",
				    path, text->line, FAULTS_MAX);
		json_array_append_new(options, json_pack("[ss]", FAULT_OPTION, rule.text));
	}
	if (json_array_size(options) == before)
		log_warning("%s has no fault rule; write one on each line", path);
	return 0;
}

int rules_read_file(const char *path, json_t *options, struct error *err)
{
	struct text text;

	if (text_read(&text, path, FILE_MAX_BYTES, err))
		return -(err->code = EINVAL);

	const int status = take_lines(&text, path, options, err);

	text_release(&text);
	return status;
}

/* The rules' texts as the service spells them, as keys. */
static json_t *given_rules(const json_t *options)
{
	json_t *given = json_object();

	for (size_t i = 0; i < json_array_size(options); i++) {
		const char *text = fabric_option_text(options, i, FAULT_OPTION);
		struct rule rule;

		if (text && rule_parse(text, &rule, NULL) == 0)
			json_object_set_new(given, rule.text, json_true());
	}
	return given;
}

static const char *why_unfired(const json_t *rule)
{
	if (output_is(rule, "state", "waiting"))
		return "the command ended before its time came; shorten `after`";
	return output_number(rule, "matched") ? "`nth` or `rate` chose nothing that it matched"
					      : "it matched nothing; check its selectors";
}

void rules_report_unfired(struct connection *connection)
{
	json_t *given = given_rules(connection->options), *reply = NULL, *rule;
	size_t i;

	if (json_object_size(given))
		connection_call(connection, "fault_list", NULL, &reply, &(struct error){ 0 });
	json_array_foreach(json_object_get(reply, "rules"), i, rule)
		if (!output_number(rule, "fired") &&
		    json_object_get(given, output_text(rule, "rule")))
			log_warning("fault rule \"%s\" never fired: %s", output_text(rule, "rule"),
				    why_unfired(rule));
	json_decref(reply);
	json_decref(given);
}
