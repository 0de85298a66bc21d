/* Memory regions: what can be registered, and what their keys reach. */
#include "harness/suite.h"

#include <sys/mman.h>

/* Writes the start of a's buffer to `address`, reads it back, and checks both copies. */
static void write_and_read_back(struct fixture *f, uint64_t address, uint32_t rkey,
				const uint8_t *memory, uint32_t length)
{
	struct request write = request_new(&f->a, IBV_WR_RDMA_WRITE, 1, length);
	struct request read = request_new(&f->a, IBV_WR_RDMA_READ, 2, length);

	request_aim(&write, address, rkey);
	request_aim(&read, address, rkey);
	read.sge[0].addr += BUFFER_SIZE / 2;
	memset(f->a.buffer + BUFFER_SIZE / 2, 0, length);
	EXPECT_OUTCOME(&f->a, &write, IBV_WC_SUCCESS);
	EXPECT_OUTCOME(&f->a, &read, IBV_WC_SUCCESS);
	EXPECT_BYTES(memory, &f->a, 0, length);
	EXPECT_BYTES(f->a.buffer + BUFFER_SIZE / 2, &f->a, 0, length);
}

static void exercise_as_target(struct fixture *f, uint8_t *memory, uint32_t length)
{
	struct ibv_mr *mr = memory_register(f->b.pd, memory, length, FULL_ACCESS);

	write_and_read_back(f, (uintptr_t)memory, mr->rkey, memory, length);
	CHECK_OK(ibv_dereg_mr(mr));
	EXPECT_BYTES(memory, &f->a, 0, length);
}

