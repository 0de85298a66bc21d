#include "preload/side_stack.h"

#include "preload/library.h"

#define STACKS 16
#define STACK_BYTES (32 * 1024)

/* Only the pages that are used take memory. */
static _Alignas(16) uint8_t stacks[STACKS][STACK_BYTES];
static _Atomic uint32_t in_use; /* a bit for each */

__attribute__((visibility("hidden"))) void call_on_stack(void *argument, void (*work)(void *),
							 void *top);

/* The frame pointer keeps the former stack, and the unwinder is told so. */
#if defined(__x86_64__)
#define SWITCH_AND_CALL                                                                            \
	"push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp, -16\n"                               \
	"mov %rsp, %rbp; .cfi_def_cfa_register %rbp\n"                                             \
	"mov %rdx, %rsp; call *%rsi\n"                                                             \
	"leave; .cfi_def_cfa %rsp, 8\n"
#elif defined(__aarch64__)
#define SWITCH_AND_CALL                                                                            \
	"stp x29, x30, [sp, -16]!; .cfi_def_cfa_offset 16\n"                                       \
	".cfi_offset x29, -16; .cfi_offset x30, -8\n"                                              \
	"mov x29, sp; .cfi_def_cfa_register x29\n"                                                 \
	"mov sp, x2; blr x1\n"                                                                     \
	"mov sp, x29; ldp x29, x30, [sp], 16\n"                                                    \
	".cfi_def_cfa sp, 0; .cfi_restore x29; .cfi_restore x30\n"
#endif

__asm__(".pushsection .text; .p2align 4\n"
	".globl call_on_stack; .hidden call_on_stack; .type call_on_stack, %function\n"
	"call_on_stack: .cfi_startproc\n" SWITCH_AND_CALL "ret; .cfi_endproc\n"
	".size call_on_stack, . - call_on_stack; .popsection");

bool side_stack_holds(uintptr_t address)
{
	return address - (uintptr_t)stacks <= sizeof(stacks);
}

/* Returns its index, or -1. */
static int take_stack(void)
{
	if (is_watched_by_tool())
		return -1;
	for (uint32_t used = in_use; used != (1U << STACKS) - 1;) {
		const int index = __builtin_ctz(~used);

		if (atomic_compare_exchange_weak(&in_use, &used, used | 1U << index))
			return index;
	}
	return -1;
}

void side_stack_call_deferred(void (*work)(void *argument), void *argument)
{
	const bool stays = side_stack_holds((uintptr_t)__builtin_frame_address(0));
	const int index = stays ? -1 : take_stack();

	if (index < 0) {
		work(argument);
	} else {
		call_on_stack(argument, work, stacks[index] + sizeof(stacks[index]));
		atomic_fetch_and(&in_use, ~(1U << index));
	}
}

/* The kernel would take a handler's own stack for free while we are away from it. As
 * one frame, this takes less of a post's stack. */
__attribute__((flatten)) void side_stack_call(void (*work)(void *argument), void *argument)
{
	const uint64_t mask = signals_defer();

	side_stack_call_deferred(work, argument);
	signals_restore(mask);
}
