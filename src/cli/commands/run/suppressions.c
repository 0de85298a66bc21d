#include "cli/commands/run/suppressions.h"

#include "base/text.h"
#include "client/control_values.h"
#include "datapath/explain.h"

#include <ctype.h>
#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define FILE_MAX_BYTES (1 << 20)
#define WORD_MAX_BYTES 512
#define FUNCTION "function="
#define LIBRARY "library="

static bool is_condition(const char *word)
{
	return has_prefix(word, FUNCTION) || has_prefix(word, LIBRARY);
}

static int check_word(const char *word, const char *where, struct error *err)
{
	if (strlen(word) >= WORD_MAX_BYTES)
		return fail(err, EINVAL, "%s: a word has over %d bytes; shorten it with a *", where,
			    WORD_MAX_BYTES - 1);
	if (is_condition(word))
		return strchr(word, '=')[1]
			       ? 0
			       : fail(err, EINVAL, "%s: %s needs a name, with no space before it",
				      where, word);
	if (strpbrk(word, "=:") || strcmp(word, "function") == 0 || strcmp(word, "library") == 0)
		return fail(err, EINVAL,
			    "%s: \"%.100s\" is no condition; write " FUNCTION "NAME or " LIBRARY
			    "NAME",
			    where, word);
	for (enum finding finding = FINDING_NONE + 1; finding < FINDING_COUNT; finding++)
		if (fnmatch(word, finding_id(finding), 0) == 0)
			return 0;
	return fail(err, EINVAL, "%s: no finding has the ID \"%.100s\"; the nearest is %s", where,
		    word, finding_nearest(word));
}

static int add_rule(json_t *rules, char *line, const char *where, struct error *err)
{
	json_t *rule = json_array();
	int status = 0;

	for (const char *word; !status && (word = strsep(&line, " \t,")) && word[0] != '#';) {
		if (word[0] && !(status = check_word(word, where, err)))
			json_array_append_new(rule, describe_text(word));
	}
	if (!status && json_array_size(rule))
		json_array_append(rules, rule);
	json_decref(rule);
	return status;
}

int suppressions_read(json_t *rules, const char *path, struct error *err)
{
	struct text text;
	char where[NAME_MAX];
	int status = text_read(&text, path, FILE_MAX_BYTES, err);

	if (status)
		return status;
	for (char *line; !status && (line = text_next_line(&text));) {
		(void)snprintf(where, sizeof(where), "%.200s:%u", path, text.line);
		status = add_rule(rules, line, where, err);
	}
	text_release(&text);
	return status;
}

int suppressions_add(json_t *rules, const char *argument, struct error *err)
{
	const size_t count = json_array_size(rules);
	char *line = strdup(argument);
	const int status = line ? add_rule(rules, line, "--suppress", err)
				: fail(err, ENOMEM, "out of memory");

	free(line);
	if (json_array_size(rules) > count)
		return 0;
	/* The name of a library in a rule may look like a file's too. */
	if (access(argument, F_OK) == 0 || (strpbrk(argument, "/.") && !strchr(argument, '=')))
		return suppressions_read(rules, argument, err);
	return status
		       ?: fail(err, EINVAL,
			       "--suppress needs an ID or a file, as in `--suppress %s`",
			       finding_id(FINDING_RESOURCES_LEFT));
}

/* A name also matches without its end from one of `separators` on. */
static bool name_matches(const char *pattern, const char *name, const char *separators)
{
	char start[WORD_MAX_BYTES];

	(void)snprintf(start, sizeof(start), "%.*s", (int)strcspn(name, separators), name);
	return fnmatch(pattern, name, 0) == 0 || fnmatch(pattern, start, 0) == 0;
}

static bool frame_meets(const json_t *frame, const char *condition)
{
	const bool is_function = has_prefix(condition, FUNCTION);
	const char *pattern = strchr(condition, '=') + 1;
	const char *name = request_text(frame, is_function ? "function" : "object");

	if (!name)
		return false;
	return is_function
		       ? name_matches(pattern, name, "(")
		       : name_matches(pattern, strchr(pattern, '/') ? name : basename(name), ".") ||
				 (strstr(pattern, ".so") && has_prefix(basename(name), pattern));
}

static bool any_frame_meets(const json_t *stacks, const char *condition)
{
	json_t *stack, *frame;
	size_t i, j;

	json_array_foreach(stacks, i, stack)
		json_array_foreach(json_object_get(stack, "frames"), j, frame)
			if (frame_meets(frame, condition))
				return true;
	return false;
}

/* A rule without IDs is for all. POLICY_ASK stands for a condition that `stacks` do not meet. */
static enum finding_policy judge(const json_t *rule, enum finding finding, const json_t *stacks)
{
	bool has_ids = false, is_named = false, is_met = true;
	json_t *value;
	size_t i;

	json_array_foreach(rule, i, value) {
		const char *word = json_string_value(value);

		if (is_condition(word)) {
			is_met = is_met && any_frame_meets(stacks, word);
		} else {
			has_ids = true;
			is_named = is_named || fnmatch(word, finding_id(finding), 0) == 0;
		}
	}
	return has_ids && !is_named ? POLICY_REPORT : is_met ? POLICY_SUPPRESS : POLICY_ASK;
}

static enum finding_policy judge_all(const json_t *rules, enum finding finding,
				     const json_t *stacks)
{
	enum finding_policy policy = POLICY_REPORT;

	for (size_t i = 0; finding && i < json_array_size(rules) && policy != POLICY_SUPPRESS; i++)
		policy = judge(json_array_get(rules, i), finding, stacks) ?: policy;
	return policy;
}

enum finding_policy suppressions_policy(const json_t *rules, enum finding finding)
{
	return judge_all(rules, finding, NULL);
}

bool suppressions_match(const json_t *rules, enum finding finding, const json_t *stacks)
{
	return judge_all(rules, finding, stacks) == POLICY_SUPPRESS;
}
