/* Calls from several threads at once, with checked results, for ThreadSanitizer to watch. */
#include "cases.h"
#include "rc_connect.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <pthread.h>
#include <rdma/rdma_netlink.h>
#include <rdma/rdma_verbs.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	THREADS = 4,
	MESSAGES = 100, /* of each thread */
	ROUNDS = 8,	/* of making and destroying */
	DEPTH = THREADS * MESSAGES,
	CHILD_PATIENCE_MS = 20000
};

/* Two connected queue pairs. Message N goes from out[N] to the next posted place of `in`. */
struct pair {
	struct ibv_qp *sender, *receiver;
	struct ibv_mr *region;
	struct {
		uint64_t out[DEPTH], in[DEPTH], sum;
	} * memory;
};

struct device {
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel;
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq; /* or NULL */
};

static struct device common;
static struct pair common_pair;

static void in_threads(void *(*body)(void *))
{
	pthread_t threads[THREADS];

	for (uintptr_t i = 0; i < THREADS; i++)
		EQUAL(pthread_create(&threads[i], NULL, body, (void *)i), 0);
	for (size_t i = 0; i < THREADS; i++)
		EQUAL(pthread_join(threads[i], NULL), 0);
}

static struct device make_queues(struct ibv_context *context)
{
	struct device device = { ibv_alloc_pd(context),
				 .channel = ibv_create_comp_channel(context) };

	device.send_cq = ibv_create_cq(context, DEPTH, NULL, device.channel, 0);
	device.recv_cq = ibv_create_cq(context, DEPTH, NULL, NULL, 0);
	need(device.pd && device.channel && device.send_cq && device.recv_cq, "queues");
	return device;
}

static void destroy_queues(struct device *device)
{
	EQUAL(device->srq && ibv_destroy_srq(device->srq), 0);
	EQUAL(ibv_destroy_cq(device->send_cq) || ibv_destroy_cq(device->recv_cq), 0);
	EQUAL(ibv_destroy_comp_channel(device->channel) || ibv_dealloc_pd(device->pd), 0);
}

static struct device open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);
	struct ibv_context *context = list && list[0] ? ibv_open_device(list[0]) : NULL;

	need(context != NULL, "open_device");
	ibv_free_device_list(list);
	return make_queues(context);
}

static void close_device(struct device *device)
{
	struct ibv_context *context = device->pd->context;

	destroy_queues(device);
	EQUAL(ibv_close_device(context), 0);
}

static struct pair make_pair(const struct device *device)
{
	struct ibv_qp_init_attr shape = { .send_cq = device->send_cq,
					  .recv_cq = device->recv_cq,
					  .srq = device->srq,
					  .cap = { DEPTH, DEPTH, 1, 1, 0 },
					  .qp_type = IBV_QPT_RC,
					  .sq_sig_all = 1 };
	struct ibv_qp_init_attr same = shape;
	struct pair pair = { ibv_create_qp(device->pd, &shape), ibv_create_qp(device->pd, &same),
			     .memory = mmap(NULL, sizeof(*pair.memory), PROT_READ | PROT_WRITE,
					    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) };

	pair.region = ibv_reg_mr(device->pd, pair.memory, sizeof(*pair.memory), ACCESS);
	need(pair.sender && pair.receiver && pair.region, "make_pair");
	connect_to(pair.sender, pair.receiver->qp_num, 18, 7);
	connect_to(pair.receiver, pair.sender->qp_num, 18, 7);
	return pair;
}

static void destroy_pair(struct pair *pair)
{
	EQUAL(ibv_destroy_qp(pair->sender) || ibv_destroy_qp(pair->receiver), 0);
	EQUAL(ibv_dereg_mr(pair->region) || munmap(pair->memory, sizeof(*pair->memory)), 0);
}

static struct ibv_wc next_completion(struct ibv_cq *cq)
{
	struct ibv_wc done;
	int count;

	while ((count = ibv_poll_cq(cq, 1, &done)) == 0)
		sched_yield();
	EQUAL(count, 1);
	EQUAL(done.status, IBV_WC_SUCCESS);
	return done;
}

static void post(const struct pair *pair, enum ibv_wr_opcode opcode, size_t number)
{
	struct ibv_sge piece = { (uintptr_t)&pair->memory->out[number], 8, pair->region->lkey };
	struct ibv_send_wr request = { .sg_list = &piece,
				       .num_sge = 1,
				       .opcode = opcode,
				       .imm_data = (uint32_t)number,
				       .wr.atomic = { (uintptr_t)&pair->memory->sum, 1,
						      .rkey = pair->region->rkey } };
	struct ibv_send_wr *refused;

	EQUAL(ibv_post_send(pair->sender, &request, &refused), 0);
}

