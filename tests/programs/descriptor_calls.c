/* What a program may do to its descriptors, its root and its user around open devices:
 * descriptor_calls CASE... Prints "ok CASE" for each. */
#include "cases.h"
#include "rc_connect.h"

#include <arpa/inet.h>
#include <dirent.h>
#include <fcntl.h>
#include <infiniband/umad.h>
#include <linux/netlink.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof(*(array)))
#define REFUSED(call, code) FAILS((call) < 0, code)
#define HIDDEN_MAX 16
#define FIRST_HIDDEN 512 /* the program's own descriptors stay below */
#define THREADS 24
#define NOBODY 65534
#define PAGE 4096

struct end {
	struct ibv_context *context;
	struct ibv_comp_channel *channel;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
};

struct card {
	uint32_t qpn, rkey;
};

static struct end own;
static struct card peer;
static uint64_t words[2]; /* at the same address in the peer */
static _Atomic bool is_over;

static struct ibv_context *open_context(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	need(list && list[0], "ibv_get_device_list");

	struct ibv_context *context = ibv_open_device(list[0]);

	need(context != NULL, "ibv_open_device");
	ibv_free_device_list(list);
	return context;
}

static struct card open_end(void)
{
	own.context = open_context();
	own.channel = ibv_create_comp_channel(own.context);
	own.pd = ibv_alloc_pd(own.context);
	own.cq = ibv_create_cq(own.context, 16, NULL, own.channel, 0);
	need(own.channel && own.pd && own.cq, "making objects");
	own.mr = ibv_reg_mr(own.pd, words, sizeof(words), ACCESS);
	own.qp = ibv_create_qp(own.pd, &(struct ibv_qp_init_attr){ .send_cq = own.cq,
								   .recv_cq = own.cq,
								   .cap = { 4, 4, 1, 1, 0 },
								   .qp_type = IBV_QPT_RC,
								   .sq_sig_all = 1 });
	need(own.mr && own.qp, "making a queue pair");
	return (struct card){ own.qp->qp_num, own.mr->rkey };
}

/* The peer is another process, which ends when this one does. */
static void connect_to_peer(void)
{
	int ends[2];
	char byte = 0;

	OK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends));

	const bool is_peer = !fork();
	const int fd = ends[is_peer];
	const struct card card = open_end();

	close(ends[!is_peer]);
	EQUAL(write(fd, &card, sizeof(card)), sizeof(card));
	EQUAL(read(fd, &peer, sizeof(peer)), sizeof(peer));
	connect_to(own.qp, peer.qpn, 18, 7);
	if (is_peer) {
		EQUAL(write(fd, &byte, 1), 1);
		_exit((int)read(fd, &byte, 1));
	}
	EQUAL(read(fd, &byte, 1), 1);
}

static int post(enum ibv_wr_opcode opcode, uint64_t *local)
{
	struct ibv_sge sge = { (uintptr_t)local, sizeof(*local), own.mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .wr.rdma = { (uintptr_t)words, peer.rkey } };
	struct ibv_send_wr *bad;

	return ibv_post_send(own.qp, &wr, &bad);
}

static void transfer(enum ibv_wr_opcode opcode, uint64_t *local)
{
	struct ibv_cq *cq;
	struct ibv_wc wc;
	void *unused;

	EQUAL(ibv_req_notify_cq(own.cq, 0), 0);
	EQUAL(post(opcode, local), 0);
	do {
		OK(ibv_get_cq_event(own.channel, &cq, &unused));
		ibv_ack_cq_events(cq, 1);
	} while (!ibv_poll_cq(own.cq, 1, &wc));
	EQUAL(wc.status, IBV_WC_SUCCESS);
}

/* Uses the leases of the peer's memory and of the completion channel. */
static void exchange_data(void)
{
	for (int round = 0; round < 3; round++) {
		words[0]++;
		transfer(IBV_WR_RDMA_WRITE, &words[0]);
		transfer(IBV_WR_RDMA_READ, &words[1]);
		EQUAL(words[1], words[0]);
	}
}

static void use_commands(void)
{
	static char buffer[16 * PAGE];
	struct ibv_mr *mr = ibv_reg_mr(own.pd, buffer, sizeof(buffer), IBV_ACCESS_LOCAL_WRITE);
	struct ibv_cq *cq = ibv_create_cq(own.context, 4, NULL, NULL, 0);

	need(mr && cq, "a command");
	EQUAL(ibv_destroy_cq(cq), 0);
	EQUAL(ibv_dereg_mr(mr), 0);
}

