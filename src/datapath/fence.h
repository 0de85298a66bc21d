/* datapath/fence.h: stores that do not happen once the service has raised a thread's fence.
 * Each one tests the fence and stores within a restartable sequence. The kernel sends a thread
 * that was preempted, stopped or signalled in between back to the test, so no store comes late. */
#pragma once

#include "base/util.h"

#include <stdatomic.h>

#if __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#else
#define RSEQ_SIG 0
#endif

/* A thread that a debugger steps through a sequence would be restarted for ever. */
#define FENCE_PATIENCE 64

/* A thread's fence lies in its journal, in shared memory. */
struct fence {
	_Atomic uint32_t is_raised; /* anyone raises it, and the service lowers it */
	int32_t patience;	    /* the restarts that are left before the thread raises it */
};

/* What a thread needs for its stores. */
struct fenced {
	struct fence *fence;
	uint64_t *sequence; /* its `rseq_cs`, or any word for a thread that is never fenced */
};

/* This thread's `struct rseq`. NULL under Valgrind, and with a C library that registers none. */
static inline void *fence_thread_area(void)
{
#if __has_include(<sys/rseq.h>)
	struct rseq *area = (struct rseq *)((char *)__builtin_thread_pointer() + __rseq_offset);

	return likely(__rseq_size && (int32_t)area->cpu_id >= 0) ? area : NULL;
#else
	return NULL;
#endif
}

/* The kernel's `struct rseq` begins like this. */
struct fence_thread_area {
	uint32_t cpu_id_start, cpu_id;
	uint64_t sequence;
};

#define FENCE_TEXT_(value) #value
#define FENCE_TEXT(value) FENCE_TEXT_(value)

/* The sequence runs from label 1 to 2, and restarts at 4. Label 5 is where a fenced thread goes. */
#define FENCE_DESCRIPTOR                                                                           \
	".pushsection __rseq_cs, \"aw\"\n"                                                         \
	".balign 32\n"                                                                             \
	"3: .long 0, 0\n"                                                                          \
	".quad 1f, 2f - 1f, 4f\n"                                                                  \
	".popsection\n"

#if defined(__x86_64__)

#define FENCE_SEQUENCE(body, after)                                                                \
	FENCE_DESCRIPTOR                                                                           \
	"0: leaq 3b(%%rip), %%r11\n"                                                               \
	"movq %%r11, (%[sequence])\n"                                                              \
	"1: cmpl $0, (%[fence])\n"                                                                 \
	"jne 5f\n" body "\n"                                                                       \
	"2: " after "\n"                                                                           \
	"5:\n"                                                                                     \
	".pushsection __rseq_restart, \"ax\"\n"                                                    \
	".byte 0x0f, 0xb9, 0x3d\n"                                                                 \
	".long " FENCE_TEXT(RSEQ_SIG) "\n"                                                         \
				      "4: decl 4(%[fence])\n"                                      \
				      "jns 0b\n"                                                   \
				      "movl $1, (%[fence])\n"                                      \
				      "jmp 5b\n"                                                   \
				      ".popsection\n"
#define FENCE_PLACE "+m"
#define FENCE_STORE_1 "movb %b[value], %[place]"
#define FENCE_STORE_2 "movw %w[value], %[place]"
#define FENCE_STORE_4 "movl %k[value], %[place]"
#define FENCE_STORE_8 "movq %q[value], %[place]"
#define FENCE_STORE_BLOCK(n) "movups %[block" #n "], %[place" #n "]\n"
#define FENCE_WORD "er"
#define FENCE_BLOCK "x"
/* Only the way through the store leaves the zero flag set. */
#define FENCE_MARK ""
#define FENCE_STORED "=@ccz"
#define FENCE_CLOBBERS "r11"
/* A restart finds the three registers as far as the instruction had come. */
#define FENCE_COPY(fenced, to, from, length)                                                       \
	__asm__ volatile(FENCE_SEQUENCE("rep movsb", "")                                           \
			 : "+D"(to), "+S"(from), "+c"(length)                                      \
			 : FENCE_INPUTS(fenced)                                                    \
			 : FENCE_CLOBBERS, "memory")

#elif defined(__aarch64__)

#define FENCE_SEQUENCE(body, after)                                                                \
	FENCE_DESCRIPTOR                                                                           \
	"0: adrp x15, 3b\n"                                                                        \
	"add x15, x15, :lo12:3b\n"                                                                 \
	"str x15, [%[sequence]]\n"                                                                 \
	"1: ldr w15, [%[fence]]\n"                                                                 \
	"cbnz w15, 5f\n" body "\n"                                                                 \
	"2: " after "\n"                                                                           \
	"b 5f\n"                                                                                   \
	".inst " FENCE_TEXT(RSEQ_SIG) "\n"                                                         \
				      "4: ldr w15, [%[fence], #4]\n"                               \
				      "subs w15, w15, #1\n"                                        \
				      "str w15, [%[fence], #4]\n"                                  \
				      "b.ge 0b\n"                                                  \
				      "str w15, [%[fence]]\n"                                      \
				      "5:\n"
#define FENCE_CLOBBERS "x15", "cc"
#define FENCE_PLACE "+Q"
#define FENCE_STORE_1 "strb %w[value], %[place]"
#define FENCE_STORE_2 "strh %w[value], %[place]"
#define FENCE_STORE_4 "str %w[value], %[place]"
#define FENCE_STORE_8 "str %x[value], %[place]"
#define FENCE_STORE_BLOCK(n) "str %q[block" #n "], %[place" #n "]\n"
#define FENCE_WORD "r"
#define FENCE_BLOCK "w"
#define FENCE_MARK "mov %w[stored], #1"
#define FENCE_STORED "+&r"
/* One register says how far it has come, so a restart goes on from there. The last round is moved
 * back to end with the data. */