/* On a shared queue, a thread often gets the completion of another's message. */
static void exchange(const struct pair *pair, size_t first, size_t count)
{
	struct ibv_qp *receiver = pair->receiver;

	for (size_t number = first; number < first + count; number++) {
		struct ibv_sge place = { (uintptr_t)&pair->memory->in[number], 8,
					 pair->region->lkey };
		struct ibv_recv_wr request = { place.addr, .sg_list = &place, .num_sge = 1 };
		struct ibv_recv_wr *refused;

		EQUAL(receiver->srq ? ibv_post_srq_recv(receiver->srq, &request, &refused)
				    : ibv_post_recv(receiver, &request, &refused),
		      0);
		pair->memory->out[number] = ~number;
		post(pair, IBV_WR_SEND_WITH_IMM, number);

		const struct ibv_wc arrival = next_completion(receiver->recv_cq);

		EQUAL(*(uint64_t *)arrival.wr_id, ~(uint64_t)arrival.imm_data);
		next_completion(pair->sender->send_cq);
	}
}

static void use_briefly(const struct device *device)
{
	struct pair pair = make_pair(device);

	exchange(&pair, 0, 4);
	destroy_pair(&pair);
}

static void *use_common_pair(void *index)
{
	exchange(&common_pair, (uintptr_t)index * MESSAGES, MESSAGES);
	return NULL;
}

static void on_common_pair(void *(*body)(void *))
{
	common = open_device();
	common_pair = make_pair(&common);
	in_threads(body);
}

static void release_common(void)
{
	destroy_pair(&common_pair);
	close_device(&common);
}

static void one_queue_pair(void)
{
	on_common_pair(use_common_pair);
	release_common();
}

static void *add_up(void *index)
{
	for (size_t i = 0; i < MESSAGES; i++) {
		EQUAL(ibv_req_notify_cq(common.send_cq, 0), 0);
		post(&common_pair, IBV_WR_ATOMIC_FETCH_AND_ADD, (uintptr_t)index * MESSAGES + i);
		next_completion(common.send_cq);
	}
	return NULL;
}

static void atomics_with_events(void)
{
	struct ibv_cq *cq;
	void *context;

	on_common_pair(add_up);
	EQUAL(common_pair.memory->sum, DEPTH);
	EQUAL(ibv_get_cq_event(common.channel, &cq, &context), 0);
	ibv_ack_cq_events(cq, 1);
	release_common();
}

static struct pair own_pairs[THREADS];

static void *use_own_pair(void *index)
{
	exchange(&own_pairs[(uintptr_t)index], 0, MESSAGES);
	return NULL;
}

static void shared_queues(void)
{
	common = open_device();
	common.srq =
		ibv_create_srq(common.pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1, 0 } });
	need(common.srq != NULL, "create_srq");
	for (size_t i = 0; i < THREADS; i++)
		own_pairs[i] = make_pair(&common);
	in_threads(use_own_pair);
	for (size_t i = 0; i < THREADS; i++)
		destroy_pair(&own_pairs[i]);
	close_device(&common);
}

static void *make_and_destroy(void *index)
{
	for (size_t round = 0; round < ROUNDS; round++) {
		struct device own = make_queues(common.pd->context);

		exchange(&common_pair, (uintptr_t)index * MESSAGES + round, 1);

		const int resized = ibv_resize_cq(own.recv_cq, 2 * DEPTH);

		EQUAL(resized == 0 || resized == EOPNOTSUPP, true); /* hns cannot */
		use_briefly(&own);
		destroy_queues(&own);
	}
	return NULL;
}

static void objects(void)
{
	on_common_pair(make_and_destroy);
	release_common();
}

static void *open_and_close(void *unused)
{
	for (size_t round = 0; round < ROUNDS; round++) {
		struct device own = open_device();

		use_briefly(&own);
		close_device(&own);
	}
	return unused;
}

static void devices(void)
{
	in_threads(open_and_close);
}

/* Stops the child, and names the object in whose code it is. */
static const char *whereabouts(pid_t child)
{
	char path[32], line[256] = "";
	Dl_info object;

	(void)snprintf(path, sizeof(path), "/proc/%d/syscall", child);
	EQUAL(kill(child, SIGSTOP) || waitpid(child, NULL, WUNTRACED) != child, 0);

	const int fd = open(path, O_RDONLY);
	const char *address = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ' ') : NULL;

	close(fd);
	return address && dladdr((void *)strtoul(address, NULL, 16), &object) ? object.dli_fname
									      : "unknown code";
}

/* GCC 12's ThreadSanitizer does not lock its allocator across a fork, so a child's malloc can
 * spin for ever. Any other hang is ours. */
