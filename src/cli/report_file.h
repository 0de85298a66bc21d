/* cli/report_file.h: the file for a page or a picture. It is opened before the work, so that a
 * wrong path shows early, and it keeps its old content unless the new is whole. */
#pragma once

#include "base/error.h"

#include <stdio.h>

struct report_file {
	const char *path;
	int fd;	     /* -1 without a file */
	bool is_new; /* we made it, and it is still empty */
};

/* Leaves an existing file as it is until there is a page to put there. `path` may be NULL. */
int report_file_open(struct report_file *file, const char *path, struct error *err);
void report_file_close(struct report_file *file);

/* Puts all that `print` writes in the file, or else leaves the file as it was. */
typedef int report_printer(void *facts, FILE *out, struct error *err);
int report_file_save(struct report_file *file, report_printer *print, void *facts,
		     struct error *err);
