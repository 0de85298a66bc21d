/* cli/output.h: helps commands to print the service's replies. */
#pragma once

#include "cli/command.h"

#include <stdio.h>

/* Writes a value and a newline in ASCII, so that no name in it can steer a terminal. */
void output_json(FILE *out, const json_t *value, size_t layout);
/* Prints `result` as JSON if that was asked for, else with `print_text`, and releases it.
 * `print_text` gets only printable strings. */
void output_print(const struct arguments *arguments, json_t *result,
		  void (*print_text)(json_t *result));
/* Does the same, for strings of several lines that their maker has already made harmless. */
void output_print_as_is(const struct arguments *arguments, json_t *result,
			void (*print_text)(json_t *result));
/* Sends a command to a running fabric, and prints its warnings and the reply. Takes over `request`.
 */
int output_call(const struct arguments *arguments, const char *command, json_t *request,
		void (*print_text)(json_t *result), struct error *err);

/* These return a member of an object, or "-" or 0 if it is missing. */
const char *output_text(const json_t *object, const char *key);
long long output_number(const json_t *object, const char *key);
double output_real(const json_t *object, const char *key);
bool output_is(const json_t *object, const char *key, const char *text);

/* Says on stderr what a reply has of a warning and of the seed of fault rules, and takes both out.
 */
void output_give_warnings(json_t *reply);

#define FORMAT_BYTES 32

/* Writes an amount such as "12.3kB", where `gap` stands between the number and the rest. Both
 * return `text`. */
const char *format_amount(char text[FORMAT_BYTES], double amount, const char *gap,
			  const char *unit);
/* Scales a time to the unit that suits it, and returns that unit. */
const char *scale_microseconds(double *time);
/* Writes the local time to the millisecond, from seconds since 1970. */
const char *format_time_of_day(char text[FORMAT_BYTES], double seconds);
