#include "cli/output.h"

#include "base/error.h"
#include "base/printable.h"
#include "base/util.h"
#include "cli/progress.h"

#include <stdio.h>
#include <stdlib.h>
#include <time.h>

void output_json(FILE *out, const json_t *value, size_t layout)
{
	json_dumpf(value, out, layout | JSON_ENSURE_ASCII);
	fputc('\n', out);
}

static void make_strings_printable(json_t *value)
{
	const char *text = json_string_value(value);
	char *copy = text && !is_printable(text) ? strdup(text) : NULL;

	if (copy)
		json_string_set(value, make_printable(copy));
	free(copy);
	for (size_t i = 0; i < json_array_size(value); i++)
		make_strings_printable(json_array_get(value, i));
	for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at))
		make_strings_printable(json_object_iter_value(at));
}

void output_print_as_is(const struct arguments *arguments, json_t *result,
			void (*print_text)(json_t *result))
{
	progress_end();
	if (arguments->wants_json)
		output_json(stdout, result, JSON_INDENT(2));
	else
		print_text(result);
	json_decref(result);
}

void output_print(const struct arguments *arguments, json_t *result,
		  void (*print_text)(json_t *result))
{
	if (!arguments->wants_json)
		make_strings_printable(result);
	output_print_as_is(arguments, result, print_text);
}

int output_call(const struct arguments *arguments, const char *command, json_t *request,
		void (*print_text)(json_t *result), struct error *err)
{
	json_t *result;
	const int status = command_query(arguments, command, request, &result, err);

	if (status)
		return status;
	output_give_warnings(result);
	output_print(arguments, result, print_text);
	return 0;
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

double output_real(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

bool output_is(const json_t *object, const char *key, const char *text)
{
	return strcmp(output_text(object, key), text) == 0;
}

void output_give_warnings(json_t *reply)
{
	const long long seed = output_number(reply, "random_seed");

	if (json_object_get(reply, "warning"))
		log_warning("%s", output_text(reply, "warning"));
	json_object_del(reply, "warning");
	if (json_object_del(reply, "random_seed") == 0)
		log_warning("fault rules use seed %lld; repeat their choices with --seed %lld",
			    seed, seed);
}

const char *format_amount(char text[FORMAT_BYTES], double amount, const char *gap, const char *unit)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T", "P", "E" };
	size_t step = 0;

	for (; amount >= 999.5 && step + 1 < ARRAY_SIZE(prefixes); step++)
		amount /= 1000;
	(void)snprintf(text, FORMAT_BYTES, "%.*f%s%s%s", step > 0, amount, gap, prefixes[step],
		       unit);
	return text;
}

const char *scale_microseconds(double *time)
{
	static const char *const units[] = { "us", "ms", "s" };
	size_t step = 0;

	for (; *time >= 1000 && step + 1 < ARRAY_SIZE(units); step++)
		*time /= 1000;
	return units[step];
}

const char *format_time_of_day(char text[FORMAT_BYTES], double seconds)
{
	const time_t whole = (time_t)seconds;
	struct tm local = { 0 };

	localtime_r(&whole, &local);
	(void)snprintf(text, FORMAT_BYTES, "%02d:%02d:%02d.%03d", local.tm_hour, local.tm_min,
		       local.tm_sec, (int)((seconds - (double)whole) * 1000));
	return text;
}