static uint8_t *map_file(int *fd, size_t size, int sharing)
{
	*fd = memfd_create("region", MFD_CLOEXEC);
	CHECK_OK(ftruncate(*fd, (off_t)size));
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing, *fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

TEST(registration_leaves_the_contents_alone, ONCE)
{
	side_open(&f->a);
	EXPECT_UNTOUCHED(&f->a, 0, BUFFER_SIZE);
	CHECK_OK(ibv_dereg_mr(f->a.mr));
	EXPECT_UNTOUCHED(&f->a, 0, BUFFER_SIZE);
}

TEST(region_on_the_stack_works, ONCE)
{
	uint8_t memory[3 * PAGE] = { 0 };

	pair_connect(f);
	exercise_as_target(f, memory, sizeof(memory));
}

TEST(region_in_static_data_works, ONCE)
{
	static uint8_t memory[3 * PAGE];

	pair_connect(f);
	exercise_as_target(f, memory, sizeof(memory));
}

TEST(regions_on_the_heap_work_down_to_one_byte, ONCE)
{
	pair_connect(f);
	for (uint32_t length = 1; length < BUFFER_SIZE / 2; length *= 7) {
		uint8_t *memory = MADE(calloc(1, length));

		note("%u bytes", length);
		exercise_as_target(f, memory, length);
		free(memory);
	}
}

TEST(write_to_a_shared_file_mapping_reaches_the_file, ONCE)
{
	uint8_t contents[2 * PAGE];
	int fd = -1;

	pair_connect(f);
	exercise_as_target(f, map_file(&fd, sizeof(contents), MAP_SHARED), sizeof(contents));
	CHECK_EQ(pread(fd, contents, sizeof(contents), 0), sizeof(contents));
	EXPECT_BYTES(contents, &f->a, 0, sizeof(contents));
}

TEST(write_to_a_private_file_mapping_leaves_the_file_alone, ONCE)
{
	uint64_t contents = 1;
	int fd = -1;

	pair_connect(f);
	exercise_as_target(f, map_file(&fd, PAGE, MAP_PRIVATE), PAGE);
	CHECK_EQ(pread(fd, &contents, sizeof(contents), 0), sizeof(contents));
	CHECK_EQ(contents, 0);
}

TEST(region_may_span_different_mappings, ONCE)
{
	const uint32_t page = (uint32_t)getpagesize();
	uint8_t *memory = memory_map((size_t)3 * page);

	CHECK(mmap(memory + page, page, PROT_READ | PROT_WRITE,
		   MAP_SHARED | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED);
	pair_connect(f);
	exercise_as_target(f, memory + page - 100, PAGE + 200);
}

TEST(overlapping_regions_share_their_bytes_and_outlive_each_other, ONCE)
{
	enum {
		LENGTH = 3 * PAGE
	};

	pair_connect(f);
	uint8_t *middle = f->b.buffer + PAGE + 8;
	struct ibv_mr *inner = memory_register(f->b.pd, middle, LENGTH, FULL_ACCESS);

	CHECK(inner->rkey != f->b.mr->rkey && inner->lkey != f->b.mr->lkey);
	write_and_read_back(f, (uintptr_t)middle, f->b.mr->rkey, middle, LENGTH);
	CHECK_OK(ibv_dereg_mr(f->b.mr));
	memset(middle, 0, LENGTH);
	write_and_read_back(f, (uintptr_t)middle, inner->rkey, middle, LENGTH);
}

TEST(region_is_addressed_by_its_iova, ONCE)
{
	const uint64_t iovas[] = { 0, 0x10000, 0xabcd000000000000U };

	pair_connect(f);
	for (size_t i = 0; i < COUNT(iovas); i++) {
		uint8_t *memory = memory_map(BUFFER_SIZE);
		struct ibv_mr *mr = MADE(ibv_reg_mr_iova2(f->b.pd, memory + 24, BUFFER_SIZE / 2,
							  iovas[i] + 24, FULL_ACCESS));

		note("iova %zu", i);
		write_and_read_back(f, iovas[i] + 1000, mr->rkey, memory + 1000, 2 * PAGE);
	}
}

TEST(local_keys_use_the_iova_too, ONCE)
{
	enum {
		IOVA = 0x40000000
	};

	pair_connect(f);
	struct ibv_mr *source = MADE(ibv_reg_mr_iova2(f->a.pd, f->a.buffer, PAGE, IOVA, 0));
	struct ibv_mr *sink = MADE(ibv_reg_mr_iova2(f->b.pd, f->b.buffer, PAGE, IOVA, FULL_ACCESS));
	struct ibv_sge room = { IOVA + 200, 64, sink->lkey };
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 64);

	send.sge[0] = (struct ibv_sge){ IOVA + 100, 64, source->lkey };
	CHECK_OK(try_post_recv(&f->b, 1, &room, 1));
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer + 200, &f->a, 100, 64);
}

TEST(region_with_an_iova_is_not_reached_by_its_address, ONCE)
{
	pair_connect(f);
	struct ibv_mr *mr = MADE(ibv_reg_mr_iova2(f->b.pd, f->b.buffer, PAGE, 0, FULL_ACCESS));
	struct request write = request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);

	request_aim(&write, f->a.peer.buffer, mr->rkey);
	EXPECT_OUTCOME(&f->a, &write, IBV_WC_REM_ACCESS_ERR);
}

TEST(iova_must_keep_the_offset_in_the_page, ONCE)
{
	CHECK_REFUSED(ibv_reg_mr_iova2(f->a.pd, memory_map(PAGE), 64, 1, 0), EINVAL);
}

TEST(read_only_memory_can_be_a_source, ONCE)
{
	uint8_t *memory = memory_map(PAGE);

	pair_connect(f);
	pattern_fill(memory, PAGE, f->b.seed);
	CHECK_OK(mprotect(memory, PAGE, PROT_READ));
	struct ibv_mr *mr = memory_register(f->b.pd, memory, PAGE, IBV_ACCESS_REMOTE_READ);
	struct request read = request_new(&f->a, IBV_WR_RDMA_READ, 1, PAGE);

	request_aim(&read, (uintptr_t)memory, mr->rkey);
	EXPECT_OUTCOME(&f->a, &read, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer, &f->b, 0, PAGE);
}

