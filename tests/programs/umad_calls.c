/* Checks the umad and issm devices against what Linux does: umad_calls LID CASE...
 * LID is that of a port on which the case "serve" runs. Prints "ok CASE" for each. */
#include "cases.h"

#include <fcntl.h>
#include <infiniband/umad.h>
#include <infiniband/umad_types.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define PATIENCE_MS 30000
#define CLASS 0x31 /* a vendor's, with RMPP */
#define PLAIN_CLASS 0x09
#define OUI 0x123456
#define MAD_BYTES 256
#define HEADERS_BYTES 40
#define OLD_HEADER_BYTES 56
#define LONGEST (3 << 20)
#define IS_SM 2
#define THREADS 4

/* What the server does with a request. It answers with the same data. */
enum attribute {
	ECHO = 0x10,
	IGNORE,
	ECHO_THIRD_TRY
};

struct client {
	int fd;
	uint32_t agent;
	struct ib_user_mad *message;
	struct umad_vendor_packet *mad;
	uint8_t *data;
};

static int server_lid;

static struct client open_client(uint64_t methods)
{
	struct umad_reg_attr wanted = { .mgmt_class = CLASS,
					.mgmt_class_version = 1,
					.method_mask = { methods },
					.oui = OUI,
					.rmpp_version = 1 };
	struct client client = { .fd = umad_open_port(NULL, 0) };

	EQUAL(client.fd >= 0, true);
	EQUAL(umad_register2(client.fd, &wanted, &client.agent), 0);
	client.message = calloc(1, umad_size() + LONGEST);
	client.mad = umad_get_mad(client.message);
	client.data = (uint8_t *)client.mad + HEADERS_BYTES;
	return client;
}

static void close_client(struct client *client)
{
	umad_close_port(client->fd);
	free(client->message);
}

static uint8_t pattern(uint32_t id, int at)
{
	return (uint8_t)(id + (uint32_t)(at + at / 251));
}

static void compose(struct client *client, enum attribute attribute, uint32_t id, int length)
{
	memset(client->message, 0, umad_size() + MAD_BYTES);
	client->mad->mad_hdr = (struct umad_hdr){ .base_version = 1,
						  .mgmt_class = CLASS,
						  .class_version = 1,
						  .method = UMAD_METHOD_GET,
						  .tid = htobe64(id),
						  .attr_id = htobe16(attribute) };
	if (length != MAD_BYTES)
		client->mad->rmpp_hdr = (struct umad_rmpp_hdr){
			.rmpp_version = 1, .rmpp_type = 1, .rmpp_rtime_flags = UMAD_RMPP_FLAG_ACTIVE
		};
	memcpy(client->mad->oui, (uint8_t[]){ 0x12, 0x34, 0x56 }, sizeof(client->mad->oui));
	for (int at = 0; at < length - HEADERS_BYTES; at++)
		client->data[at] = pattern(id, at);
	umad_set_addr(client->message, server_lid, 1, 0, (int)UMAD_QKEY);
}

static int post(struct client *client, int length, int timeout_ms, int retries)
{
	return umad_send(client->fd, (int)client->agent, client->message, length, timeout_ms,
			 retries);
}

static void ask(struct client *client, uint32_t id, int length)
{
	compose(client, ECHO, id, length);
	OK(post(client, length, PATIENCE_MS, 0));
}

static int receive(struct client *client)
{
	int length = LONGEST;

	memset(client->mad, 0, MAD_BYTES);
	EQUAL(umad_recv(client->fd, client->message, &length, PATIENCE_MS), client->agent);
	return length;
}

static uint32_t id_of(const struct client *client)
{
	return (uint32_t)be64toh(client->mad->mad_hdr.tid);
}

static void check_echo(const struct client *client, int length)
{
	EQUAL(umad_status(client->message), 0);
	EQUAL(client->mad->mad_hdr.method, UMAD_METHOD_GET_RESP);
	EQUAL(be16toh(client->message->addr.lid), server_lid);
	for (int at = 0; at < length - HEADERS_BYTES; at++)
		EQUAL(client->data[at], pattern(id_of(client), at));
}