static void await_child(pid_t child)
{
	int status = -1;

	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
}

static void start_threads(pthread_t *threads, size_t count, void *(*work)(void *), void *argument)
{
	for (size_t i = 0; i < count; i++)
		EQUAL(pthread_create(&threads[i], NULL, work, argument), 0);
}

static void join_threads(const pthread_t *threads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		EQUAL(pthread_join(threads[i], NULL), 0);
}

static void *command_until_over(void *unused)
{
	do
		use_commands();
	while (!is_over);
	return unused;
}

static void *exchange_until_over(void *unused)
{
	do
		exchange_data();
	while (!is_over);
	return unused;
}

/* `hidden` has room for HIDDEN_MAX. */
static int list_hidden(int *hidden)
{
	DIR *listing = opendir("/proc/self/fd");
	int count = 0;

	need(listing != NULL, "opendir");
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const int fd = (int)strtol(entry->d_name, NULL, 10);

		if (fd < FIRST_HIDDEN)
			continue;
		EQUAL(count < HIDDEN_MAX, true);
		hidden[count++] = fd;
	}
	closedir(listing);
	return count;
}

static int new_file(void)
{
	const int fd = memfd_create("bystander", 0);

	need(fd >= 0, "memfd_create");
	return fd;
}

static off_t size_of(int fd)
{
	struct stat status;

	OK(fstat(fd, &status));
	EQUAL(S_ISREG(status.st_mode), true);
	return status.st_size;
}

/* Confinement. */

struct devices {
	struct rdma_event_channel *events;
	int umad;
};

static void resolve_own_address(struct rdma_cm_id *id)
{
	struct sockaddr_in address = { AF_INET, .sin_addr = { htonl(INADDR_LOOPBACK) } };

	OK(rdma_resolve_addr(id, NULL, (struct sockaddr *)&address, 2000));
}

static void *use_every_device(void *argument)
{
	const struct devices *devices = argument;

	for (int round = 0; round < 20; round++) {
		struct rdma_cm_id *id;
		const int agent = umad_register(devices->umad, 0x09, 1, 0, NULL);

		use_commands();
		OK(rdma_create_id(devices->events, &id, NULL, RDMA_PS_TCP));
		OK(rdma_destroy_id(id));
		EQUAL(agent >= 0, true);
		EQUAL(umad_unregister(devices->umad, agent), 0);
	}
	return NULL;
}

static void work_confined(bool changes_root, bool changes_user)
{
	pthread_t threads[THREADS];
	struct rdma_cm_event *event;
	struct rdma_cm_id *id;

	connect_to_peer();

	struct devices devices = { rdma_create_event_channel(), umad_open_port(NULL, 0) };

	need(devices.events && devices.umad >= 0, "opening devices");
	OK(rdma_create_id(devices.events, &id, NULL, RDMA_PS_TCP));
	/* librdmacm opens the adapter when an address first leads to it. */
	resolve_own_address(id);
	OK(rdma_get_cm_event(devices.events, &event) || rdma_ack_cm_event(event));
	if (changes_root)
		OK(chroot(".") || chdir("/"));
	if (changes_user)
		OK(setuid(NOBODY));
	start_threads(threads, THREADS, use_every_device, &devices);
	exchange_data();
	join_threads(threads, THREADS);
	OK(rdma_resolve_route(id, 2000));
	OK(rdma_get_cm_event(devices.events, &event));
	EQUAL(event->event, RDMA_CM_EVENT_ROUTE_RESOLVED);

	const pid_t child = fork();

	if (!child) {
		use_commands();
		_exit(umad_register(devices.umad, 0x09, 1, 0, NULL) < 0);
	}
	await_child(child);
}

static void after_chroot(void)
{
	work_confined(true, false);
}

/* sysfs and the device files are everybody's. */
static void after_setuid(void)
{
	__be16 pkey = 0;

	work_confined(false, true);
	OK(ibv_query_pkey(own.context, 1, 0, &pkey));
	EQUAL(pkey, 0xffff);
	OK(ibv_close_device(open_context()));
}

static void after_both(void)
{
	work_confined(true, true);
}

/* Hidden descriptors. */

