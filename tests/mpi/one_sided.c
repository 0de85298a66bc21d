/* Puts, gets and atomics on windows, with active and passive targets. */
#include "job.h"

#include <stdlib.h>

enum {
	ADDITIONS = 5
};

enum word {
	WORD_COUNTER,
	WORD_WINNER,
	WORDS
};

static void put_and_get(const struct job *job, int length)
{
	const int to = job_neighbour(job, job->size / 2);
	const int from = job_neighbour(job, -(job->size / 2));
	uint8_t *exposed = message_allocate(length);
	uint8_t *out = message_allocate(length);
	uint8_t *back = message_allocate(length);
	MPI_Win window;

	message_fill(out, length, (struct route){ job->rank, to });
	MPI_Win_create(exposed, length, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_fence(0, window);
	MPI_Put(out, length, MPI_BYTE, to, 0, length, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	message_expect(job, "MPI_Put", exposed, length, (struct route){ from, job->rank });
	MPI_Get(back, length, MPI_BYTE, to, 0, length, MPI_BYTE, window);
	MPI_Win_fence(0, window);
	message_expect(job, "MPI_Get", back, length, (struct route){ job->rank, to });
	MPI_Win_free(&window);
	free(back);
	free(out);
	free(exposed);
}

static int64_t sum_over_ranks(int64_t value)
{
	MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
	return value;
}

/* Every addition must fetch a value that no other one did. */
static void draw_tickets(const struct job *job, MPI_Win window)
{
	const int64_t total = (int64_t)job->size * ADDITIONS;
	const int64_t one = 1;
	int64_t drawn = 0;

	for (int i = 0; i < ADDITIONS; i++) {
		int64_t ticket = -1;

		MPI_Fetch_and_op(&one, &ticket, MPI_INT64_T, 0, WORD_COUNTER, MPI_SUM, window);
		MPI_Win_flush(0, window);
		drawn += ticket;
	}
	job_expect(job, "MPI_Fetch_and_op", sum_over_ranks(drawn), total * (total - 1) / 2);
}

static void elect_one_winner(const struct job *job, MPI_Win window)
{
	const int64_t claim = job->rank + 1;
	const int64_t nobody = 0;
	int64_t winner = -1;

	MPI_Compare_and_swap(&claim, &nobody, &winner, MPI_INT64_T, 0, WORD_WINNER, window);
	MPI_Win_flush(0, window);
	job_expect(job, "MPI_Compare_and_swap", sum_over_ranks(winner == nobody), 1);
}

static void contend_for_words(const struct job *job)
{
	int64_t *words = (int64_t *)message_allocate(WORDS * sizeof(*words));
	MPI_Win window;

	MPI_Win_create(words, WORDS * sizeof(*words), sizeof(*words), MPI_INFO_NULL, MPI_COMM_WORLD,
		       &window);
	MPI_Win_lock_all(0, window);
	draw_tickets(job, window);
	elect_one_winner(job, window);
	MPI_Win_unlock_all(window);
	MPI_Win_free(&window);
	if (job->rank == 0)
		job_expect(job, "the counter", words[WORD_COUNTER], (int64_t)job->size * ADDITIONS);
	free(words);
}

void check_one_sided(const struct job *job)
{
	put_and_get(job, SMALL_BYTES);
	put_and_get(job, LARGE_BYTES);
	contend_for_words(job);
}
