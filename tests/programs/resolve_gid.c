/* Connects a queue pair from GID 1 to the GID in the argument, and prints the hop limit that it
 * gets, or the error. An address handle must fare alike. */
#include "cases.h"

#include <arpa/inet.h>
#include <infiniband/verbs.h>

int main(int argc, char **argv)
{
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UC
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.path_mtu = IBV_MTU_256,
		.ah_attr = { .is_global = 1,
			     .port_num = 1,
			     .grh = { .sgid_index = 1, .hop_limit = 1 } },
	};

	EQUAL(argc, 2);
	EQUAL(inet_pton(AF_INET6, argv[1], &attr.ah_attr.grh.dgid), 1);
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;

	const int error = ibv_modify_qp(qp, &attr,
					IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU |
						IBV_QP_DEST_QPN | IBV_QP_RQ_PSN);

	EQUAL(ibv_create_ah(pd, &attr.ah_attr) ? 0 : errno, error);
	if (error)
		return puts(strerrorname_np(error)) < 0;
	OK(ibv_query_qp(qp, &attr, IBV_QP_AV, &init));
	return printf("%u\n", attr.ah_attr.grh.hop_limit) < 0;
}
