/* bare_post: the time of the stock rxe provider's post, when its doorbell only stores a word. No
 * adapter behind that provider can take a write sooner. */
#include "bench.h"
#include "rc_connect.h"

#include <dlfcn.h>
#include <stdio.h>
#include <unistd.h>

enum {
	BATCHES = 2001,
	POSTS_PER_BATCH = 127 /* and one more makes the depth that perftest has */
};

static bool is_bare;
static volatile uint64_t words[2];

/* The provider rings its doorbell by this call. */
__attribute__((visibility("default"))) ssize_t write(int fd, const void *data, size_t length)
{
	static ssize_t (*next)(int fd, const void *data, size_t length);

	if (is_bare) {
		words[1] = words[0];
		return (ssize_t)length;
	}
	if (!next)
		next = (__typeof__(next))dlsym(RTLD_NEXT, "write");
	return next(fd, data, length);
}

static void post(struct ibv_qp *qp, struct ibv_send_wr *wr)
{
	struct ibv_send_wr *refused;

	require(!ibv_post_send(qp, wr, &refused), "post");
}

/* Afterwards a real doorbell empties the ring. */
static double time_batch(struct ibv_qp *qp, const struct ibv_mr *mr)
{
	struct ibv_sge sge = { (uintptr_t)&words[0], sizeof(*words), mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = IBV_WR_RDMA_WRITE,
				  .wr.rdma = { (uintptr_t)&words[1], mr->rkey } };
	struct ibv_wc wc;
	const double start_ns = now_ns();

	is_bare = true;
	for (int i = 0; i < POSTS_PER_BATCH; i++)
		post(qp, &wr);
	is_bare = false;

	const double post_ns = (now_ns() - start_ns) / POSTS_PER_BATCH;

	wr.send_flags = IBV_SEND_SIGNALED;
	post(qp, &wr);
	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		continue;
	if (wc.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "a write failed: %s", ibv_wc_status_str(wc.status));
	return post_ns;
}

int main(void)
{
	static double post_ns[BATCHES];
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;

	if (!context)
		errx(EXIT_FAILURE, "there is no RDMA device; start this with \"verbfab run\"");
	ibv_free_device_list(devices);

	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { POSTS_PER_BATCH + 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = pd && cq ? ibv_create_qp(pd, &init) : NULL;
	struct ibv_mr *mr = qp ? ibv_reg_mr(pd, (void *)words, sizeof(words), ACCESS) : NULL;

	if (!mr)
		err(EXIT_FAILURE, "make a queue pair and a region");
	connect_to(qp, qp->qp_num, 1, 7);
	for (size_t batch = 0; batch < BATCHES; batch++)
		post_ns[batch] = time_batch(qp, mr);
	printf("post_ns %f\n", median(post_ns, BATCHES));
	return 0;
}
