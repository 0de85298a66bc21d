/* pair.h: the arguments and buffers of the matrix's pairs of processes, which meet on a TCP port of
 * `lo`.
 * Usage: PROGRAM server|client PORT WAY OPERATION BYTES latency|stream poll|events QUEUE_PAIRS */
#pragma once

#include "rounds.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <unistd.h>

#define MOST_QPS 64
#define GRH_BYTES 40
#define PATIENCE_S 15

static bool is_client, uses_events;
static enum operation operation;
static uint32_t bytes, window, qp_count;

/* One buffer begins at `outgoing`, and its second half is `incoming`. */
static uint8_t *outgoing, *incoming;
static size_t buffer_bytes;

static struct sockaddr_in meeting_place;
static int tcp_listener, side_channel;
/* Middleware answers its peer only while this is called. May be NULL. */
static void (*while_waiting)(void);

/* Returns WAY, which is the program's own. */
static inline char *pair_parse(int argc, char **argv)
{
	if (argc != 9)
		errx(2, "expected eight arguments; the usage heads bench/programs/pair.h");
	is_client = parse_choice(argv[1], (const char *[]){ "server", "client", NULL });
	meeting_place = (struct sockaddr_in){ .sin_family = AF_INET,
					      .sin_port = htons((uint16_t)parse_number(argv[2], 1)),
					      .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	operation = parse_operation(argv[4]);
	bytes = parse_number(argv[5], sizeof(uint64_t));
	window = parse_window(argv[6]);
	uses_events = parse_choice(argv[7], (const char *[]){ "poll", "events", NULL });
	qp_count = parse_number(argv[8], 1);
	if (qp_count > MOST_QPS)
		errx(2, "there can be at most %d queue pairs", MOST_QPS);
	return argv[3];
}

static inline int connect_by_tcp(void)
{
	const int fd =
		is_client ? socket(AF_INET, SOCK_STREAM, 0) : accept(tcp_listener, NULL, NULL);

	require(fd >= 0 && (!is_client ||
			    !connect(fd, (struct sockaddr *)&meeting_place, sizeof(meeting_place))),
		"connect by TCP");
	return fd;
}

static inline void pair_meet(void)
{
	const size_t page = (size_t)getpagesize();
	const size_t half = (bytes + GRH_BYTES + page - 1) / page * page;

	/* A lost datagram would leave both sides waiting. */
	alarm(PATIENCE_S);
	buffer_bytes = 2 * half;
	outgoing = aligned_alloc(page, buffer_bytes);
	require(outgoing, "allocate");
	memset(outgoing, 1, buffer_bytes);
	incoming = outgoing + half;
	if (!is_client) {
		tcp_listener = socket(AF_INET, SOCK_STREAM, 0);
		require(tcp_listener >= 0 &&
				!bind(tcp_listener, (struct sockaddr *)&meeting_place,
				      sizeof(meeting_place)) &&
				!listen(tcp_listener, 1),
			"listen by TCP");
	}
	side_channel = connect_by_tcp();
	setsockopt(side_channel, IPPROTO_TCP, TCP_NODELAY, &(int){ 1 }, sizeof(int));
}

static inline void swap(const void *ours, void *theirs, size_t length)
{
	require(send(side_channel, ours, length, 0) == (ssize_t)length, "talk to the other side");
	while (while_waiting && !poll(&(struct pollfd){ side_channel, POLLIN, 0 }, 1, 0))
		while_waiting();
	require(recv(side_channel, theirs, length, MSG_WAITALL) == (ssize_t)length,
		"hear from the other side");
}

static inline uint32_t agree(uint32_t count)
{
	uint32_t theirs;

	swap(&count, &theirs, sizeof(count));
	return is_client ? count : theirs;
}
