/* The warnings of a process whose stderr is its own log file. */
#include "base/error.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cmocka.h>

static void a_limited_log_starts_again_and_has_the_last_line(void **state UNUSED)
{
	const int file = memfd_create("log", 0), real = dup(STDERR_FILENO);
	char text[1000] = "";

	fcntl(file, F_SETFL, O_APPEND);
	dup2(file, STDERR_FILENO);
	log_limit(100);
	for (int i = 0; i < 50; i++)
		log_warning("line %d", i);
	dup2(real, STDERR_FILENO);
	assert_in_range(pread(file, text, sizeof(text) - 1, 0), 1, 100);
	assert_non_null(strstr(text, "verbfab: line 49\n"));
	close(file);
	close(real);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_limited_log_starts_again_and_has_the_last_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
