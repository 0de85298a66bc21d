#include "base/printable.h"
#include "cli/doctor/checks.h"

#include <stdarg.h>
#include <stdio.h>

void finding_set(struct finding *finding, const char *remedy, const char *format, ...)
{
	va_list values;

	va_start(values, format);
	(void)vsnprintf(finding->text, sizeof(finding->text), format, values);
	va_end(values);
	finding->remedy = remedy;
	/* A path may hold anything, and the text goes to terminals and into JSON. */
	make_printable(finding->text);
}
