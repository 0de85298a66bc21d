/* bare_list: the rate of writes of 8 bytes, each to a cache line of its own in another process,
 * when 32 of them share a system call and nothing else is done. */
#include "bench.h"

#include <stdio.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	WRITES = 32,
	LINE_BYTES = 64,
	BATCHES = 201,
	CALLS_PER_BATCH = 20
};

static uint8_t lines[WRITES][LINE_BYTES];

static double write_ns(pid_t target)
{
	struct iovec pieces[WRITES];
	double batches[BATCHES];

	for (size_t i = 0; i < WRITES; i++)
		pieces[i] = (struct iovec){ lines[i], sizeof(uint64_t) };
	for (size_t batch = 0; batch < BATCHES; batch++) {
		const double start_ns = now_ns();

		for (int call = 0; call < CALLS_PER_BATCH; call++)
			require(process_vm_writev(target, pieces, WRITES, pieces, WRITES, 0) > 0,
				"process_vm_writev");
		batches[batch] = (now_ns() - start_ns) / CALLS_PER_BATCH / WRITES;
	}
	return median(batches, BATCHES);
}

int main(void)
{
	int lifeline[2];

	require(!pipe(lifeline), "pipe");

	const pid_t target = fork();

	require(target >= 0, "fork");
	if (!target) {
		close(lifeline[1]);
		return (int)read(lifeline[0], lines, 1);
	}
	printf("million_per_s %f\n", 1e3 / write_ns(target));
	close(lifeline[1]);
	waitpid(target, NULL, 0);
	return 0;
}
