/* Messages keep their bytes and descriptors, and nothing blocks, leaks or raises a signal. */
#include "base/message.h"

#include "base/util.h"
#include "seeded.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#define BYTES_MAX 300

static void pass_one(const int line[2])
{
	uint8_t sent[BYTES_MAX];
	uint8_t received[BYTES_MAX];
	const uint32_t length = 1 + random_below(BYTES_MAX);
	const uint32_t room = 1 + random_below(BYTES_MAX);
	const uint32_t cut = random_below(length);
	const struct iovec parts[] = { { sent, cut }, { sent + cut, length - cut } };
	const uint32_t fd_count = random_below(MESSAGE_MAX_FDS + 1);
	struct message_fds fds = { .count = fd_count };
	eventfd_t mark;

	for (uint32_t i = 0; i < length; i++)
		sent[i] = (uint8_t)random_below(256);
	for (uint32_t i = 0; i < fd_count; i++)
		fds.fd[i] = eventfd(i + 1, 0);
	assert_int_equal(message_send(line[0], parts, 2, &fds), 0);
	message_fds_close(&fds);

	const ssize_t result = message_receive(line[1], &(struct iovec){ received, room }, 1, &fds);

	assert_int_equal(result, length <= room ? (ssize_t)length : -EMSGSIZE);
	assert_int_equal(fds.count, length <= room ? fd_count : 0);
	assert_memory_equal(sent, received, MIN(length, room));
	for (uint32_t i = 0; i < fds.count; i++) {
		assert_int_equal(fcntl(fds.fd[i], F_GETFD), FD_CLOEXEC);
		assert_int_equal(eventfd_read(fds.fd[i], &mark), 0);
		assert_int_equal(mark, i + 1);
	}
	message_fds_close(&fds);
}

static int lowest_free_fd(void)
{
	const int fd = eventfd(0, 0);

	close(fd);
	return fd;
}

static void arrive_whole_or_not_at_all(void **state UNUSED)
{
	int line[2];

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line), 0);

	const int lowest = lowest_free_fd();

	for (uint32_t step = 0; step < 2000; step++)
		pass_one(line);
	assert_int_equal(lowest_free_fd(), lowest);
	close(line[0]);
	close(line[1]);
}

static void never_wait_for_the_peer(void **state UNUSED)
{
	const struct iovec part = { &(char){ 0 }, 1 };
	struct message_fds fds;
	int line[2];
	int status;

	assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, line), 0);
	assert_int_equal(message_receive(line[1], &part, 1, &fds), -EAGAIN);
	do
		status = message_send(line[0], &part, 1, NULL);
	while (!status);
	assert_int_equal(status, -EAGAIN);
	close(line[0]);
	while (message_receive(line[1], &part, 1, &fds) == 1)
		assert_int_equal(fds.count, 0);
	assert_int_equal(message_receive(line[1], &part, 1, &fds), 0);
	assert_int_equal(message_send(line[1], &part, 1, NULL), -EPIPE);
	close(line[1]);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arrive_whole_or_not_at_all),
		cmocka_unit_test(never_wait_for_the_peer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
