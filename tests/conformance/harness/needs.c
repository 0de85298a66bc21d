#include "harness/needs.h"

#include "harness/check.h"

#include <errno.h>

void need_atomics(struct fixture *f)
{
	skip_unless(f->device.atomic_cap != IBV_ATOMIC_NONE, "the device has no atomics");
	f->setup.extra_send_ops |=
		IBV_QP_EX_WITH_ATOMIC_CMP_AND_SWP | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;
}

void need_windows(struct fixture *f, enum ibv_mw_type type)
{
	unsigned flags = type == IBV_MW_TYPE_1
				 ? IBV_DEVICE_MEM_WINDOW
				 : IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;

	skip_unless(f->device.device_cap_flags & flags,
		    "the device lacks this type of memory window");
	f->setup.mr_access |= IBV_ACCESS_MW_BIND;
	f->setup.extra_send_ops |= IBV_QP_EX_WITH_BIND_MW;
	if (f->setup.qp_type == IBV_QPT_RC)
		f->setup.extra_send_ops |= IBV_QP_EX_WITH_LOCAL_INV | IBV_QP_EX_WITH_SEND_WITH_INV;
}

/* No query gives the inline limit; only creating a queue pair finds it. */
void need_inline(struct fixture *f, uint32_t length)
{
	side_open_queues(&f->a);
	struct ibv_qp_init_attr attr = side_qp_attr(&f->a);

	attr.cap.max_inline_data = length;
	struct ibv_qp *probe = ibv_create_qp(f->a.pd, &attr);

	if (probe)
		CHECK_OK(ibv_destroy_qp(probe));
	skip_unless(probe && attr.cap.max_inline_data >= length,
		    "the device takes less inline data on this type of queue pair");
	f->setup.max_inline = length;
}

void need_sges(struct fixture *f, uint32_t count)
{
	skip_unless((uint32_t)f->device.max_sge >= count, "the device takes fewer scatter entries");
	f->setup.max_sge = count;
}

int unless_unsupported(int error, const char *reason)
{
	skip_unless(error != EOPNOTSUPP, reason);
	return error;
}

void need_on_demand(struct fixture *f, uint64_t capabilities)
{
	struct ibv_device_attr_ex device;

	CHECK_OK(ibv_query_device_ex(f->a.context, NULL, &device));
	skip_unless((device.odp_caps.general_caps & capabilities) == capabilities,
		    "the device has no such on-demand paging");
}
