/* Runs the named cases on libfabric's usnic provider. */
#include "datagram_endpoint.h"
#include "stalled_move.h"

#include <limits.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <unistd.h>

#define PIECES 3
#define PIECE_BYTES ((size_t)400)
#define PIECE_STRIDE 500
#define UNTOUCHED 0xff

static struct endpoint sender, receiver;
static fi_addr_t target;

static uint8_t pattern(size_t message, size_t offset)
{
	return (uint8_t)((message * 7 + offset) % 251);
}

static void send_pattern(size_t message, size_t length)
{
	for (size_t i = 0; i < length; i++)
		sender.buffers.out[i] = pattern(message, i);
	post_send(&sender, target, length);
	await_success(sender.sent);
}

static void expect_pattern(size_t message, size_t length)
{
	EQUAL(await_success(receiver.received).len, length);
	for (size_t i = 0; i < length; i++)
		EQUAL(receiver.buffers.in[i], pattern(message, i));
}

static void pass_one(size_t message, size_t length)
{
	post_receive(&receiver, BUFFER_BYTES);
	send_pattern(message, length);
	expect_pattern(message, length);
}

static void post_pieces(uintptr_t context)
{
	struct iovec pieces[PIECES];
	void *descriptors[PIECES];

	for (size_t i = 0; i < PIECES; i++) {
		pieces[i] = (struct iovec){ receiver.buffers.in + i * PIECE_STRIDE, PIECE_BYTES };
		descriptors[i] = receiver.descriptor;
	}
	EQUAL(fi_recvv(receiver.ep, pieces, descriptors, PIECES, FI_ADDR_UNSPEC, (void *)context),
	      0);
}

static void scatter_one(size_t message, size_t length)
{
	memset(receiver.buffers.in, UNTOUCHED, BUFFER_BYTES);
	post_pieces(message);
	send_pattern(message, length);

	const struct fi_cq_msg_entry entry = await_success(receiver.received);

	EQUAL(entry.len, length);
	EQUAL(entry.op_context, message);
	for (size_t at = 0; at < BUFFER_BYTES; at++) {
		const size_t offset = at / PIECE_STRIDE * PIECE_BYTES + at % PIECE_STRIDE;
		const bool is_filled = at % PIECE_STRIDE < PIECE_BYTES && offset < length;

		EQUAL(receiver.buffers.in[at], is_filled ? pattern(message, offset) : UNTOUCHED);
	}
}

static void scatter(void)
{
	const size_t lengths[] = { 18, 399, 400, 401, 800, 1199, 1200, 19 };

	for (size_t i = 0; i < sizeof(lengths) / sizeof(*lengths); i++)
		scatter_one(i + 1, lengths[i]);
}

static void sizes(void)
{
	pass_one(1, 0);
	pass_one(2, 1);
	pass_one(3, receiver.info->ep_attr->max_msg_size);
}

/* The calls that wrap these two are deprecated, but nothing else tells a provider's credits. */
static ssize_t receive_credits(void)
{
	return receiver.ep->ops->rx_size_left(receiver.ep);
}

static ssize_t send_credits(void)
{
	return sender.ep->ops->tx_size_left(sender.ep);
}

/* The first receive takes fewer descriptors, so a later one straddles the ring's end. */
static void wrap(void)
{
	const size_t count =
		(size_t)(PIECES + 1) * (size_t)send_credits() + 2 * (size_t)receive_credits();

	pass_one(0, 100);
	for (size_t message = 1; message <= count; message++)
		scatter_one(message, 18 + message * 37 % (PIECES * PIECE_BYTES - 18));
}

static void credits(void)
{
	const ssize_t receives = receive_credits(), sends = send_credits();
	uintptr_t posted = 0, sent = 0;

	while (receive_credits() > 0)
		post_pieces(++posted);
	EQUAL(posted, receives);
	for (uintptr_t done = 0; done < posted;) {
		for (; sent < posted && send_credits() > 0; sent++)
			post_send(&sender, target, PIECES * PIECE_BYTES);
		for (; done < sent; done++) {
			await_success(sender.sent);
			EQUAL(await_success(receiver.received).op_context, done + 1);
		}
	}
	EQUAL(receive_credits(), receives);
	for (sent = 0; send_credits() > 0; sent++)
		post_send(&sender, target, 100);
	EQUAL(sent >= (uintptr_t)sends, true);
	while (sent--)
		await_success(sender.sent);
	EQUAL(send_credits(), sends);
}

static long count_drops(void)
{
	char path[PATH_MAX], text[32];

	(void)snprintf(path, sizeof(path),
		       "/sys/class/infiniband/%s/ports/1/hw_counters/out_of_buffer",
		       receiver.info->domain_attr->name);

	FILE *file = fopen(path, "re");

	OK(!file || !fgets(text, sizeof(text), file));
	(void)fclose(file);
	return strtol(text, NULL, 10);
}

static void drop(void)
{
	const long before = count_drops();
	const double deadline_s = now_s() + PATIENCE_S;

	send_pattern(1, 100);
	while (count_drops() == before && now_s() < deadline_s)
		usleep(1000);
	pass_one(2, 200);
	EQUAL(count_drops(), before + 1);
}

