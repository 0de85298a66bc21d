/* proto/service/raw_helper.h: how a program that makes raw system calls meets the helper that
 * serves them. The helper lies beside the preloaded library. */
#pragma once

#include <linux/filter.h>
#include <stddef.h>
#include <stdint.h>

#define RAW_HELPER_FILE "verbfab-raw"

/* `verbfab-raw --exec PATH ARGV...` becomes that static program, behind the filter. */
#define RAW_MODE_EXEC "--exec"

/* Those words, valid until the calling function returns. `words` may be NULL, as for execve. */
#define RAW_EXEC_WORDS(path, words)                                                                \
	({                                                                                         \
		size_t count = 0;                                                                  \
		while ((words) && (words)[count])                                                  \
			count++;                                                                   \
		const char **all = __builtin_alloca((count + 4) * sizeof(*all));                   \
		all[0] = RAW_HELPER_FILE;                                                          \
		all[1] = RAW_MODE_EXEC;                                                            \
		all[2] = (path);                                                                   \
		for (size_t word = 0; word <= count; word++)                                       \
			all[3 + word] = word < count ? (words)[word] : NULL;                       \
		(char *const *)all;                                                                \
	})

/* The supervisor sends a struct raw_offer on descriptor 0, and gets the filter's listener back. */
#define RAW_MODE_SUPERVISE "--supervise"

/* An operation that seccomp(2) lacks. Behind the filter it returns the supervisor's pid. */
#define RAW_PROBE 0x76666162

#define RAW_FILTER_MAX 160

struct raw_offer {
	int32_t pid;
	uint16_t length; /* 0 if the kernel is too old */
	struct sock_filter filter[RAW_FILTER_MAX];
};
