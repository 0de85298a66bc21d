/* bare_dialogue.c: the system calls that a wire needs for a ping-pong of small sends, with no
 * headers, CRC or checks. Each end spins. It reads its payload, sends that and an ACK as one
 * segmented message, and writes what it receives. The kernel makes both copies, since a program may
 * have protected its registered pages.
 * Usage: bare_dialogue ITERATIONS SERVER_CPU CLIENT_CPU */
#include "loopback.h"

#include <fcntl.h>
#include <netinet/udp.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#define SEND_BYTES 24
#define ACK_BYTES 20

static char program_memory[8], packets[SEND_BYTES + ACK_BYTES];

static void post(int fd, const struct sockaddr_in *to, int memory)
{
	require(pread(memory, packets, sizeof(program_memory), (off_t)program_memory) > 0, "read");
	send_datagram(fd, to, packets, sizeof(packets));
}

static void await(int fd, int memory)
{
	while (recv(fd, packets, sizeof(packets), MSG_DONTWAIT) < 0)
		continue;
	require(pwrite(memory, packets, sizeof(program_memory), (off_t)program_memory) > 0,
		"write");
}

static int open_segmenting(struct sockaddr_in *address)
{
	const int fd = open_socket(address);

	require(setsockopt(fd, SOL_UDP, UDP_GRO, &(int){ 1 }, sizeof(int)) == 0 &&
			setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){ SEND_BYTES }, sizeof(int)) ==
				0,
		"set a socket's option");
	return fd;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		errx(2, "usage: bare_dialogue ITERATIONS SERVER_CPU CLIENT_CPU");

	struct sockaddr_in server_address, client_address;
	const uint32_t iterations = parse_number(argv[1], 1);
	const int server = open_segmenting(&server_address);
	const int client = open_segmenting(&client_address);
	double *round_trips_ns = calloc(iterations, sizeof(double));
	const pid_t child = fork();
	const int memory = open("/proc/self/mem", O_RDWR);

	require(round_trips_ns && child >= 0 && memory >= 0, "start the server");
	pin(parse_number(argv[child ? 3 : 2], 0));
	for (uint32_t i = 0; i < iterations; i++) {
		const double start_ns = now_ns();

		if (child) {
			post(client, &server_address, memory);
			await(client, memory);
		} else {
			await(server, memory);
			post(server, &client_address, memory);
		}
		round_trips_ns[i] = now_ns() - start_ns;
	}
	if (child) {
		waitpid(child, NULL, 0);
		printf("latency_us %f\n", median(round_trips_ns, iterations) / 2000);
	}
	free(round_trips_ns);
	return 0;
}
