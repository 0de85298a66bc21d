/* harness/fixture.h: two sides, each a context with a queue pair and a registered buffer. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

enum {
	GID_INDEX_DEFAULT = -1,
	BUFFER_SIZE = 65536,
	PAGE = 4096,
	GRH_SIZE = 40,
	QKEY = 0x11223344,
	MAX_SGE = 16,
	RNR_RETRY_FOREVER = 7,
	MTU_UNDEFINED = 8, /* Omni-Path has two beyond IBV_MTU_4096 */
	REMOTE_ACCESS = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC,
	FULL_ACCESS = IBV_ACCESS_LOCAL_WRITE | REMOTE_ACCESS,
};

/* The port under test. */
struct target {
	struct ibv_device *device;
	uint8_t port;
	int gid_index;
	bool lossy;
};

/* How sides are made. A test changes what it cares about before it opens them. */
struct setup {
	enum ibv_qp_type qp_type;
	bool wr_api, signal_all, with_srq, with_channel;
	uint64_t extra_send_ops;
	uint32_t depth, max_sge, max_inline, psn;
	size_t buffer_size;
	unsigned mr_access, qp_access;
	enum ibv_mtu mtu;
	uint8_t timeout, retry_count, rnr_retry, min_rnr_timer, read_depth;
};

/* What one side tells the other. */
struct address {
	uint32_t qp_num, rkey;
	uint64_t buffer;
};

struct side {
	const struct fixture *fixture;
	uint32_t seed; /* of the pattern that fills the buffer at first */
	struct ibv_context *context;
	struct ibv_pd *pd;
	struct ibv_comp_channel *channel; /* of recv_cq */
	struct ibv_cq *send_cq, *recv_cq;
	struct ibv_srq *srq;
	struct ibv_qp *qp;
	struct ibv_qp_cap cap;
	struct ibv_ah *ah;
	struct ibv_mr *mr;
	uint8_t *buffer;
	struct address peer;
};

/* By convention `a` makes the requests and `b` responds. */
struct fixture {
	struct target target;
	struct ibv_device_attr device;
	struct ibv_port_attr port;
	union ibv_gid gid;
	bool roce, global;
	uint32_t mtu_bytes;
	uint32_t header; /* bytes of a receive buffer that precede the payload */
	struct setup setup;
	struct side a, b;
};

/* Opens a's context and PD, which is enough for tests that need no queue pair. */
void fixture_init(struct fixture *f, const struct target *target, enum ibv_qp_type type,
		  bool wr_api);
void fixture_check_target(struct fixture *f);

/* Makes whichever of the side's objects it does not have yet. The QP starts in RESET. */
void side_open_context(struct side *side);
void side_open_queues(struct side *side);
void side_open(struct side *side);
/* The same side with no queue pair yet, for tests that need several. */
struct side side_sibling(const struct side *side);
struct ibv_qp_init_attr side_qp_attr(const struct side *side);
struct address side_address(const struct side *side);

uint8_t *memory_map(size_t size);
struct ibv_mr *memory_register(struct ibv_pd *pd, void *memory, size_t size, unsigned access);
uint8_t pattern_byte(uint32_t seed, size_t offset);
void pattern_fill(uint8_t *memory, size_t size, uint32_t seed);
