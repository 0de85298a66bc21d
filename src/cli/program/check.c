#include "cli/program/check.h"

#include "proto/service/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

int check_begin(struct check *check, enum check_mode mode, const char *directory, struct error *err)
{
	if (mode == CHECK_STRICT) {
		(void)snprintf(check->tally, sizeof(check->tally), "%s/findings.XXXXXX", directory);
		check->fd = mkostemp(check->tally, O_CLOEXEC);
		/* A full disk must not hide the first finding. */
		if (check->fd < 0 || (fallocate(check->fd, FALLOC_FL_KEEP_SIZE, 0, 1) &&
				      (errno == ENOSPC || errno == EDQUOT))) {
			const int status =
				fail(err, errno, "cannot make a file in %s: %m", directory);

			if (check->fd >= 0) {
				check_unlink(check);
				close(check->fd);
			}
			check->tally[0] = '\0';
			return status;
		}
	}
	/* A run inside a strict one goes on counting for it. */
	if (mode != CHECK_OFF &&
	    setenv(ENV_CHECK, check->tally[0] ? check->tally : "1", mode == CHECK_STRICT))
		return fail(err, ENOMEM, "out of memory");
	return 0;
}

void check_unlink(const struct check *check)
{
	if (check->tally[0])
		unlink(check->tally);
}

int check_end(struct check *check, int status)
{
	struct stat tally = { 0 };

	if (!check->tally[0])
		return status;
	fstat(check->fd, &tally);
	close(check->fd);
	if (!tally.st_size)
		return status;
	log_warning("--check=strict fails the run: %lld finding%s", (long long)tally.st_size,
		    tally.st_size == 1 ? "" : "s");
	return status ?: EXIT_FAILURE;
}