TEST(read_only_memory_cannot_be_registered_for_writing, ONCE)
{
	uint8_t *memory = memory_map(2UL * BUFFER_SIZE);

	CHECK_OK(mprotect(memory + BUFFER_SIZE, BUFFER_SIZE, PROT_READ));
	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory + BUFFER_SIZE, 64, IBV_ACCESS_LOCAL_WRITE),
		      EFAULT);
	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory, BUFFER_SIZE + 1, IBV_ACCESS_LOCAL_WRITE), EFAULT);
}

TEST(unmapped_memory_cannot_be_registered, ONCE)
{
	uint8_t *memory = memory_map(3UL * BUFFER_SIZE);

	CHECK_OK(munmap(memory + BUFFER_SIZE, BUFFER_SIZE));
	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory + BUFFER_SIZE, 64, 0), EFAULT);
	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory, 3UL * BUFFER_SIZE, 0), EFAULT);
	CHECK_REFUSED(ibv_reg_mr(f->a.pd, NULL, 64, 0), EFAULT);
}

TEST(range_that_wraps_around_is_refused, ONCE)
{
	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory_map(PAGE), SIZE_MAX - PAGE, 0), EINVAL);
}

TEST(remote_changes_need_local_write_access, ONCE)
{
	uint8_t *memory = memory_map(PAGE);

	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory, PAGE, IBV_ACCESS_REMOTE_WRITE), EINVAL);
	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory, PAGE, IBV_ACCESS_REMOTE_ATOMIC), EINVAL);
}

TEST(unknown_access_flags_are_refused_unless_optional, ONCE)
{
	uint8_t *memory = memory_map(PAGE);

	CHECK_REFUSED(ibv_reg_mr(f->a.pd, memory, PAGE, 1 << 19), EINVAL);
	MADE(ibv_reg_mr(f->a.pd, memory, PAGE, IBV_ACCESS_RELAXED_ORDERING));
}

TEST(rkey_stays_stale_when_the_memory_is_registered_again, ONCE)
{
	pair_connect(f);
	write_and_read_back(f, f->a.peer.buffer + PAGE, f->a.peer.rkey, f->b.buffer + PAGE, 64);
	CHECK_OK(ibv_dereg_mr(f->b.mr));
	struct ibv_mr *again = memory_register(f->b.pd, f->b.buffer, BUFFER_SIZE, FULL_ACCESS);

	CHECK(again->rkey != f->a.peer.rkey);
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);
	EXPECT_SEND(&f->a, 1, IBV_WC_REM_ACCESS_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, 64);
}

TEST(lkey_stays_stale_when_the_memory_is_registered_again, ONCE)
{
	pair_connect(f);
	struct request write = request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);

	EXPECT_OUTCOME(&f->a, &write, IBV_WC_SUCCESS);
	CHECK_OK(ibv_dereg_mr(f->a.mr));
	memory_register(f->a.pd, f->a.buffer, BUFFER_SIZE, FULL_ACCESS);
	EXPECT_OUTCOME(&f->a, &write, IBV_WC_LOC_PROT_ERR);
}

TEST(new_mapping_at_an_old_address_is_the_one_reached, ONCE)
{
	uint8_t *memory = memory_map(BUFFER_SIZE);

	pair_connect(f);
	exercise_as_target(f, memory, 4 * PAGE);
	CHECK(mmap(memory, BUFFER_SIZE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == memory);
	exercise_as_target(f, memory, 4 * PAGE);
}

TEST(region_can_be_deregistered_after_its_address_is_reused, ONCE)
{
	side_open(&f->a);
	CHECK(mmap(f->a.buffer, BUFFER_SIZE, PROT_READ | PROT_WRITE,
		   MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) == f->a.buffer);
	pattern_fill(f->a.buffer, BUFFER_SIZE, f->b.seed);
	CHECK_OK(ibv_dereg_mr(f->a.mr));
	EXPECT_BYTES(f->a.buffer, &f->b, 0, BUFFER_SIZE);
}
