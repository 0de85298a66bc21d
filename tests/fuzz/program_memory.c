#include "fuzz/program_memory.h"

#include <assert.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* Low enough for ASan to leave it free, and for a fuzzer to hit. */
#define START 0x20000000
#define BYTES (2U << 20)
#define PIECE_BYTES_MAX (64U << 10)
#define PIECES_MAX 64
#define GUARD_BYTE 0xa5

/* ASan's, which a build without it lacks. */
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */
void __asan_poison_memory_region(const volatile void *start, size_t bytes);
void __asan_unpoison_memory_region(const volatile void *start, size_t bytes);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static int fd = -1;
static uint8_t *memory;
static size_t used = BYTES;
static uint32_t piece_count;
static struct piece {
	uint8_t *start;
	size_t bytes;
} pieces[PIECES_MAX];

static void create(void)
{
	fd = memfd_create("program", MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (ftruncate(fd, START + BYTES) || fcntl(fd, F_ADD_SEALS, F_SEAL_GROW))
		abort();
	memory = mmap((void *)START, BYTES, PROT_READ | PROT_WRITE,
		      MAP_SHARED | MAP_FIXED_NOREPLACE, fd, START);
	assert(memory == (void *)START);
}

static void make_guard(uint8_t *start, size_t bytes)
{
	__asan_unpoison_memory_region(start, bytes);
	memset(start, GUARD_BYTE, bytes);
	__asan_poison_memory_region(start, bytes);
}

/* A damaged address may have led anywhere in the file, and what was stored there must go too. */
void program_memory_clear(void)
{
	const int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;

	if (!memory)
		create();
	make_guard(memory, used);
	fallocate(fd, punch, 0, START);
	used = 0;
	piece_count = 0;
}

struct message_fds program_memory_lend(bool with_page_file)
{
	struct message_fds fds = { 0 };

	while (fds.count < 1U + with_page_file)
		fds.fd[fds.count++] = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	return fds;
}

uint8_t *program_memory_take(size_t bytes, size_t skew)
{
	const size_t page_bytes = (size_t)getpagesize();
	const size_t start = (used ?: page_bytes) + skew;
	const size_t end = align_up(start + bytes + 1, page_bytes);

	assert(bytes <= PIECE_BYTES_MAX);
	if (piece_count == PIECES_MAX || end + PIECE_BYTES_MAX > BYTES)
		return pieces[piece_count - 1].start;
	used = end;
	pieces[piece_count++] = (struct piece){ memory + start, bytes };
	__asan_unpoison_memory_region(memory + start, bytes);
	return memset(memory + start, 0, bytes);
}

void program_memory_guard(uint8_t *piece, size_t bytes)
{
	for (uint32_t i = 0; i < piece_count; i++)
		if (pieces[i].start == piece)
			pieces[i].bytes = 0;
	make_guard(piece, bytes);
}

void program_memory_check(void)
{
	const uint8_t *guard = memory;

	__asan_unpoison_memory_region(memory, used);
	for (uint32_t i = 0; i <= piece_count; i++) {
		const struct piece next =
			i < piece_count ? pieces[i] : (struct piece){ memory + used };
		const size_t bytes = (size_t)(next.start - guard);

		assert(!bytes ||
		       (*guard == GUARD_BYTE && memcmp(guard, guard + 1, bytes - 1) == 0));
		guard = next.start + next.bytes;
	}
}
