/* Waits in every way while the test ends the service. The arguments name cases. */
#include "cases.h"
#include "rc_connect.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <poll.h>
#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define DEPTH 4
#define RNR_RETRY_FOREVER 7

struct pair {
	struct ibv_comp_channel *channel;
	struct ibv_cq *cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
};

static struct ibv_context *context;
static struct ibv_pd *pd;
static struct ibv_mr *mr;
static char buffer[64];
static pthread_t threads[16];
static unsigned int thread_count;

static void open_device(void)
{
	struct ibv_device **list = ibv_get_device_list(NULL);

	need(list && list[0] && (context = ibv_open_device(list[0])), "open");
	need((pd = ibv_alloc_pd(context)) && (mr = ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS)),
	     "register");
	ibv_free_device_list(list);
}

static void post_receive(const struct pair *pair, uint64_t id)
{
	struct ibv_sge sge = { (uintptr_t)buffer, sizeof(buffer), mr->lkey };
	struct ibv_recv_wr request = { .wr_id = id, .sg_list = &sge, .num_sge = 1 }, *bad;

	EQUAL(pair->srq ? ibv_post_srq_recv(pair->srq, &request, &bad)
			: ibv_post_recv(pair->qp, &request, &bad),
	      0);
}

static int post_send(const struct pair *pair, uint64_t id)
{
	struct ibv_sge sge = { (uintptr_t)buffer, 1, mr->lkey };
	struct ibv_send_wr request = { .wr_id = id,
				       .sg_list = &sge,
				       .num_sge = 1,
				       .opcode = IBV_WR_SEND,
				       .send_flags = IBV_SEND_SIGNALED },
			   *bad;

	return ibv_post_send(pair->qp, &request, &bad);
}

static void expect_completion(const struct pair *pair, uint64_t id, enum ibv_wc_status status)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(pair->cq, 1, &wc))
		usleep(1000);
	EQUAL(wc.wr_id, id);
	EQUAL(wc.status, status);
}

static int take_event(const struct pair *pair)
{
	struct ibv_cq *cq;
	void *unused;

	return ibv_get_cq_event(pair->channel, &cq, &unused);
}

/* It is connected to itself, and has had an event, so this process holds its channel's pipe. */
static struct pair *make_pair(int has_srq)
{
	static struct pair pairs[16], *next = pairs;
	struct pair *pair = next++;

	need((pair->channel = ibv_create_comp_channel(context)) &&
		     (pair->cq = ibv_create_cq(context, 4 * DEPTH, NULL, pair->channel, 0)),
	     "create_cq");
	if (has_srq)
		pair->srq = ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { DEPTH, 1 } });
	pair->qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = pair->cq,
								 .recv_cq = pair->cq,
								 .srq = pair->srq,
								 .cap = { DEPTH, DEPTH, 1, 1, 0 },
								 .qp_type = IBV_QPT_RC });
	need(pair->qp && !pair->srq == !has_srq, "create_qp");
	connect_to(pair->qp, pair->qp->qp_num, 18, RNR_RETRY_FOREVER);
	post_receive(pair, 0);
	EQUAL(ibv_req_notify_cq(pair->cq, 0), 0);
	EQUAL(post_send(pair, 0), 0);
	OK(take_event(pair));
	expect_completion(pair, 0, IBV_WC_SUCCESS);
	expect_completion(pair, 0, IBV_WC_SUCCESS);
	return pair;
}

static void *spin(void *pair)
{
	for (uint64_t id = 1; id <= DEPTH; id++)
		expect_completion(pair, id, IBV_WC_WR_FLUSH_ERR);
	return NULL;
}

static void *sleep_until_flushed(void *pair)
{
	OK(take_event(pair));
	return spin(pair);
}

/* On hns, an event that nobody asked for may come first. */
static void *read_channel(void *pair)
{
	while (!take_event(pair))
		continue;
	EQUAL(errno, EIO);
	FAILS(take_event(pair), EIO);
	return NULL;
}

static void await_input(int fd)
{
	struct pollfd wanted = { .fd = fd, .events = POLLIN };

	EQUAL(poll(&wanted, 1, -1), 1);
	EQUAL(wanted.revents & POLLIN, POLLIN);
}

static void *poll_channel(void *pair)
{
	await_input(((struct pair *)pair)->channel->fd);
	return read_channel(pair);
}

static void *epoll_channel(void *pair)
{
	struct epoll_event event = { .events = EPOLLIN };
	const int set = epoll_create1(0);

	OK(epoll_ctl(set, EPOLL_CTL_ADD, ((struct pair *)pair)->channel->fd, &event));
	EQUAL(epoll_wait(set, &event, 1, -1), 1);
	return read_channel(pair);
}

