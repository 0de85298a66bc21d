#include "cli/output.h"

#include <stdio.h>

void output_print(const struct arguments *arguments, json_t *result,
		  void (*print_text)(json_t *result))
{
	if (arguments->wants_json) {
		json_dumpf(result, stdout, JSON_INDENT(2));
		putchar('\n');
	} else {
		print_text(result);
	}
	json_decref(result);
}

const char *output_text(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	return text ? text : "-";
}

long long output_number(const json_t *object, const char *key)
{
	return json_integer_value(json_object_get(object, key));
}

void output_mention_seed(json_t *reply)
{
	const long long seed = output_number(reply, "random_seed");

	if (json_object_del(reply, "random_seed") == 0)
		log_warning("fault rules use seed %lld; repeat their choices with --seed %lld",
			    seed, seed);
}
