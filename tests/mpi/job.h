/* job.h: one rank's view of the job, and messages whose every byte can be checked. */
#pragma once

#include <mpi.h>
#include <stdint.h>

enum {
	/* Past the size at which UCX and libfabric change to a rendezvous. */
	LARGE_BYTES = 1 << 20,
	/* Past the MTU and the largest inline send. */
	MEDIUM_BYTES = 5000,
	SMALL_BYTES = 8,
};

struct job {
	int rank, size;
};

/* The rank `distance` places further round the ring. */
int job_neighbour(const struct job *job, int distance);
/* Ends the job unless the values are equal. */
void job_expect(const struct job *job, const char *what, int64_t actual, int64_t expected);

/* Each route has bytes of its own, so a misdirected message cannot pass. */
struct route {
	int from, to;
};

uint8_t *message_allocate(int length);
void message_fill(uint8_t *message, int length, struct route route);
void message_expect(const struct job *job, const char *what, const uint8_t *message, int length,
		    struct route route);

void check_point_to_point(const struct job *job);
void check_collectives(const struct job *job);
void check_one_sided(const struct job *job);
