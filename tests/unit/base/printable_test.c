/* What counts as printable, and what is put in the place of the rest. */
#include "base/printable.h"

#include "base/util.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

static void only_what_steers_a_display_is_replaced(void **state UNUSED)
{
	static const struct {
		const char *given, *printable, *utf8;
	} cases[] = {
		{ "plain ~%s\\\"", "plain ~%s\\\"", NULL },
		{ "\302\240\303\251\342\202\254\360\237\230\200", NULL, NULL },
		{ "\033[2J\n\177", "?[2J??", NULL },
		{ "\302\233.\342\200\217.\342\200\250.\357\277\277", "?.?.?.?", NULL },
		{ "\233\377\303\251", "??\303\251", "??\303\251" },
		{ "cut \342\202", "cut ??", "cut ??" },
		{ "overlong \300\257", "overlong ??", "overlong ??" },
		{ "surrogate \355\240\200", "surrogate ???", "surrogate ???" },
		{ "too high \364\220\200\200", "too high ????", "too high ????" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const char *given = cases[i].given, *printable = cases[i].printable ?: given;
		char text[32];

		assert_int_equal(is_printable(given), strcmp(given, printable) == 0);
		assert_string_equal(make_printable(memcpy(text, given, strlen(given) + 1)),
				    printable);
		assert_string_equal(make_utf8(memcpy(text, given, strlen(given) + 1)),
				    cases[i].utf8 ?: given);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		only_what_steers_a_display_is_replaced) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