static void truncation(void)
{
	struct fi_cq_msg_entry entry;
	struct fi_cq_err_entry error = { 0 };

	memset(receiver.buffers.in, UNTOUCHED, BUFFER_BYTES);
	post_receive(&receiver, 100);
	send_pattern(1, 101);
	EQUAL(await_entry(receiver.received, &entry), -FI_EAVAIL);
	EQUAL(fi_cq_readerr(receiver.received, &error, 0), 1);
	EQUAL(error.err, FI_ETRUNC);
	EQUAL(error.op_context, &receiver);
	EQUAL(receiver.buffers.in[100], UNTOUCHED);
	pass_one(2, 101);
}

/* A datagram arrives while its buffer is on the move, and leaves once that has been replaced. */
static void pinned(void)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS;
	const size_t length = 1200; /* more than the provider copies by itself */
	uint8_t *memory = mmap(NULL, length, PROT_READ | PROT_WRITE, flags, -1, 0);
	struct stall stall;
	struct fid_mr *mr;

	EQUAL(fi_mr_reg(receiver.domain, memory, length, FI_SEND | FI_RECV, 0, 0, 0, &mr, NULL), 0);
	EQUAL(fi_recv(receiver.ep, memory, length, fi_mr_desc(mr), FI_ADDR_UNSPEC, NULL), 0);
	stall_begin(&stall, memory, length);
	send_pattern(1, length);
	usleep(50000);
	stall_end(&stall);
	await_success(receiver.received);
	EQUAL(mmap(memory, length, PROT_READ | PROT_WRITE, flags | MAP_FIXED, -1, 0), memory);
	post_receive(&receiver, BUFFER_BYTES);
	EQUAL(fi_send(receiver.ep, memory, length, fi_mr_desc(mr),
		      endpoint_meet(&receiver, &receiver.address), NULL),
	      0);
	await_success(receiver.sent);
	expect_pattern(1, length);
	EQUAL(fi_close(&mr->fid), 0);
}

/* A poster knows few regions, and leaves a frame for another to the service. So a burst keeps
 * changing paths, and must stay in order. */
static void regions(void)
{
	enum {
		REGIONS = 100,
		BURST = 40,
		BYTES = 64
	};
	const size_t page = (size_t)getpagesize();
	uint8_t *pages = mmap(NULL, REGIONS * page, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct fid_mr *mrs[REGIONS];

	for (size_t i = 0; i < REGIONS; i++)
		EQUAL(fi_mr_reg(receiver.domain, pages + i * page, page, FI_RECV, 0, 0, 0, &mrs[i],
				NULL),
		      0);
	for (size_t round = 0; round < 200; round++) {
		for (size_t i = 0; i < BURST; i++) {
			const size_t region = i % 8 ? 0 : (round * BURST + i) / 8 % REGIONS;
			uint8_t *buffer = pages + region * page + i * BYTES;

			EQUAL(fi_recv(receiver.ep, buffer, BYTES, fi_mr_desc(mrs[region]),
				      FI_ADDR_UNSPEC, buffer),
			      0);
		}
		for (size_t i = 0; i < BURST; i++) {
			sender.buffers.out[0] = pattern(round, i);
			EQUAL(fi_inject(sender.ep, sender.buffers.out, BYTES, target), 0);
			if (round % 4 == 0)
				usleep(1);
		}
		for (size_t i = 0; i < BURST; i++)
			EQUAL(*(uint8_t *)await_success(receiver.received).op_context,
			      pattern(round, i));
		pass_one(round, BYTES); /* its completion returns the credits */
	}
	for (size_t i = 0; i < REGIONS; i++)
		EQUAL(fi_close(&mrs[i]->fid), 0);
}

/* Stdin names a peer, and then has words to send to it. "?" prints the next datagram. */
static void converse(void)
{
	char word[BUFFER_BYTES];

	for (int i = 0; i < 16; i++)
		post_receive(&receiver, BUFFER_BYTES);

	const fi_addr_t peer = endpoint_introduce(&receiver, stdout, stdin);

	while (scanf("%1400s", word) == 1) {
		if (strcmp(word, "?") == 0) {
			const size_t length = await_success(receiver.received).len;

			printf("got %.*s\n", (int)length, (const char *)receiver.buffers.in);
		} else {
			memcpy(receiver.buffers.out, word, strlen(word) + 1);
			post_send(&receiver, peer, strlen(word));
			await_success(receiver.sent);
		}
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(scatter), CASE(sizes),	CASE(wrap),
						  CASE(credits), CASE(drop),	CASE(truncation),
						  CASE(pinned),	 CASE(regions), CASE(converse),
						  { 0 } };

	EQUAL(argc, 2);
	endpoint_open(&sender, "usnic", NULL);
	endpoint_open(&receiver, "usnic", NULL);
	target = endpoint_meet(&sender, &receiver.address);
	run_cases(cases, argv + 1);
	endpoint_close(&receiver);
	endpoint_close(&sender);
	return 0;
}
