#include "cli/commands/run/check.h"

#include "cli/commands/run/suppressions.h"
#include "client/directory.h"
#include "proto/service/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The name of a file beside the tally, from which a nested run takes the suppressions. */
#define SUPPRESSIONS_SUFFIX ".json"

static const char *beside(char path[PATH_MAX], const char *tally, const char *suffix)
{
	(void)snprintf(path, PATH_MAX, "%.*s%s", PATH_MAX - NAME_MAX, tally, suffix);
	return path;
}

int check_prepare(struct check *check, const struct arguments *arguments, struct error *err)
{
	const json_t *modes = arguments_values(arguments, "check");
	const json_t *given = arguments_values(arguments, "suppress");
	int status = 0;

	*check = (struct check){ .is_on = modes || given,
				 .suppressions = json_array(),
				 .outer_tally = -1,
				 .reporter = { .listener = -1, .tally = -1 } };
	/* A later --check does not take back an earlier --check=strict. */
	for (size_t i = 0; i < json_array_size(modes); i++)
		check->is_strict |= json_string_length(json_array_get(modes, i)) > 0;
	for (size_t i = 0; !status && i < json_array_size(given); i++)
		status = suppressions_add(check->suppressions,
					  json_string_value(json_array_get(given, i)), err);
	return status;
}

void check_unlink(const struct check *check)
{
	char path[PATH_MAX];

	if (!check->tally[0])
		return;
	unlink(check->tally);
	unlink(beside(path, check->tally, REPORTER_SUFFIX));
	unlink(beside(path, check->tally, SUPPRESSIONS_SUFFIX));
}

/* The policies also take the disk's block, so that a full disk cannot hide the first finding. */
static int make_files(struct check *check, const char *directory)
{
	struct reporter *reporter = &check->reporter;
	uint8_t policies[FINDING_COUNT];
	char path[PATH_MAX];

	for (enum finding finding = 0; finding < FINDING_COUNT; finding++)
		policies[finding] = (uint8_t)suppressions_policy(check->suppressions, finding);
	beside(check->tally, directory, "/findings.XXXXXX");
	reporter->tally = mkostemp(check->tally, O_APPEND | O_CLOEXEC);
	if (reporter->tally < 0 || write(reporter->tally, policies, sizeof(policies)) < 0)
		return -errno;
	if (json_array_size(check->suppressions) &&
	    json_dump_file(check->suppressions, beside(path, check->tally, SUPPRESSIONS_SUFFIX), 0))
		return -errno;

	const int folder = open(directory, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (folder < 0)
		return -errno;
	reporter->listener = directory_listen(
		folder, basename(beside(path, check->tally, REPORTER_SUFFIX)), SOCK_SEQPACKET);
	close(folder);
	return MIN(reporter->listener, 0);
}

/* A run inside another takes over its suppressions and, unless it is strict, counts for it.
 * Returns whether the outer one's files will do. */
static bool join_outer(struct check *check, const char *outer)
{
	char path[PATH_MAX];

	if (!outer || outer[0] != '/' || access(outer, F_OK))
		return false;
	if (!check->is_strict && !json_array_size(check->suppressions))
		return true;

	json_t *inherited = json_load_file(beside(path, outer, SUPPRESSIONS_SUFFIX), 0, NULL);

	json_array_extend(check->suppressions, inherited);
	json_decref(inherited);
	if (!check->is_strict)
		check->outer_tally = open(outer, O_WRONLY | O_APPEND | O_CLOEXEC);
	return false;
}

int check_begin(struct check *check, const char *directory, struct error *err)
{
	if (!check->is_on || join_outer(check, getenv(ENV_CHECK)))
		return 0;

	int status = make_files(check, directory);

	if (status) {
		errno = -status;
		fail(err, errno, "cannot make a file in %s: %m", directory);
	} else if (setenv(ENV_CHECK, check->tally, 1)) {
		status = fail(err, ENOMEM, "out of memory");
	} else {
		check->reporter.suppressions = check->suppressions;
		status = reporter_start(&check->reporter);
		if (status)
			fail(err, -status,
			     "cannot start a thread for --check: %s; raise `ulimit -u`",
			     strerror(-status));
	}
	if (status)
		check_unlink(check);
	return status;
}

uint64_t check_end(struct check *check)
{
	struct stat tally = { 0 };

	reporter_stop(&check->reporter);
	json_decref(check->suppressions);
	fstat(check->reporter.tally, &tally);

	const uint64_t count = (uint64_t)MAX(tally.st_size - FINDING_COUNT, 0);
	const int fds[] = { check->reporter.listener, check->reporter.tally, check->outer_tally };

	for (uint64_t i = 0; i < count; i++)
		if (write(check->outer_tally, "!", 1) != 1)
			break;
	for (size_t i = 0; i < ARRAY_SIZE(fds); i++)
		if (fds[i] >= 0)
			close(fds[i]);
	return check->is_strict ? count : 0;
}
