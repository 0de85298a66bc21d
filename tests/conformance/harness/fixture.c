#include "harness/fixture.h"

#include "harness/check.h"

#include <errno.h>
#include <sys/mman.h>

enum {
	UD_SEND_OPS = IBV_QP_EX_WITH_SEND | IBV_QP_EX_WITH_SEND_WITH_IMM,
	UC_SEND_OPS = UD_SEND_OPS | IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM,
	RC_SEND_OPS = UC_SEND_OPS | IBV_QP_EX_WITH_RDMA_READ,
};

#define LOSSY_TIMEOUT 12 /* 17 ms */

static const struct setup DEFAULT_SETUP = {
	.depth = 64,
	.max_sge = 4,
	.psn = 0x123456,
	.buffer_size = BUFFER_SIZE,
	.mr_access = FULL_ACCESS,
	.qp_access = REMOTE_ACCESS,
	.timeout = 18, /* about a second, so that a busy machine causes no retry error */
	.retry_count = 7,
	.rnr_retry = RNR_RETRY_FOREVER,
	.min_rnr_timer = 12,
	.read_depth = 4,
};

void fixture_init(struct fixture *f, const struct target *target, enum ibv_qp_type type,
		  bool wr_api)
{
	*f = (struct fixture){
		.target = *target,
		.header = type == IBV_QPT_UD ? GRH_SIZE : 0,
		.setup = DEFAULT_SETUP,
		.a = { .fixture = f, .seed = 1 },
		.b = { .fixture = f, .seed = 2 },
	};
	side_open_context(&f->a);
	CHECK_OK(ibv_query_device(f->a.context, &f->device));
	CHECK_OK(ibv_query_port(f->a.context, target->port, &f->port));
	f->roce = f->port.link_layer == IBV_LINK_LAYER_ETHERNET;
	/* An Omni-Path port with a wide LID shows none, and has it in GID 1. */
	const bool needs_gid = f->roce || !f->port.lid;

	f->global = needs_gid || target->gid_index != GID_INDEX_DEFAULT;
	if (target->gid_index == GID_INDEX_DEFAULT)
		f->target.gid_index = needs_gid ? 1 : 0;
	CHECK_OK(ibv_query_gid(f->a.context, target->port, f->target.gid_index, &f->gid));
	f->mtu_bytes = 128U << f->port.active_mtu;
	f->setup.mtu = f->port.active_mtu;
	f->setup.qp_type = type;
	f->setup.wr_api = wr_api;
	if (target->lossy)
		f->setup.timeout = LOSSY_TIMEOUT;
}

void fixture_check_target(struct fixture *f)
{
	if (f->port.state != IBV_PORT_ACTIVE)
		fail_at(HERE, "its state is %s", ibv_port_state_str(f->port.state));
	if (!f->gid.global.interface_id)
		fail_at(HERE, "GID %d is empty", f->target.gid_index);
}

void side_open_context(struct side *side)
{
	if (!side->context)
		side->context = MADE(ibv_open_device(side->fixture->target.device));
	if (!side->pd)
		side->pd = MADE(ibv_alloc_pd(side->context));
}

void side_open_queues(struct side *side)
{
	const struct setup *setup = &side->fixture->setup;
	struct ibv_srq_init_attr srq = { .srq_context = side,
					 .attr = { setup->depth, setup->max_sge, 0 } };
	int entries = 2 * (int)setup->depth;

	side_open_context(side);
	if (setup->with_channel && !side->channel)
		side->channel = MADE(ibv_create_comp_channel(side->context));
	if (!side->send_cq)
		side->send_cq = MADE(ibv_create_cq(side->context, entries, side, NULL, 0));
	if (!side->recv_cq)
		side->recv_cq = MADE(ibv_create_cq(side->context, entries, side, side->channel, 0));
	if (setup->with_srq && !side->srq) {
		skip_unless(side->fixture->device.max_srq > 0, "the device has no SRQs");
		side->srq = MADE(ibv_create_srq(side->pd, &srq));
	}
}

