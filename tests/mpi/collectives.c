/* Collective operations, against results that each rank can work out alone. */
#include "job.h"

#include <stdlib.h>

static void broadcast(const struct job *job, int length)
{
	const struct route route = { .from = job->size - 1 };
	uint8_t *message = message_allocate(length);

	if (job->rank == route.from)
		message_fill(message, length, route);
	MPI_Bcast(message, length, MPI_BYTE, route.from, MPI_COMM_WORLD);
	message_expect(job, "MPI_Bcast", message, length, route);
	free(message);
}

static void all_to_all(const struct job *job, int length)
{
	uint8_t *out = message_allocate(length * job->size);
	uint8_t *in = message_allocate(length * job->size);

	for (int peer = 0; peer < job->size; peer++)
		message_fill(out + peer * length, length, (struct route){ job->rank, peer });
	MPI_Alltoall(out, length, MPI_BYTE, in, length, MPI_BYTE, MPI_COMM_WORLD);
	for (int peer = 0; peer < job->size; peer++)
		message_expect(job, "MPI_Alltoall", in + peer * length, length,
			       (struct route){ peer, job->rank });
	free(in);
	free(out);
}

static void sum_vectors(const struct job *job, int length)
{
	const int count = length / (int)sizeof(int64_t);
	const int64_t ranks = job->size;
	int64_t *values = (int64_t *)message_allocate(length);

	for (int i = 0; i < count; i++)
		values[i] = (int64_t)(i + 1) * (job->rank + 1);
	MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		job_expect(job, "MPI_Allreduce", values[i], (i + 1) * ranks * (ranks + 1) / 2);
	free(values);
}

void check_collectives(const struct job *job)
{
	broadcast(job, SMALL_BYTES);
	broadcast(job, LARGE_BYTES);
	all_to_all(job, SMALL_BYTES);
	all_to_all(job, LARGE_BYTES / job->size);
	sum_vectors(job, SMALL_BYTES);
	sum_vectors(job, LARGE_BYTES);
}
