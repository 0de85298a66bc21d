/* On-demand paging: a region pins nothing, and reaches whatever is mapped at the time. */
#include "harness/suite.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
	ACCESS = FULL_ACCESS | IBV_ACCESS_ON_DEMAND,
	LENGTH = 64
};

static struct ibv_mr *connect_to_region(struct fixture *f, uint8_t *memory, size_t size)
{
	need_on_demand(f, IBV_ODP_SUPPORT);
	pair_connect(f);
	return memory_register(f->b.pd, memory, size, ACCESS);
}

static void expect_access(struct fixture *f, enum ibv_wr_opcode opcode, const uint8_t *memory,
			  const struct ibv_mr *mr, enum ibv_wc_status status)
{
	struct request request = request_new(&f->a, opcode, 1, LENGTH);

	request_aim(&request, (uintptr_t)memory, mr->rkey);
	EXPECT_OUTCOME(&f->a, &request, status);
}

static void expect_written(struct fixture *f, const uint8_t *memory, const struct ibv_mr *mr)
{
	expect_access(f, IBV_WR_RDMA_WRITE, memory, mr, IBV_WC_SUCCESS);
	EXPECT_BYTES(memory, &f->a, 0, LENGTH);
}

TEST(region_follows_a_new_mapping, ONCE)
{
	uint8_t *memory = memory_map(PAGE);
	struct ibv_mr *mr = connect_to_region(f, memory, PAGE);

	expect_written(f, memory, mr);
	CHECK(mmap(memory, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
		   -1, 0) == memory);
	expect_written(f, memory, mr);
	CHECK_OK(ibv_dereg_mr(mr));
}

TEST(hole_is_an_error_only_when_it_is_reached, ONCE)
{
	need_on_demand(f, IBV_ODP_SUPPORT);
	pair_connect(f);

	const size_t page = (size_t)getpagesize();
	uint8_t *memory = memory_map(3 * page);

	CHECK_OK(munmap(memory + page, page));

	struct ibv_mr *mr = memory_register(f->b.pd, memory, 3 * page, ACCESS);

	expect_written(f, memory, mr);
	expect_access(f, IBV_WR_RDMA_WRITE, memory + page, mr, IBV_WC_REM_ACCESS_ERR);
}

TEST(read_only_page_is_not_written, ONCE)
{
	static const uint8_t zeros[LENGTH];
	uint8_t *memory = memory_map(PAGE);
	struct ibv_mr *mr = connect_to_region(f, memory, PAGE);

	CHECK_OK(mprotect(memory, PAGE, PROT_READ));
	expect_access(f, IBV_WR_RDMA_WRITE, memory, mr, IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(memcmp(memory, zeros, LENGTH));
}

TEST(closed_page_is_not_read, ONCE)
{
	uint8_t *memory = memory_map(PAGE);
	struct ibv_mr *mr = connect_to_region(f, memory, PAGE);

	CHECK_OK(mprotect(memory, PAGE, PROT_NONE));
	expect_access(f, IBV_WR_RDMA_READ, memory, mr, IBV_WC_REM_ACCESS_ERR);
	EXPECT_UNTOUCHED(&f->a, 0, LENGTH);
}

TEST(implicit_region_covers_all_memory, ONCE)
{
	uint8_t stack[LENGTH] = { 0 };

	need_on_demand(f, IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT);
	pair_connect(f);

	struct ibv_mr *mr = memory_register(f->b.pd, NULL, SIZE_MAX, ACCESS);

	expect_written(f, stack, mr);
	expect_written(f, memory_map(PAGE), mr);
	CHECK_OK(ibv_dereg_mr(mr));
}