static void expect_echo(struct client *client, uint32_t id, int length)
{
	memset(client->data, 0, (size_t)length - HEADERS_BYTES);
	EQUAL(receive(client), length);
	EQUAL(id_of(client), id);
	check_echo(client, length);
}

/* Until standard input ends. */
static void serve(void)
{
	struct client server = open_client(1 << UMAD_METHOD_GET);
	struct pollfd wanted[] = { { STDIN_FILENO, POLLIN, 0 }, { server.fd, POLLIN, 0 } };
	uint32_t tries = 0;

	puts("serving");
	while (poll(wanted, 2, -1) > 0 && !wanted[0].revents) {
		const int length = receive(&server);
		const uint16_t attribute = be16toh(server.mad->mad_hdr.attr_id);

		if (attribute == IGNORE || (attribute == ECHO_THIRD_TRY && ++tries % 3))
			continue;
		server.mad->mad_hdr.method = UMAD_METHOD_GET_RESP;
		OK(post(&server, length, 0, 0));
	}
	close_client(&server);
}

static void echo(void)
{
	struct client client = open_client(0);

	for (uint32_t id = 1; id <= 20; id++) {
		ask(&client, id, MAD_BYTES);
		expect_echo(&client, id, MAD_BYTES);
	}
	close_client(&client);
}

static void stay(void)
{
	struct client client = open_client(0);

	puts("staying");
	EQUAL(getchar(), EOF);
	ask(&client, 1, 1000);
	expect_echo(&client, 1, 1000);
	close_client(&client);
}

static void agents(void)
{
	struct client client = open_client(1 << UMAD_METHOD_SET);
	struct umad_reg_attr wanted = { .mgmt_class = CLASS,
					.mgmt_class_version = 1,
					.method_mask = { 1 << UMAD_METHOD_SET },
					.oui = OUI };
	uint32_t id;

	EQUAL(umad_register2(client.fd, &wanted, &id), EINVAL);
	OK(umad_unregister(client.fd, (int)client.agent));
	FAILS(umad_unregister(client.fd, (int)client.agent), EINVAL);
	compose(&client, ECHO, 1, MAD_BYTES);
	FAILS(post(&client, MAD_BYTES, 0, 0), EINVAL);
	EQUAL(umad_register2(client.fd, &wanted, &id), 0);
	wanted.flags = UINT32_MAX;
	EQUAL(umad_register2(client.fd, &wanted, &id), EINVAL);
	/* The library hides which flags the device knows. They come back in the fourth word. */
	uint32_t request[10] = { [1] = 1, [3] = UINT32_MAX };

	FAILS(ioctl(client.fd, _IOWR(IB_IOCTL_MAGIC, 4, uint32_t[10]), request), EINVAL);
	EQUAL(request[3], UMAD_USER_RMPP);
	for (int next = 1; next < UMAD_CA_MAX_AGENTS; next++)
		EQUAL(umad_register(client.fd, UMAD_CLASS_PERF_MGMT, 1, 0, NULL), next);
	FAILS(umad_register(client.fd, UMAD_CLASS_PERF_MGMT, 1, 0, NULL) < 0, ENOMEM);
	FAILS(ioctl(client.fd, IB_USER_MAD_ENABLE_PKEY), EINVAL);
	FAILS(ioctl(client.fd, FIONREAD, &id), ENOTTY);
	close_client(&client);
}

static void bad_calls(void)
{
	struct client client = open_client(0);

	FAILS(read(client.fd, client.message, umad_size() + MAD_BYTES) < 0, EAGAIN);
	FAILS(read(client.fd, client.message, umad_size() - 1) < 0, EINVAL);
	compose(&client, IGNORE, 7, MAD_BYTES);
	FAILS(post(&client, 35, 0, 0), EINVAL);
	FAILS(post(&client, MAD_BYTES + 1, 0, 0), EINVAL);
	compose(&client, IGNORE, 8, MAD_BYTES);
	OK(post(&client, MAD_BYTES, PATIENCE_MS, 0));
	FAILS(post(&client, MAD_BYTES, PATIENCE_MS, 0), EINVAL);
	ask(&client, 9, MAD_BYTES);
	OK(umad_poll(client.fd, PATIENCE_MS));
	FAILS(read(client.fd, client.message, umad_size() + MAD_BYTES - 1) < 0, EINVAL);
	expect_echo(&client, 9, MAD_BYTES);
	close_client(&client);
}

