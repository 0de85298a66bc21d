/* fuzz/fuzz.h: what each fuzzer defines, and the means that they all have. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct fuzz_target {
	uint32_t short_runs; /* inputs in the short run: about two seconds' worth */
	uint32_t max_bytes;  /* of an input */
	/* Optional, and called once, in this order. `make_seeds` calls fuzz_add_seed. */
	void (*set_up)(void);
	void (*make_seeds)(void);
};

/* A fuzzer defines these two. It checks its own properties with assert, and returns 0. What it
 * prints is discarded, unless it is given -close_fd_mask=0. */
extern const struct fuzz_target fuzz_target;
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

void fuzz_add_seed(const void *data, size_t size);

/* The path of a file in memory that holds `data` until the next call. */
const char *fuzz_file(const void *data, size_t size);
