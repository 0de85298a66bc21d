/* Fills the tables of each device in turn, and keeps them full. Prints for each device how many
 * CQs, regions, SRQs, QPs, completion vectors and service levels it granted. */
#include <infiniband/verbs.h>
#include <stdbool.h>
#include <stdio.h>

struct holder {
	struct ibv_pd *pd;
	struct ibv_cq *cq;
};

static bool take_cq(struct holder *holder, int nth)
{
	struct ibv_cq *cq = ibv_create_cq(holder->pd->context, 1, NULL, NULL, 0);

	if (nth == 0)
		holder->cq = cq;
	return cq;
}

static bool take_region(struct holder *holder, int nth)
{
	static char buffer[4096];

	return ibv_reg_mr(holder->pd, &buffer[(size_t)nth % sizeof(buffer)], 1, 0);
}

static bool take_srq(struct holder *holder, __attribute__((unused)) int nth)
{
	return ibv_create_srq(holder->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
}

static bool take_qp(struct holder *holder, __attribute__((unused)) int nth)
{
	return ibv_create_qp(holder->pd, &(struct ibv_qp_init_attr){ .send_cq = holder->cq,
								     .recv_cq = holder->cq,
								     .cap = { 1, 1, 1, 1, 0 },
								     .qp_type = IBV_QPT_RC });
}

static bool try_vector(struct holder *holder, int nth)
{
	struct ibv_cq *cq = ibv_create_cq(holder->pd->context, 1, NULL, NULL, nth);

	return cq && ibv_destroy_cq(cq) == 0;
}

static bool try_service_level(struct holder *holder, int nth)
{
	struct ibv_ah_attr address = { .is_global = 1, .port_num = 1, .sl = (uint8_t)nth };

	return nth < 16 && ibv_query_gid(holder->pd->context, 1, 0, &address.grh.dgid) == 0 &&
	       ibv_create_ah(holder->pd, &address);
}

static void count(struct holder *holder, const char *name, bool (*take)(struct holder *, int))
{
	int granted = 0;

	while (take(holder, granted))
		granted++;
	printf(" %s=%d", name, granted);
}

int main(void)
{
	for (struct ibv_device **device = ibv_get_device_list(NULL); device && *device; device++) {
		struct ibv_context *context = ibv_open_device(*device);
		struct holder holder = { .pd = context ? ibv_alloc_pd(context) : NULL };

		if (!holder.pd) {
			perror("alloc_pd");
			return 1;
		}
		printf("%s", ibv_get_device_name(*device));
		count(&holder, "vectors", try_vector);
		count(&holder, "levels", try_service_level);
		count(&holder, "cq", take_cq);
		count(&holder, "mr", take_region);
		count(&holder, "srq", take_srq);
		count(&holder, "qp", take_qp);
		putchar('\n');
	}
	return 0;
}
