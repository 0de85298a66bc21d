/* RDMA_VERBS_IOCTL by hand, for what the rxe provider of an older rdma-core never sends. */
#include "harness/suite.h"

#include <rdma/ib_user_ioctl_cmds.h>
#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_user_ioctl_cmds.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#define ATTRIBUTE(id, bytes, value)                                                                \
	((struct ib_uverbs_attr){ .attr_id = (id),                                                 \
				  .len = (bytes),                                                  \
				  .flags = UVERBS_ATTR_F_MANDATORY,                                \
				  .data = (value) })
#define HANDLE(id, handle) ATTRIBUTE(id, 0, handle)
#define NUMBER(id, value) ATTRIBUTE(id, sizeof(uint64_t), value)
#define BUFFER(id, object) ATTRIBUTE(id, sizeof(object), (uintptr_t)(&(object)))
/* Gives 0 or the errno. */
#define CALL(f, object, method, ...)                                                               \
	call(f, UVERBS_OBJECT_##object, method, (struct ib_uverbs_attr[]){ __VA_ARGS__ },          \
	     sizeof((struct ib_uverbs_attr[]){ __VA_ARGS__ }))

enum {
	UNKNOWN = 100
};

static int call(struct fixture *f, uint16_t object, uint16_t method, struct ib_uverbs_attr *attrs,
		size_t bytes)
{
	skip_unless(!strncmp(ibv_get_device_name(f->target.device), "rxe", 3),
		    "the driver's id is not known");

	struct ib_uverbs_ioctl_hdr *header = MADE(malloc(sizeof(*header) + bytes));

	*header = (struct ib_uverbs_ioctl_hdr){ .length = (uint16_t)(sizeof(*header) + bytes),
						.object_id = object,
						.method_id = method,
						.num_attrs = (uint16_t)(bytes / sizeof(*attrs)),
						.driver_id = RDMA_DRIVER_RXE };
	memcpy(header->attrs, attrs, bytes);

	const int error = ioctl(f->a.context->cmd_fd, RDMA_VERBS_IOCTL, header) ? errno : 0;

	memcpy(attrs, header->attrs, bytes);
	free(header);
	return error;
}

TEST(only_mandatory_unknowns_are_refused, ONCE)
{
	uint32_t vectors = 0;
	struct ib_uverbs_attr unknown = NUMBER(UNKNOWN, 0);
	const struct ib_uverbs_attr known =
		BUFFER(UVERBS_ATTR_GET_CONTEXT_NUM_COMP_VECTORS, vectors);

	CHECK_EQ(CALL(f, DEVICE, UNKNOWN, known), EPROTONOSUPPORT);
	CHECK_EQ(CALL(f, DEVICE, UVERBS_METHOD_GET_CONTEXT, known, unknown), EPROTONOSUPPORT);
	unknown.flags = 0;
	/* The descriptor has its context already. */
	CHECK_EQ(CALL(f, DEVICE, UVERBS_METHOD_GET_CONTEXT, known, unknown), EINVAL);
}

TEST(missing_and_repeated_attributes_are_invalid, ONCE)
{
	struct ib_uverbs_query_port_resp_ex port = { 0 };
	const struct ib_uverbs_attr in = NUMBER(UVERBS_ATTR_QUERY_PORT_PORT_NUM, f->target.port);
	const struct ib_uverbs_attr out = BUFFER(UVERBS_ATTR_QUERY_PORT_RESP, port);

	CHECK_EQ(CALL(f, DEVICE, UVERBS_METHOD_QUERY_PORT, in), EINVAL);
	CHECK_EQ(CALL(f, DEVICE, UVERBS_METHOD_QUERY_PORT, in, in, out), EINVAL);
	CHECK_OK(CALL(f, DEVICE, UVERBS_METHOD_QUERY_PORT, in, out));
	CHECK_EQ(port.legacy_resp.gid_tbl_len, f->port.gid_tbl_len);
}

TEST(write_command_answers_in_its_attribute, ONCE)
{
	struct ib_uverbs_query_device_resp device = { 0 };
	const struct ib_uverbs_attr command =
		NUMBER(UVERBS_ATTR_WRITE_CMD, IB_USER_VERBS_CMD_QUERY_DEVICE);

	CHECK_EQ(CALL(f, DEVICE, UVERBS_METHOD_INVOKE_WRITE, command), ENOSPC);
	CHECK_OK(CALL(f, DEVICE, UVERBS_METHOD_INVOKE_WRITE, command,
		      NUMBER(UVERBS_ATTR_CORE_IN, 0), BUFFER(UVERBS_ATTR_CORE_OUT, device)));
	CHECK_EQ(device.node_guid, f->device.node_guid);
}