struct ibv_qp_init_attr side_qp_attr(const struct side *side)
{
	const struct setup *setup = &side->fixture->setup;

	return (struct ibv_qp_init_attr){
		.send_cq = side->send_cq,
		.recv_cq = side->recv_cq,
		.srq = side->srq,
		.cap = { .max_send_wr = setup->depth,
			 .max_recv_wr = setup->depth,
			 .max_send_sge = setup->max_sge,
			 .max_recv_sge = setup->max_sge,
			 .max_inline_data = setup->max_inline },
		.qp_type = setup->qp_type,
		.sq_sig_all = setup->signal_all,
	};
}

static uint64_t send_ops(const struct setup *setup)
{
	if (setup->qp_type == IBV_QPT_UD)
		return UD_SEND_OPS;
	return setup->extra_send_ops | (setup->qp_type == IBV_QPT_UC ? UC_SEND_OPS : RC_SEND_OPS);
}

static struct ibv_qp *create_extended_qp(const struct side *side, struct ibv_qp_init_attr *plain)
{
	struct ibv_qp_init_attr_ex attr = {
		.send_cq = plain->send_cq,
		.recv_cq = plain->recv_cq,
		.srq = plain->srq,
		.cap = plain->cap,
		.qp_type = plain->qp_type,
		.sq_sig_all = plain->sq_sig_all,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = side->pd,
		.send_ops_flags = send_ops(&side->fixture->setup),
	};
	struct ibv_qp *qp = ibv_create_qp_ex(side->context, &attr);

	skip_unless(qp ? ibv_qp_to_qp_ex(qp) != NULL : errno != EOPNOTSUPP,
		    "the provider lacks these ibv_wr_* calls");
	plain->cap = attr.cap;
	return qp;
}

static void create_qp(struct side *side)
{
	struct ibv_qp_init_attr attr = side_qp_attr(side);

	side->qp = side->fixture->setup.wr_api ? create_extended_qp(side, &attr)
					       : ibv_create_qp(side->pd, &attr);
	skip_unless(side->qp || errno != EOPNOTSUPP, "the device lacks this type of queue pair");
	check_made(HERE, "creating a queue pair", side->qp);
	side->cap = attr.cap;
}

void side_open(struct side *side)
{
	const struct setup *setup = &side->fixture->setup;

	side_open_queues(side);
	if (!side->buffer) {
		side->buffer = memory_map(setup->buffer_size);
		pattern_fill(side->buffer, setup->buffer_size, side->seed);
	}
	if (!side->mr)
		side->mr = memory_register(side->pd, side->buffer, setup->buffer_size,
					   setup->mr_access);
	if (!side->qp)
		create_qp(side);
}

struct side side_sibling(const struct side *side)
{
	struct side sibling = *side;

	sibling.qp = NULL;
	return sibling;
}

struct address side_address(const struct side *side)
{
	return (struct address){ side->qp->qp_num, side->mr->rkey, (uintptr_t)side->buffer };
}

uint8_t *memory_map(size_t size)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE,
			    MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

struct ibv_mr *memory_register(struct ibv_pd *pd, void *memory, size_t size, unsigned access)
{
	return MADE(ibv_reg_mr_iova2(pd, memory, size, (uintptr_t)memory, access));
}

/* The pattern has no short period, so misplaced data shows; two seeds differ in every byte. */
uint8_t pattern_byte(uint32_t seed, size_t offset)
{
	return (uint8_t)(((offset * 0x9e3779b97f4a7c15U) >> 56) + (offset >> 12) +
			 (size_t)seed * 37);
}

void pattern_fill(uint8_t *memory, size_t size, uint32_t seed)
{
	for (size_t offset = 0; offset < size; offset++)
		memory[offset] = pattern_byte(seed, offset);
}
