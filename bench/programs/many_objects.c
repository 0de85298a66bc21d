/* Makes many objects of one kind and destroys them: many_objects qp|cq|mr|ah|srq COUNT.
 * Prints the processor time that this took here, in ns, and ends when its input does. */
#include "bench.h"

#include <infiniband/verbs.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#define PAGE_BYTES ((size_t)4096)

static struct ibv_pd *pd;
static struct ibv_cq *shared_cq;
static uint8_t *pages;
static struct ibv_ah_attr address = { .is_global = 1, .port_num = 1, .grh.sgid_index = 1 };

static void *make_qp(uint32_t nth __attribute__((unused)))
{
	return ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = shared_cq,
							     .recv_cq = shared_cq,
							     .cap = { 16, 16, 1, 1, 0 },
							     .qp_type = IBV_QPT_RC });
}

static void *make_cq(uint32_t nth __attribute__((unused)))
{
	return ibv_create_cq(pd->context, 16, NULL, NULL, 0);
}

static void *make_mr(uint32_t nth)
{
	return ibv_reg_mr(pd, pages + nth * PAGE_BYTES, PAGE_BYTES, IBV_ACCESS_LOCAL_WRITE);
}

static void *make_ah(uint32_t nth __attribute__((unused)))
{
	return ibv_create_ah(pd, &address);
}

/* Each holds one receive. */
static void *make_srq(uint32_t nth)
{
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_recv_wr receive = { .wr_id = nth }, *bad;

	return srq && !ibv_post_srq_recv(srq, &receive, &bad) ? srq : NULL;
}

static int destroy_qp(void *qp)
{
	return ibv_destroy_qp(qp);
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static int destroy_mr(void *mr)
{
	return ibv_dereg_mr(mr);
}

static int destroy_ah(void *ah)
{
	return ibv_destroy_ah(ah);
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

static const struct kind {
	const char *name;
	void *(*make)(uint32_t nth);
	int (*destroy)(void *object);
} kinds[] = {
	{ "qp", make_qp, destroy_qp },	  { "cq", make_cq, destroy_cq },
	{ "mr", make_mr, destroy_mr },	  { "ah", make_ah, destroy_ah },
	{ "srq", make_srq, destroy_srq }, { 0 },
};

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;

	require(context, "open a device");
	pd = ibv_alloc_pd(context);
	shared_cq = ibv_create_cq(context, 16, NULL, NULL, 0);
	require(pd && shared_cq && !ibv_query_gid(context, 1, 1, &address.grh.dgid), "set up");
	ibv_free_device_list(devices);
}

int main(int argc, char **argv)
{
	const struct kind *kind = kinds;

	while (argc == 3 && kind->name && strcmp(kind->name, argv[1]) != 0)
		kind++;
	if (argc != 3 || !kind->name)
		errx(2, "usage: many_objects qp|cq|mr|ah|srq COUNT");

	const uint32_t count = parse_number(argv[2], 1);
	void **objects = calloc(count, sizeof(*objects));

	pages = mmap(NULL, count * PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		     -1, 0);
	require(objects && pages != MAP_FAILED, "allocate");
	open_device();

	const clock_t start = clock();

	for (uint32_t i = 0; i < count; i++) {
		objects[i] = kind->make(i);
		if (!objects[i])
			err(EXIT_FAILURE, "make number %u", i + 1);
	}
	for (uint32_t i = 0; i < count; i++)
		require(!kind->destroy(objects[i]), "destroy");
	printf("ns %.0f\n", (double)(clock() - start) * 1e9 / CLOCKS_PER_SEC);
	free(objects);
	fflush(stdout);
	while (getchar() != EOF)
		continue;
	return 0;
}
