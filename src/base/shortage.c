#include "base/shortage.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

const char *shortage_remedy(int code)
{
	switch (code) {
	case EMFILE:
		return "raise `ulimit -n`, the limit on file descriptors";
	case ENFILE:
		return "end some programs, or raise fs.file-max";
	case ENOMEM:
		return "free some memory, or raise `ulimit -v`";
	case ENOSPC:
	case EDQUOT:
		return "make room on that disk";
	case EFBIG:
		return "raise `ulimit -f`, the limit on a file's size";
	default:
		return NULL;
	}
}

/* Returns where the system's words for a shortage end in the text, or NULL. */
static char *find_cause(char *text, int code)
{
	char *cause = shortage_remedy(code) ? strstr(text, strerror(code)) : NULL;

	return cause ? cause + strlen(strerror(code)) : NULL;
}

void shortage_advise(struct error *err, int last_errno)
{
	const int code = find_cause(err->text, last_errno) ? last_errno : err->code;
	char *end = find_cause(err->text, code);
	char other[sizeof(err->text)] = "";

	if (!end && code == ENOMEM)
		end = strchr(err->text, ';') ? NULL : strchr(err->text, '\0');
	if (!end || strstr(end, "ulimit") || strstr(end, "room"))
		return;
	/* Another file or folder may be on another disk. */
	if ((code == ENOSPC || code == EDQUOT) && has_prefix(end, "; "))
		(void)snprintf(other, sizeof(other), ", or%s", end + 1);
	(void)snprintf(end, sizeof(err->text) - (size_t)(end - err->text), "; %s%s",
		       shortage_remedy(code), other);
	err->code = code;
}
