/* Time what other programs cost an operation: isolation halts | retry | peers COUNT */
#include "bench.h"
#include "ends.h"

enum {
	HALTS_OF_EACH_KIND = 30,
	BATCHES = 21,
	WRITES_PER_BATCH = 10000
};

#define RETRY_BYTES ((size_t)1 << 30)

static void time_halts(void)
{
	static const char *const names[] = { "stop_ms", "sleep_ms", "spin_ms" };
	double longest[3] = { 0 };

	catch_halts();

	const pid_t poster = spawn(add_ones, 0);

	open_device();

	struct end end = make_end(REGION_BYTES, NULL);
	const struct end own = reach_own(&end);

	meet(&end, 0, 0);
	for (int round = 0; round < 3 * HALTS_OF_EACH_KIND; round++) {
		halt(poster, round);

		const double start = now_ns();

		add(&own, 1);

		const double wait = now_ns() - start;

		longest[round % 3] = wait > longest[round % 3] ? wait : longest[round % 3];
		resume(poster);
	}
	reap(poster);
	for (int kind = 0; kind < 3; kind++)
		printf("%s %f\n", names[kind], longest[kind] / 1e6);
}

static void time_retry(void)
{
	open_device();

	struct end sender = make_end(RETRY_BYTES, NULL), receiver = make_end(RETRY_BYTES, NULL);
	double longest = 0;

	join(&sender, &receiver);
	OK(post(&sender, IBV_WR_SEND, RETRY_BYTES, 0));
	usleep(5000);
	post_receive(&receiver);
	for (struct ibv_wc wc; !ibv_poll_cq(sender.qp->send_cq, 1, &wc); usleep(1000)) {
		const double start = now_ns();

		OK(ibv_query_port(pd->context, 1, &(struct ibv_port_attr){ 0 }));

		const double wait = now_ns() - start;

		longest = wait > longest ? wait : longest;
	}
	printf("command_ms %f\n", longest / 1e6);
}

static void sleep_for_ever(const struct end *end)
{
	(void)end;
	pause();
}

static void time_peers(int count)
{
	static struct end ends[MOST_LINES];
	double batches[BATCHES];

	for (int line = 0; line < count; line++)
		spawn(sleep_for_ever, line);
	open_device();
	for (int line = 0; line < count; line++) {
		ends[line] = make_end(REGION_BYTES, line ? ends : NULL);
		meet(&ends[line], line, 0);
	}
	for (int batch = 0; batch < BATCHES; batch++) {
		const double start = now_ns();

		for (int turn = 0; turn < WRITES_PER_BATCH; turn++)
			execute(&ends[turn % count], IBV_WR_RDMA_WRITE, 8, 0);
		batches[batch] = (now_ns() - start) / WRITES_PER_BATCH;
	}
	printf("write_ns %f\n", median(batches, BATCHES));
}

int main(int argc, char **argv)
{
	begin();
	if (argc == 2 && !strcmp(argv[1], "halts"))
		time_halts();
	else if (argc == 2 && !strcmp(argv[1], "retry"))
		time_retry();
	else if (argc == 3 && !strcmp(argv[1], "peers") && parse_number(argv[2], 1) <= MOST_LINES)
		time_peers((int)parse_number(argv[2], 1));
	else
		errx(2, "usage: isolation halts | retry | peers COUNT");
	return 0;
}