static int ending_of(pid_t child)
{
	int ending = -1;

	for (int naps = 0; naps < CHILD_PATIENCE_MS; naps++) {
		if (waitpid(child, &ending, WNOHANG))
			return ending;
		usleep(1000);
	}

	const char *object = whereabouts(child);

	(void)fprintf(stderr, "a forked child hangs in %s\n", object);
	EQUAL(kill(child, SIGKILL) || waitpid(child, NULL, 0) != child, 0);
	return !strstr(object, "libtsan");
}

static void *fork_or_work(void *index)
{
	if (index)
		return make_and_destroy(index);
	for (size_t round = 0; round < ROUNDS; round++) {
		const pid_t child = fork();

		if (child == 0)
			_exit(close(open("/dev/infiniband/uverbs0", O_RDWR)));
		EQUAL(ending_of(child), 0);
	}
	return NULL;
}

static void forks(void)
{
	on_common_pair(fork_or_work);
	release_common();
}

static struct rdma_cm_id *listeners[THREADS / 2];

static struct rdma_cm_id *make_endpoint(size_t index, int flags)
{
	static const char *const ports[THREADS / 2] = { "7471", "7472" };
	const struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr shape = { .cap = { 1, 1, 1, 1, 0 } };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *id;

	EQUAL(rdma_getaddrinfo("127.0.0.1", ports[index], &hints, &address), 0);
	EQUAL(rdma_create_ep(&id, address, NULL, &shape), 0);
	rdma_freeaddrinfo(address);
	return id;
}

static void *connect_or_accept(void *index)
{
	const size_t pair = (uintptr_t)index / 2;

	for (size_t round = 0; round < ROUNDS; round++) {
		struct rdma_cm_id *id;

		if ((uintptr_t)index % 2) {
			EQUAL(rdma_get_request(listeners[pair], &id) || rdma_accept(id, NULL), 0);
		} else {
			id = make_endpoint(pair, 0);
			EQUAL(rdma_connect(id, NULL), 0);
		}
		EQUAL(rdma_disconnect(id), 0);
		rdma_destroy_ep(id);
	}
	return NULL;
}

static void connections(void)
{
	for (size_t i = 0; i < THREADS / 2; i++) {
		listeners[i] = make_endpoint(i, RAI_PASSIVE);
		EQUAL(rdma_listen(listeners[i], ROUNDS), 0);
	}
	in_threads(connect_or_accept);
	for (size_t i = 0; i < THREADS / 2; i++)
		rdma_destroy_ep(listeners[i]);
}

static void dump(int protocol, uint16_t type, size_t body_bytes)
{
	const int fd = socket(AF_NETLINK, SOCK_RAW, protocol);
	struct nlmsghdr message[2048] = { { (uint32_t)NLMSG_LENGTH(body_bytes), type,
					    .nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP } };
	size_t answers = 0;

	EQUAL(send(fd, message, message->nlmsg_len, 0), message->nlmsg_len);
	for (bool is_done = false; !is_done;) {
		ssize_t left = recv(fd, message, sizeof(message), 0);

		need(left > 0, "recv");
		for (struct nlmsghdr *part = message; NLMSG_OK(part, left);
		     part = NLMSG_NEXT(part, left), answers++)
			is_done |= part->nlmsg_type == NLMSG_DONE;
	}
	EQUAL(answers > 1, true);
	EQUAL(close(fd), 0);
}

static void *look_around(void *unused)
{
	for (size_t round = 0; round < ROUNDS; round++) {
		DIR *folder = opendir("/sys/class");
		const int file = open("/sys/class/infiniband_verbs/uverbs0/ibdev", O_RDONLY);
		struct ifaddrs *addresses;
		struct stat status;
		size_t found = 0;

		need(folder != NULL, "opendir");
		for (const struct dirent *entry; (entry = readdir(folder));)
			found += strcmp(entry->d_name, "infiniband") == 0;
		EQUAL(found, 1);
		EQUAL(closedir(folder) || close(dup(file)) || close(file), 0);
		EQUAL(stat("/dev/infiniband/rdma_cm", &status), 0);
		EQUAL(!if_nametoindex("vfab0") || getifaddrs(&addresses), 0);
		freeifaddrs(addresses);
		dump(NETLINK_ROUTE, RTM_GETLINK, sizeof(struct ifinfomsg));
		dump(NETLINK_RDMA, RDMA_NL_GET_TYPE(RDMA_NL_NLDEV, RDMA_NLDEV_CMD_GET), 0);
	}
	return unused;
}

static void paths_and_netlink(void)
{
	in_threads(look_around);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(one_queue_pair), CASE(atomics_with_events),
		CASE(shared_queues),  CASE(objects),
		CASE(devices),	      CASE(forks),
		CASE(connections),    CASE(paths_and_netlink),
		{ NULL, NULL },
	};

	return run_cases(cases, argv + (argc > 0));
}