static void few_are_hidden(void)
{
	pthread_t threads[THREADS];
	int hidden[HIDDEN_MAX];

	connect_to_peer();
	for (int i = 0; i < 20; i++)
		need(open_context() && rdma_create_event_channel(), "opening devices");
	start_threads(threads, THREADS, command_until_over, NULL);
	for (int look = 0; look < 100; look++) {
		exchange_data();
		EQUAL(list_hidden(hidden) > 0, true);
	}
	is_over = true;
	join_threads(threads, THREADS);
}

static void dup2_onto_hidden(void)
{
	pthread_t threads[4];
	int hidden[HIDDEN_MAX];

	connect_to_peer();

	const int file = new_file();

	start_threads(threads, 3, command_until_over, NULL);
	start_threads(threads + 3, 1, exchange_until_over, NULL);
	for (int round = 0; round < 100; round++) {
		const int count = list_hidden(hidden);

		for (int i = 0; i < count; i++)
			EQUAL(i % 2 ? dup2(file, hidden[i]) : dup3(file, hidden[i], 0), hidden[i]);
		use_commands();
		for (int i = 0; i < count; i++) {
			EQUAL(size_of(hidden[i]), 0);
			OK(close(hidden[i]));
		}
	}
	is_over = true;
	join_threads(threads, COUNT(threads));
}

static void hidden_closed_unseen(void)
{
	int hidden[HIDDEN_MAX];

	connect_to_peer();

	const int file = new_file();

	for (int round = 0; round < 3; round++) {
		exchange_data();

		const int count = list_hidden(hidden);

		for (int i = 0; i < count; i++)
			EQUAL(syscall(SYS_dup3, file, hidden[i], 0), hidden[i]);
		exchange_data();
		use_commands();
		for (int i = 0; i < count; i++) {
			EQUAL(size_of(hidden[i]), 0);
			OK(close(hidden[i]));
		}
	}
}

static _Atomic int parked;

static void park(int number)
{
	parked += number == SIGUSR1;
	while (!is_over)
		poll(NULL, 0, 1);
}

/* It takes no lock of libibverbs, which a parked thread would keep. */
static void *query_until_over(void *unused)
{
	struct ibv_port_attr port;

	do
		EQUAL(ibv_query_port(own.context, 1, &port), 0);
	while (!is_over);
	return unused;
}

static void parked_threads_hold_up_nobody(void)
{
	pthread_t threads[THREADS];
	struct ibv_port_attr port;

	open_end();
	OK(signal(SIGUSR1, park) == SIG_ERR);
	start_threads(threads, THREADS, query_until_over, NULL);
	for (int i = 0; i < THREADS; i++) {
		EQUAL(pthread_kill(threads[i], SIGUSR1), 0);
		while (parked <= i)
			usleep(100);
	}
	EQUAL(ibv_query_port(own.context, 1, &port), 0);
	is_over = true;
	join_threads(threads, THREADS);
}

/* Calls on the descriptors that programs get. */

#define KINDS 7

static void open_each_kind(int fds[KINDS])
{
	fds[0] = own.context->cmd_fd;
	fds[1] = open("/dev/infiniband/rdma_cm", O_RDWR);
	fds[2] = open("/dev/infiniband/umad0", O_RDWR);
	fds[3] = open("/dev/infiniband/issm0", O_RDWR);
	fds[4] = own.context->async_fd;
	fds[5] = own.channel->fd;
	fds[6] = socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA);
	for (int i = 0; i < KINDS; i++)
		need(fds[i] >= 0, "opening a device");
}

static void raw_calls_harm_nothing(void)
{
	static char junk[2 * PAGE];
	const struct iovec part = { memset(junk, 0xff, sizeof(junk)), sizeof(junk) };
	int fds[KINDS];

	connect_to_peer();
	open_each_kind(fds);

	const int file = new_file();

	EQUAL(write(file, junk, sizeof(junk)), sizeof(junk));
	for (int i = 0; i < KINDS; i++) {
		const int fd = fds[i];

		/* A umad descriptor takes raw writes, and the service drops those that are bad. */
		EQUAL(syscall(SYS_write, fd, junk, sizeof(junk)) < 0, i != 2);
		EQUAL(syscall(SYS_writev, fd, &part, 1) < 0, i != 2);
		EQUAL(syscall(SYS_sendfile, fd, file, &(off_t){ 0 }, PAGE) < 0, i != 2);
		REFUSED(syscall(SYS_pwrite64, fd, junk, sizeof(junk), 0), ESPIPE);
		REFUSED(syscall(SYS_pread64, fd, junk, sizeof(junk), 0), ESPIPE);
		REFUSED(syscall(SYS_ftruncate, fd, 0), EINVAL);
		EQUAL(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1L << 40), -1);
		EQUAL(copy_file_range(file, &(off_t){ 0 }, fd, NULL, PAGE, 0), -1);
		EQUAL(syscall(SYS_mmap, NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0), -1);
	}
	REFUSED(syscall(SYS_read, fds[0], junk, sizeof(junk)), EINVAL);
	OK(syscall(SYS_shutdown, fds[0], SHUT_RDWR));
	exchange_data();
	use_commands();
}