static long now_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void time_outs(void)
{
	struct client client = open_client(0);
	const long start_ms = now_ms();

	compose(&client, IGNORE, 5, MAD_BYTES);
	OK(post(&client, MAD_BYTES, 20, 2));
	EQUAL(receive(&client), sizeof(struct umad_hdr));
	EQUAL(now_ms() - start_ms >= 59, true);
	EQUAL(umad_status(client.message), ETIMEDOUT);
	EQUAL(id_of(&client), 5);
	EQUAL(client.mad->mad_hdr.method, UMAD_METHOD_GET);
	EQUAL(be16toh(client.message->addr.lid), server_lid);

	compose(&client, ECHO_THIRD_TRY, 5, MAD_BYTES);
	OK(post(&client, MAD_BYTES, 20, 1000));
	expect_echo(&client, 5, MAD_BYTES);
	close_client(&client);
}

static void long_messages(void)
{
	static const int lengths[] = { 41, 255, 257, 472, 473, 61376, 61377, 122816, LONGEST };
	struct client client = open_client(0);

	for (uint32_t i = 0; i < sizeof(lengths) / sizeof(lengths[0]); i++) {
		ask(&client, i, lengths[i]);
		expect_echo(&client, i, lengths[i]);
	}
	close_client(&client);
}

/* The message keeps its place in front of a later one. */
static void small_buffer(void)
{
	struct client client = open_client(0);

	ask(&client, 1, 5000);
	OK(umad_poll(client.fd, PATIENCE_MS));
	ask(&client, 2, MAD_BYTES);
	for (int room = MAD_BYTES; room < 5000; room += 4743) {
		int length = room;

		EQUAL(umad_recv(client.fd, client.message, &length, 0), -ENOSPC);
		EQUAL(length, 5000);
		EQUAL(id_of(&client), 1);
		check_echo(&client, MAD_BYTES);
	}
	expect_echo(&client, 1, 5000);
	expect_echo(&client, 2, MAD_BYTES);
	close_client(&client);
}

/* Far more than a socket holds, in both directions. */
static void flood(void)
{
	struct client client = open_client(0);

	for (uint32_t id = 1; id <= 5000; id++)
		ask(&client, id, MAD_BYTES);
	for (uint32_t id = 1; id <= 5000; id++)
		expect_echo(&client, id, MAD_BYTES);
	close_client(&client);
}

/* Gets any thread's answers, and waits for them in read. */
static void *converse(void *shared)
{
	static _Atomic uint32_t last_id;
	struct client own = open_client(0);
	const int own_fd = own.fd;

	own.fd = *(int *)shared;
	for (int i = 0; i < 100; i++) {
		ask(&own, ++last_id, i % 10 ? MAD_BYTES : 70000);

		const ssize_t bytes = read(own.fd, own.message, umad_size() + LONGEST);

		EQUAL(bytes, own.message->length);
		check_echo(&own, (int)((size_t)bytes - umad_size()));
	}
	own.fd = own_fd;
	close_client(&own);
	return NULL;
}

static void threads(void)
{
	struct client client = open_client(0);
	pthread_t running[THREADS];

	OK(fcntl(client.fd, F_SETFL, 0));
	for (int i = 0; i < THREADS; i++)
		EQUAL(pthread_create(&running[i], NULL, converse, &client.fd), 0);
	for (int i = 0; i < THREADS; i++)
		EQUAL(pthread_join(running[i], NULL), 0);
	close_client(&client);
}

static void *register_until(void *is_done)
{
	const int fd = umad_open_port(NULL, 0);

	while (!*(_Atomic bool *)is_done)
		EQUAL(umad_unregister(fd, umad_register(fd, PLAIN_CLASS, 1, 0, NULL)), 0);
	umad_close_port(fd);
	return NULL;
}