static void expect_fatal_event(void)
{
	struct ibv_async_event event;

	OK(ibv_get_async_event(context, &event));
	EQUAL(event.event_type, IBV_EVENT_DEVICE_FATAL);
	FAILS(ibv_get_async_event(context, &event), EIO);
}

static void *poll_events(void *unused)
{
	await_input(context->async_fd);
	expect_fatal_event();
	return unused;
}

static void *read_cm(void *channel)
{
	struct rdma_cm_event *event;

	FAILS(rdma_get_cm_event(channel, &event), EIO);
	return NULL;
}

static void *read_device(void *fd)
{
	char message[512];

	FAILS(read((int)(intptr_t)fd, message, sizeof(message)) < 0, EIO);
	return NULL;
}

static void *receive_netlink(void *fd)
{
	char message[512];

	FAILS(recv((int)(intptr_t)fd, message, sizeof(message), 0) < 0, EIO);
	return NULL;
}

/* On a busy machine the device may have gone before the call. */
static void *open_issm(void *unused)
{
	EQUAL(open("/dev/infiniband/issm0", O_RDWR), -1);
	EQUAL(errno == EIO || errno == ENOENT, 1);
	return unused;
}

static void start(void *(*wait)(void *), void *argument)
{
	EQUAL(pthread_create(&threads[thread_count++], NULL, wait, argument), 0);
}

static void await_threads(void)
{
	puts("ready");
	while (thread_count)
		pthread_join(threads[--thread_count], NULL);
}

static struct pair *with_receives(struct pair *pair)
{
	for (uint64_t id = 1; id <= DEPTH; id++)
		post_receive(pair, id);
	EQUAL(ibv_req_notify_cq(pair->cq, 0), 0);
	return pair;
}

static struct pair *idle;

static void verbs(void)
{
	open_device();
	idle = make_pair(0);

	struct pair *sender = make_pair(0);

	for (uint64_t id = 1; id <= DEPTH; id++)
		EQUAL(post_send(sender, id), 0);
	start(spin, sender);
	start(spin, with_receives(make_pair(0)));
	start(spin, with_receives(make_pair(1)));
	start(sleep_until_flushed, with_receives(make_pair(0)));
	start(read_channel, idle);
	start(read_channel, idle);
	start(poll_channel, make_pair(0));
	start(epoll_channel, make_pair(0));
	start(poll_events, NULL);
	start(read_cm, rdma_create_event_channel());
	start(receive_netlink, (void *)(intptr_t)socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA));
	start(read_device, (void *)(intptr_t)socket(AF_NETLINK, SOCK_RAW, NETLINK_RDMA));
	await_threads();
	FAILS(!ibv_alloc_pd(context), EIO);
	EQUAL(post_send(idle, 1), 0);
	expect_completion(idle, 1, IBV_WC_WR_FLUSH_ERR);
}

static void late_receives(void)
{
	spin(with_receives(idle));
}

static void management(void)
{
	need(open("/dev/infiniband/issm0", O_RDWR) >= 0, "issm");
	start(open_issm, NULL);
	start(read_device, (void *)(intptr_t)open("/dev/infiniband/umad0", O_RDWR));
	await_threads();
}

/* The test starts another fabric of the same name, with a program like this one. */
static void successor(void)
{
	int status;

	open_device();
	puts("ready");
	getchar();
	FAILS(!ibv_alloc_pd(context), EIO);
	FAILS(!ibv_alloc_pd(context), EIO);
	if (!fork())
		_exit(ibv_alloc_pd(context) || errno != EIO);
	wait(&status);
	EQUAL(status, 0);
}

/* The test kills the guardian too. A send that finds no receive needs the service. */
static void unguarded(void)
{
	open_device();
	idle = make_pair(0);
	puts("ready");
	expect_fatal_event();
	EQUAL(post_send(idle, 1), 0);
	EQUAL(post_send(idle, 2), EIO);
}

/* With this variable, libibverbs takes EIO for success, and the provider frees the rings. */
static void disassociated(void)
{
	OK(setenv("RDMAV_ALLOW_DISASSOC_DESTROY", "1", 1));
	open_device();
	idle = make_pair(0);
	puts("ready");
	expect_fatal_event();
	EQUAL(ibv_destroy_qp(idle->qp), 0);
	FAILS(!ibv_alloc_pd(context), EIO);
	OK(ibv_close_device(context));
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(verbs),
						  CASE(late_receives),
						  CASE(management),
						  CASE(successor),
						  CASE(unguarded),
						  CASE(disassociated),
						  { 0 } };

	return argc > 1 ? run_cases(cases, argv + 1) : 2;
}