static void devices_answer_as_linux(void)
{
	char junk[64];
	const struct iovec part = { memset(junk, 0xff, sizeof(junk)), sizeof(junk) };
	int fds[KINDS], ends[2];

	connect_to_peer();
	open_each_kind(fds);
	OK(pipe(ends));
	EQUAL(write(ends[1], junk, sizeof(junk)), sizeof(junk));

	const int file = new_file();

	EQUAL(write(file, junk, sizeof(junk)), sizeof(junk));
	for (int i = 0; i < 4; i++) {
		const int fd = fds[i];

		EQUAL(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDWR);
		REFUSED(writev(fd, &part, 1), EINVAL);
		REFUSED(pwritev2(fd, &part, 1, -1, 0), EINVAL);
		REFUSED(readv(fd, &(struct iovec){ junk, 1 }, 1), EINVAL);
		REFUSED(sendfile(fd, file, &(off_t){ 0 }, sizeof(junk)), EINVAL);
		REFUSED(splice(ends[0], NULL, fd, NULL, sizeof(junk), 0), EINVAL);
		REFUSED(send(fd, junk, sizeof(junk), 0), ENOTSOCK);
		REFUSED(shutdown(fd, SHUT_RDWR), ENOTSOCK);
		REFUSED(accept(fd, NULL, NULL), ENOTSOCK);
		REFUSED(lseek(fd, 0, SEEK_SET), ESPIPE);

		FILE *stream = fdopen(dup(fd), "w");

		need(stream != NULL, "fdopen");
		EQUAL(fwrite(junk, sizeof(junk), 1, stream), 1);
		FAILS(fclose(stream), EINVAL);
	}
	REFUSED(writev(fds[4], &part, 1), EBADF);
	REFUSED(writev(fds[5], &part, 1), EBADF);
	REFUSED(shutdown(fds[6], SHUT_RDWR), EOPNOTSUPP);
	exchange_data();
}

struct alloc_pd {
	struct ib_uverbs_cmd_hdr header;
	uint64_t response;
};

static struct alloc_pd alloc_pd_command(uint32_t *handle)
{
	*handle = UINT32_MAX;
	return (struct alloc_pd){ { IB_USER_VERBS_CMD_ALLOC_PD, sizeof(struct alloc_pd) / 4, 1 },
				  (uintptr_t)handle };
}

static void each_segment_is_a_command(void)
{
	uint32_t handles[3];
	struct alloc_pd commands[] = { alloc_pd_command(&handles[0]), alloc_pd_command(&handles[1]),
				       alloc_pd_command(&handles[2]) };
	const struct iovec parts[] = { { &commands[0], sizeof(*commands) },
				       { &commands[1], sizeof(*commands) },
				       { &commands[2], 4 } };

	open_end();
	EQUAL(writev(own.context->cmd_fd, parts, COUNT(parts)), 2 * sizeof(*commands));
	EQUAL(handles[0] != UINT32_MAX && handles[1] != UINT32_MAX && handles[0] != handles[1],
	      true);
	EQUAL(handles[2], UINT32_MAX);

	FILE *stream = fdopen(dup(own.context->cmd_fd), "w");

	EQUAL(fwrite(&commands[2], sizeof(*commands), 1, stream), 1);
	OK(fclose(stream));
	EQUAL(handles[2] != UINT32_MAX, true);
}

static int map_error(int fd, uint64_t offset, size_t bytes)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, (off_t)offset);

	return memory == MAP_FAILED ? errno : 0;
}