/* A child must not inherit a lock that another thread held. */
static void forks(void)
{
	_Atomic bool is_done = false;
	pthread_t other;

	EQUAL(pthread_create(&other, NULL, register_until, &is_done), 0);
	for (int i = 0; i < 30; i++) {
		int status;
		const pid_t child = fork();

		if (!child) {
			alarm(PATIENCE_MS / 1000);
			_exit(open_client(0).fd < 0);
		}
		EQUAL(waitpid(child, &status, 0), child);
		EQUAL(status, 0);
	}
	is_done = true;
	EQUAL(pthread_join(other, NULL), 0);
}

/* Without ENABLE_PKEY, the datagram follows the header eight bytes earlier. */
static void old_header(void)
{
	struct client model = open_client(0);
	const int fd = open("/dev/infiniband/umad0", O_RDWR);
	uint8_t bytes[OLD_HEADER_BYTES + MAD_BYTES + 8];

	compose(&model, ECHO, 3, MAD_BYTES);
	EQUAL(umad_register_oui(fd, CLASS, 0, model.mad->oui, NULL), 0);
	model.message->timeout_ms = PATIENCE_MS;
	memcpy(bytes, model.message, OLD_HEADER_BYTES);
	memcpy(bytes + OLD_HEADER_BYTES, model.mad, MAD_BYTES);
	EQUAL(write(fd, bytes, OLD_HEADER_BYTES + MAD_BYTES), OLD_HEADER_BYTES + MAD_BYTES);
	EQUAL(read(fd, bytes, sizeof(bytes)), OLD_HEADER_BYTES + MAD_BYTES);
	memcpy(model.message, bytes, OLD_HEADER_BYTES);
	memcpy(model.mad, bytes + OLD_HEADER_BYTES, MAD_BYTES);
	check_echo(&model, MAD_BYTES);
	OK(close(fd));
	close_client(&model);
}

static bool is_sm(void)
{
	umad_port_t port;

	EQUAL(umad_get_port(NULL, 0, &port), 0);
	umad_release_port(&port);
	return be32toh(port.capmask) & IS_SM;
}

static void interrupt(int signal_number)
{
	(void)signal_number;
}

static void issm(void)
{
	char path[256];
	int ready[2];

	EQUAL(umad_get_issm_path(NULL, 0, path, sizeof(path)), 0);
	EQUAL(is_sm(), false);
	OK(pipe(ready));

	const pid_t holder = fork();

	if (!holder) {
		EQUAL(open(path, O_RDONLY | O_NONBLOCK) >= 0, true);
		EQUAL(write(ready[1], "", 1), 1);
		pause();
	}
	OK(close(ready[1]));
	EQUAL(read(ready[0], &(char){ 0 }, 1), 1);
	EQUAL(is_sm(), true);
	FAILS(open(path, O_RDWR | O_NONBLOCK) < 0, EAGAIN);
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = interrupt }, NULL));
	ualarm(20000, 20000);
	FAILS(open(path, O_RDWR) < 0, EINTR);
	ualarm(0, 0);
	if (!fork()) {
		usleep(50000);
		_exit(kill(holder, SIGKILL));
	}

	const int fd = open(path, O_RDWR);

	EQUAL(fd >= 0, true);
	EQUAL(is_sm(), true);
	OK(close(fd));
	EQUAL(is_sm(), false);
	while (wait(NULL) > 0)
		continue;
}

static const struct test_case cases[] = {
	CASE(serve),	 CASE(echo),	      CASE(stay),	  CASE(agents), CASE(bad_calls),
	CASE(time_outs), CASE(long_messages), CASE(small_buffer), CASE(flood),	CASE(threads),
	CASE(forks),	 CASE(old_header),    CASE(issm),	  { 0 }
};

int main(int argc, char **argv)
{
	if (argc < 3) {
		(void)fputs("usage: umad_calls LID CASE...\n", stderr);
		return 2;
	}
	server_lid = (int)strtol(argv[1], NULL, 0);
	return run_cases(cases, argv + 2);
}