#define FENCE_COPY(fenced, to, from, length)                                                       \
	__asm__ volatile("mov x14, #0\n" FENCE_SEQUENCE("6: cmp x14, %[last]\n"                    \
							"csel x14, x14, %[last], lo\n"             \
							"add x15, %[source], x14\n"                \
							"ldp q0, q1, [x15]\n"                      \
							"add x15, %[target], x14\n"                \
							"stp q0, q1, [x15]\n"                      \
							"add x14, x14, #32\n"                      \
							"b.lo 6b",                                 \
							"")                                        \
			 :                                                                         \
			 : FENCE_INPUTS(fenced), [target] "r"(to), [source] "r"(from),             \
			   [last] "r"((length)-32)                                                 \
			 : FENCE_CLOBBERS, "x14", "v0", "v1", "memory")

#endif

#define FENCE_INPUTS(fenced) [fence] "r"((fenced).fence), [sequence] "r"((fenced).sequence)
#define FENCE_STORE(fenced, bytes, type, to, word, stored)                                         \
	__asm__ volatile(                                                                          \
		FENCE_SEQUENCE(FENCE_STORE_##bytes, FENCE_MARK)                                    \
		: [place] FENCE_PLACE(*(uint8_t(*)[bytes])(to)), [stored] FENCE_STORED(stored)     \
		: [value] FENCE_WORD((type)(word)), FENCE_INPUTS(fenced)                           \
		: FENCE_CLOBBERS)

static ALWAYS_INLINE bool fence_is_raised(const struct fence *fence)
{
	return unlikely(atomic_load_explicit(&fence->is_raised, memory_order_acquire));
}

/* One store of 1, 2, 4 or 8 bytes. False if it did not happen. */
static ALWAYS_INLINE bool fenced_store(struct fenced fenced, volatile void *to, uint64_t word,
				       size_t bytes)
{
	bool stored = false;

	if (bytes == 8)
		FENCE_STORE(fenced, 8, uint64_t, to, word, stored);
	else if (bytes == 4)
		FENCE_STORE(fenced, 4, uint32_t, to, word, stored);
	else if (bytes == 2)
		FENCE_STORE(fenced, 2, uint16_t, to, word, stored);
	else
		FENCE_STORE(fenced, 1, uint8_t, to, word, stored);
	return likely(stored);
}

/* Two words, which need no alignment and may stand for any type. */
typedef uint64_t fence_block __attribute__((vector_size(16), aligned(1), may_alias));

struct block_store {
	fence_block *to;
	fence_block block;
};

#define FENCE_BLOCKS 4
#define FENCE_BLOCK_PLACE(n) [place##n] "+m"(*stores[n].to)
#define FENCE_BLOCK_VALUE(n) [block##n] FENCE_BLOCK(stores[n].block)

/* The stores share one sequence, so each may be made twice. If the fence is raised, only some may
 * happen. */
static ALWAYS_INLINE void fenced_store_blocks(struct fenced fenced,
					      const struct block_store stores[FENCE_BLOCKS])
{
	__asm__ volatile(FENCE_SEQUENCE(FENCE_STORE_BLOCK(0) FENCE_STORE_BLOCK(1)
						FENCE_STORE_BLOCK(2) FENCE_STORE_BLOCK(3),
					"")
			 : FENCE_BLOCK_PLACE(0), FENCE_BLOCK_PLACE(1), FENCE_BLOCK_PLACE(2),
			   FENCE_BLOCK_PLACE(3)
			 : FENCE_BLOCK_VALUE(0), FENCE_BLOCK_VALUE(1), FENCE_BLOCK_VALUE(2),
			   FENCE_BLOCK_VALUE(3), FENCE_INPUTS(fenced)
			 : FENCE_CLOBBERS);
}

/* A block that would reach past the end is moved back to end with the data. */
static ALWAYS_INLINE struct block_store fence_block_of_copy(void *to, const void *from,
							    size_t length, size_t index)
{
	const size_t start = MIN(index * sizeof(fence_block), length - sizeof(fence_block));

	return (struct block_store){ (fence_block *)((uint8_t *)to + start),
				     *(const fence_block *)((const uint8_t *)from + start) };
}

/* Bytes may be stored twice, and in any order. If the fence is raised, only some may arrive. */
static ALWAYS_INLINE void fenced_copy(struct fenced fenced, void *to, const void *from,
				      size_t length)
{
	uint64_t word = 0;

	if (length > FENCE_BLOCKS * sizeof(fence_block)) {
		FENCE_COPY(fenced, to, from, length);
	} else if (length >= sizeof(fence_block)) {
		fenced_store_blocks(
			fenced, (struct block_store[]){ fence_block_of_copy(to, from, length, 0),
							fence_block_of_copy(to, from, length, 1),
							fence_block_of_copy(to, from, length, 2),
							fence_block_of_copy(to, from, length, 3) });
	} else if (length >= sizeof(word)) {
		for (size_t at = 0; at < length; at += sizeof(word)) {
			const size_t start = MIN(at, length - sizeof(word));

			memcpy(&word, (const uint8_t *)from + start, sizeof(word));
			fenced_store(fenced, (uint8_t *)to + start, word, sizeof(word));
		}
	} else {
		for (size_t at = 0; at < length; at++)
			fenced_store(fenced, (uint8_t *)to + at, ((const uint8_t *)from)[at], 1);
	}
}