static void only_an_offered_ring_is_mapped(void)
{
	struct {
		struct ib_uverbs_create_cq_resp base;
		uint64_t offset;
		uint32_t bytes, padding;
	} response;
	const struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_create_cq body;
	} command = { { IB_USER_VERBS_CMD_CREATE_CQ, sizeof(command) / 4, sizeof(response) / 4 },
		      { .response = (uintptr_t)&response, .cqe = 4, .comp_channel = -1 } };

	open_end();

	const int fd = own.context->cmd_fd;

	for (int shift = 12; shift < 44; shift++)
		EQUAL(map_error(fd, 1UL << shift, PAGE), EINVAL);
	EQUAL(map_error(fd, 0, PAGE), EINVAL);
	EQUAL(write(fd, &command, sizeof(command)), sizeof(command));
	EQUAL(map_error(open_context()->cmd_fd, response.offset, response.bytes), EINVAL);
	EQUAL(map_error(fd, response.offset, response.bytes + 1), EINVAL);
	EQUAL(map_error(fd, response.offset, response.bytes), 0);
	EQUAL(map_error(fd, response.offset, response.bytes), EINVAL);
}

static void a_reused_number_is_the_new_file(void)
{
	char text[32] = "as long as a doorbell", back[sizeof(text)];
	struct ib_uverbs_ioctl_hdr header = { .length = sizeof(header) };
	int fds[KINDS], unread;

	open_end();
	open_each_kind(fds);
	for (int i = 0; i < KINDS; i++) {
		const int fd = fds[i];

		OK(syscall(SYS_close, fd));
		EQUAL(syscall(SYS_memfd_create, "reused", 0), fd);
		EQUAL(write(fd, text, sizeof(text)), sizeof(text));
		EQUAL(size_of(fd), sizeof(text));
		EQUAL(lseek(fd, 0, SEEK_SET), 0);
		OK(ioctl(fd, FIONREAD, &unread));
		EQUAL(unread, sizeof(text));
		REFUSED(ioctl(fd, RDMA_VERBS_IOCTL, &header), ENOTTY);
		EQUAL(read(fd, back, sizeof(back)), sizeof(back));
		EQUAL(memcmp(back, text, sizeof(text)), 0);
		REFUSED(send(fd, text, 1, 0), ENOTSOCK);

		const char *mapped = mmap(NULL, PAGE, PROT_READ, MAP_SHARED, fd, 0);

		EQUAL(mapped != MAP_FAILED && !strcmp(mapped, text), true);
	}
	/* The raw close has ended the claim, or this would wait for ever. */
	EQUAL(open("/dev/infiniband/issm0", O_RDWR) >= 0, true);
}

static void a_child_may_not_write(void)
{
	struct rdma_event_channel *events = rdma_create_event_channel();
	struct rdma_cm_id *id;
	uint32_t handle;
	const struct alloc_pd command = alloc_pd_command(&handle);

	open_end();
	connect_to(own.qp, own.qp->qp_num, 18, 7);

	const pid_t child = fork();

	if (!child) {
		REFUSED(write(own.context->cmd_fd, &command, sizeof(command)), EACCES);
		EQUAL(post(IBV_WR_RDMA_WRITE, words), EACCES);
		FAILS(rdma_create_id(events, &id, NULL, RDMA_PS_TCP), EACCES);
		/* These go by ioctl. */
		use_commands();
		EQUAL(ibv_req_notify_cq(own.cq, 0), 0);
		OK(rdma_create_id(rdma_create_event_channel(), &id, NULL, RDMA_PS_TCP));
		_exit(0);
	}
	await_child(child);
	EQUAL(write(own.context->cmd_fd, &command, sizeof(command)), sizeof(command));
	OK(rdma_create_id(events, &id, NULL, RDMA_PS_TCP));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(after_chroot),
		CASE(after_setuid),
		CASE(after_both),
		CASE(few_are_hidden),
		CASE(dup2_onto_hidden),
		CASE(hidden_closed_unseen),
		CASE(parked_threads_hold_up_nobody),
		CASE(raw_calls_harm_nothing),
		CASE(devices_answer_as_linux),
		CASE(each_segment_is_a_command),
		CASE(only_an_offered_ring_is_mapped),
		CASE(a_reused_number_is_the_new_file),
		CASE(a_child_may_not_write),
		{ 0 },
	};

	return argc > 1 ? run_cases(cases, argv + 1) : EXIT_FAILURE;
}