TEST(region_is_found_by_its_handle, ONCE)
{
	uint32_t handles[4];
	uint32_t count = 0;
	uint32_t lkey = 0;
	uint32_t rkey = 0;
	uint64_t length = 0;

	side_open(&f->a);
	CHECK_OK(CALL(f, DEVICE, UVERBS_METHOD_INFO_HANDLES,
		      NUMBER(UVERBS_ATTR_INFO_OBJECT_ID, UVERBS_OBJECT_MR),
		      BUFFER(UVERBS_ATTR_INFO_TOTAL_HANDLES, count),
		      BUFFER(UVERBS_ATTR_INFO_HANDLES_LIST, handles)));
	CHECK_EQ(count, 1);
	CHECK_OK(CALL(f, MR, UVERBS_METHOD_QUERY_MR,
		      HANDLE(UVERBS_ATTR_QUERY_MR_HANDLE, handles[0]),
		      BUFFER(UVERBS_ATTR_QUERY_MR_RESP_LKEY, lkey),
		      BUFFER(UVERBS_ATTR_QUERY_MR_RESP_RKEY, rkey),
		      BUFFER(UVERBS_ATTR_QUERY_MR_RESP_LENGTH, length)));
	CHECK_EQ(lkey, f->a.mr->lkey);
	CHECK_EQ(rkey, f->a.mr->rkey);
	CHECK_EQ(length, BUFFER_SIZE);
}

static int prefetch(struct fixture *f, struct ibv_sge sge)
{
	return CALL(f, MR, UVERBS_METHOD_ADVISE_MR,
		    HANDLE(UVERBS_ATTR_ADVISE_MR_PD_HANDLE, f->a.pd->handle),
		    NUMBER(UVERBS_ATTR_ADVISE_MR_ADVICE, IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE),
		    NUMBER(UVERBS_ATTR_ADVISE_MR_FLAGS, IBV_ADVISE_MR_FLAG_FLUSH),
		    BUFFER(UVERBS_ATTR_ADVISE_MR_SGE_LIST, sge));
}

TEST(prefetch_needs_mapped_pages_of_an_on_demand_region, ONCE)
{
	const uint32_t page = (uint32_t)getpagesize();
	uint8_t *memory = memory_map(page);
	unsigned char resident = 0;

	need_on_demand(f, IBV_ODP_SUPPORT);
	side_open(&f->a);

	const struct ibv_mr *mr = memory_register(f->a.pd, memory, page,
						  IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_ON_DEMAND);

	CHECK_OK(prefetch(f, sge_in(mr, 0, page)));
	CHECK_OK(mincore(memory, page, &resident));
	CHECK(resident & 1 || madvise(NULL, 0, MADV_POPULATE_WRITE));
	CHECK_EQ(prefetch(f, sge_in(mr, 1, page)), EFAULT);
	CHECK_EQ(prefetch(f, sge_in(f->a.mr, 0, page)), EINVAL);
	CHECK_OK(munmap(memory, page));
	CHECK_EQ(prefetch(f, sge_in(mr, 0, page)), EFAULT);
}

/* A libibverbs that is built with IOCTL_MODE=ioctl has no other way. */
TEST(objects_are_made_and_destroyed_by_their_methods, ONCE)
{
	uint32_t cqe = 0;
	uint64_t ring[2] = { 0 };
	struct ib_uverbs_destroy_cq_resp events = { 1, 1 };
	struct ib_uverbs_attr create[] = {
		HANDLE(UVERBS_ATTR_CREATE_CQ_HANDLE, 0),
		ATTRIBUTE(UVERBS_ATTR_CREATE_CQ_CQE, sizeof(uint32_t), 10),
		NUMBER(UVERBS_ATTR_CREATE_CQ_USER_HANDLE, 1),
		ATTRIBUTE(UVERBS_ATTR_CREATE_CQ_COMP_VECTOR, sizeof(uint32_t), 0),
		BUFFER(UVERBS_ATTR_CREATE_CQ_RESP_CQE, cqe),
		BUFFER(UVERBS_ATTR_UHW_OUT, ring),
	};

	CHECK_OK(call(f, UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_CREATE, create, sizeof(create)));
	CHECK(cqe >= 10 && ring[1]);

	const struct ib_uverbs_attr handle = HANDLE(UVERBS_ATTR_DESTROY_CQ_HANDLE, create[0].data);
	const struct ib_uverbs_attr response = BUFFER(UVERBS_ATTR_DESTROY_CQ_RESP, events);

	CHECK_EQ(CALL(f, CQ, UVERBS_METHOD_CQ_DESTROY, handle), EINVAL);
	CHECK_OK(CALL(f, CQ, UVERBS_METHOD_CQ_DESTROY, handle, response));
	CHECK_EQ(events.async_events_reported, 0);
	CHECK_EQ(CALL(f, CQ, UVERBS_METHOD_CQ_DESTROY, handle, response), ENOENT);
	CHECK_EQ(CALL(f, PD, UVERBS_METHOD_PD_DESTROY,
		      HANDLE(UVERBS_ATTR_DESTROY_PD_HANDLE, f->a.pd->handle + 1000)),
		 ENOENT);
	CHECK_EQ(CALL(f, QP, UVERBS_METHOD_QP_CREATE, HANDLE(UVERBS_ATTR_CREATE_QP_HANDLE, 0)),
		 EINVAL);
	CHECK_EQ(CALL(f, SRQ, UVERBS_METHOD_SRQ_CREATE, HANDLE(UVERBS_ATTR_CREATE_SRQ_HANDLE, 0)),
		 EINVAL);
}
