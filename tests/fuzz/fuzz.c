#include "fuzz/fuzz.h"

#include "base/util.h"

#include <assert.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

int LLVMFuzzerInitialize(int *argc, char ***argv);

static const char *seed_folder;

void fuzz_add_seed(const void *data, size_t size)
{
	static uint32_t count;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s/made-%u", seed_folder, count++);
	FILE *file = fopen(path, "wb");

	if (!file || fwrite(data, 1, size, file) != size || fclose(file))
		abort();
}

const char *fuzz_file(const void *data, size_t size)
{
	static char path[32];
	static int fd = -1;

	if (fd < 0) {
		fd = memfd_create("input", MFD_CLOEXEC);
		snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	}
	if (ftruncate(fd, (off_t)size) || pwrite(fd, data, size, 0) != (ssize_t)size)
		abort();
	return path;
}

/* These come first, so that the command line overrides them. The limits make an input that costs
 * too much memory or time a finding. */
static void add_default_options(int *argc, char ***argv)
{
	static char runs[32], max_len[32], **all;
	char *const defaults[] = {
		runs,	       max_len,		  "-rss_limit_mb=2048", "-malloc_limit_mb=512",
		"-timeout=20", "-close_fd_mask=3"
	};

	snprintf(runs, sizeof(runs), "-runs=%u", seed_folder ? fuzz_target.short_runs : 1);
	snprintf(max_len, sizeof(max_len), "-max_len=%u", fuzz_target.max_bytes);
	all = calloc((size_t)*argc + ARRAY_SIZE(defaults) + 1, sizeof(*all));
	assert(all);
	all[0] = (*argv)[0];
	memcpy(all + 1, defaults, sizeof(defaults));
	/* A target may change its working folder. */
	for (size_t i = 1; i < (size_t)*argc; i++)
		all[ARRAY_SIZE(defaults) + i] = realpath((*argv)[i], NULL) ?: (*argv)[i];
	*argc += (int)ARRAY_SIZE(defaults);
	*argv = all;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	seed_folder = getenv("VERBFAB_FUZZ_SEEDS");
	add_default_options(argc, argv);
	if (fuzz_target.set_up)
		fuzz_target.set_up();
	if (seed_folder && fuzz_target.make_seeds)
		fuzz_target.make_seeds();
	return 0;
}
