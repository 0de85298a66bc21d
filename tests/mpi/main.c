/* mpi-check [PART...]: run the named parts, or all. Rank 0 prints a line for each that passes. */
#include "job.h"

#include <stdbool.h>
#include <stdio.h>
#include <string.h>

static const struct part {
	const char *name;
	void (*check)(const struct job *job);
} PARTS[] = {
	{ "point-to-point", check_point_to_point },
	{ "collectives", check_collectives },
	{ "one-sided", check_one_sided },
};

static bool is_chosen(const struct part *part, int argc, char **argv)
{
	for (int i = 1; i < argc; i++)
		if (strcmp(argv[i], part->name) == 0)
			return true;
	return argc == 1;
}

int main(int argc, char **argv)
{
	struct job job;

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &job.rank);
	MPI_Comm_size(MPI_COMM_WORLD, &job.size);
	for (size_t i = 0; i < sizeof(PARTS) / sizeof(*PARTS); i++) {
		if (!is_chosen(&PARTS[i], argc, argv))
			continue;
		PARTS[i].check(&job);
		MPI_Barrier(MPI_COMM_WORLD);
		if (job.rank == 0) {
			printf("%s: right on %d ranks\n", PARTS[i].name, job.size);
			fflush(stdout);
		}
	}
	MPI_Finalize();
	return 0;
}
