/* datapath/page_file.h: where a region's pages lie in its owner's page file, with --share-memory.
 * The file is a sparse memfd, one for each process, that peers map in windows. */
#pragma once

#include <stdint.h>

#define PAGE_FILE_MAPPING_BYTES (UINT64_C(1) << 28)
#define PAGE_FILE_MAPPINGS 4096U
#define PAGE_FILE_BYTES (PAGE_FILE_MAPPING_BYTES * PAGE_FILE_MAPPINGS)

#define SHARED_RUNS_MAX 8U

/* Whole pages of one region, ascending. A run stays within one window; `offset` is never 0. */
struct shared_runs {
	uint32_t count;
	struct shared_run {
		uint64_t address, length, offset;
	} runs[SHARED_RUNS_MAX];
};
