#include "topology/warnings.h"

#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void warnings_add(struct warnings *warnings, const char *format, ...)
{
	char text[sizeof(struct error)];
	va_list arguments;

	if (!warnings)
		return;
	warnings->count++;
	if (warnings->limit && warnings->count > warnings->limit)
		return;
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	if (warnings->report)
		warnings->report(warnings, text);
	else
		log_warning("%s", text);
}
