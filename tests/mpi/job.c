#include "job.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

int job_neighbour(const struct job *job, int distance)
{
	return (job->rank + distance % job->size + job->size) % job->size;
}

void job_expect(const struct job *job, const char *what, int64_t actual, int64_t expected)
{
	if (actual == expected)
		return;
	fprintf(stderr, "rank %d: %s: %" PRId64 " instead of %" PRId64 "\n", job->rank, what,
		actual, expected);
	MPI_Abort(MPI_COMM_WORLD, EXIT_FAILURE);
}

uint8_t *message_allocate(int length)
{
	uint8_t *message = calloc((size_t)length, 1);

	if (!message) {
		perror("calloc");
		abort();
	}
	return message;
}

static uint8_t message_byte(int offset, int length, struct route route)
{
	const uint32_t seed = (uint32_t)(route.from * 7919 + route.to * 104729 + length);

	return (uint8_t)(((uint32_t)offset + seed) * 2654435761U >> 24);
}

void message_fill(uint8_t *message, int length, struct route route)
{
	for (int offset = 0; offset < length; offset++)
		message[offset] = message_byte(offset, length, route);
}

void message_expect(const struct job *job, const char *what, const uint8_t *message, int length,
		    struct route route)
{
	int right_bytes = 0;

	while (right_bytes < length &&
	       message[right_bytes] == message_byte(right_bytes, length, route))
		right_bytes++;
	job_expect(job, what, right_bytes, length);
}
