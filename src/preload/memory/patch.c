#include "preload/memory/pins.h"

#include "base/code_patch.h"
#include "preload/attachment.h"
#include "preload/library.h"
#include "preload/memory/internal.h"
#include "preload/memory/ranges.h"
#include "preload/paths/paths.h"
#include "preload/timed.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdatomic.h>

#define FUNCTION_ALIGNMENT 16

/* The break as libc's sbrk knows it. */
extern void *__curbrk; /* NOLINT(bugprone-reserved-identifier) */

static bool is_patched;
static uint64_t in_loader; /* an address in its code */

/* An entry point where we come before another library's hook. */
static struct chain {
	uint64_t *code;
	long (*_Atomic hook)(long argument);
} brk_chain, sbrk_chain;

static __attribute__((noinline)) long watch(long number, long a, long b, long c, long d, long e,
					    long f)
{
	return sys_result(memory_call(&(struct memory_call){ number, { a, b, c, d, e, f } }));
}

static bool closes_descriptors(long number)
{
#ifdef SYS_dup2
	if (number == SYS_dup2)
		return true;
#endif
	return number == SYS_close || number == SYS_dup3 || number == SYS_close_range;
}

static inline bool is_memory_call(long number)
{
	switch (number) {
	case SYS_mmap:
	case SYS_munmap:
	case SYS_mremap:
	case SYS_remap_file_pages:
	case SYS_madvise:
	case SYS_mprotect:
	case SYS_pkey_mprotect:
	case SYS_shmat:
	case SYS_shmdt:
	case SYS_brk:
	case SYS_truncate:
	case SYS_ftruncate:
	case SYS_fallocate:
		return true;
	default:
		return false;
	}
}

static bool makes_task(long number)
{
#ifdef SYS_fork
	if (number == SYS_fork)
		return true;
#endif
	return number == SYS_clone || number == SYS_clone3;
}

static long our_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (is_memory_call(number))
		return watch(number, a, b, c, d, e, f);
	if (is_path_call(number))
		return path_call(number, (long[]){ a, b, c, d, e, f });

	long result;

	if (timed_calls() &&
	    timed_calls()->serve_call(number, (long[]){ a, b, c, d, e, f }, &result))
		return result;
	if (makes_task(number))
		return sys_result(share_clone_call(number, (long[]){ a, b, c, d, e, f }));
	if (number == SYS_process_vm_readv || number == SYS_process_vm_writev)
		return sys_result(copy_call(number, (long[]){ a, b, c, d, e, f }));

	const bool cannot_wait = number == SYS_futex && freeze_would_fail_futex(b);

	if (cannot_wait)
		freeze_enter_call();
	result = sys_trap(number, a, b, c, d, e, f);
	if (cannot_wait)
		freeze_leave_call();
	if (closes_descriptors(number))
		peer_cache_doubt(&attachment.view);
	return sys_result(result);
}

static long our_mmap(long address, long length, int protection, int flags, int fd, long offset)
{
	return watch(SYS_mmap, address, length, protection, flags, fd, offset);
}

static long our_munmap(long address, long length)
{
	return watch(SYS_munmap, address, length, 0, 0, 0, 0);
}

static long our_mremap(long address, long old_length, long new_length, int flags, long target)
{
	return watch(SYS_mremap, address, old_length, new_length, flags,
		     flags & (MREMAP_FIXED | MREMAP_DONTUNMAP) ? target : 0, 0);
}

static long our_remap_file_pages(long address, long length, int protection, long page, int flags)
{
	return watch(SYS_remap_file_pages, address, length, protection, page, flags, 0);
}

static long our_madvise(long address, long length, int advice)
{
	return watch(SYS_madvise, address, length, advice, 0, 0, 0);
}

static long our_mprotect(long address, long length, int protection)
{
	return watch(SYS_mprotect, address, length, protection, 0, 0, 0);
}

static long our_pkey_mprotect(long address, long length, int protection, int key)
{
	return watch(key == -1 ? SYS_mprotect : SYS_pkey_mprotect, address, length, protection, key,
		     0, 0);
}

static long our_shmat(int id, long address, int flags)
{
	return watch(SYS_shmat, id, address, flags, 0, 0, 0);
}

static long our_shmdt(long address)
{
	return watch(SYS_shmdt, address, 0, 0, 0, 0, 0);
}

static long our_brk(void *wanted)
{
	__curbrk = (void *)watch(SYS_brk, (long)wanted, 0, 0, 0, 0, 0);
	return sys_result((uintptr_t)__curbrk < (uintptr_t)wanted ? -ENOMEM : 0);
}

static long chained_brk(long wanted)
{
	memory_call_forestall(&(struct memory_call){ SYS_brk, { wanted } });
	return brk_chain.hook(wanted);
}

static long chained_sbrk(long increment)
{
	if (increment < 0)
		memory_call_forestall(
			&(struct memory_call){ SYS_brk, { current_break() + increment } });
	return sbrk_chain.hook(increment);
}

static long our_truncate(long path, long size)
{
	return watch(SYS_truncate, path, size, 0, 0, 0, 0);
}

static long our_ftruncate(int fd, long size)
{
	return watch(SYS_ftruncate, fd, size, 0, 0, 0, 0);
}

static long our_fallocate(int fd, int mode, long offset, long length)
{
	return watch(SYS_fallocate, fd, mode, offset, length, 0, 0);
}

#define ENTRY(name)                                                                                \
	{                                                                                          \
#name, (void (*)(void))our_##name                                                  \
	}

static const struct {
	const char *name;
	void (*ours)(void);
} entries[] = {
	ENTRY(syscall),	      ENTRY(mmap),
	ENTRY(munmap),	      ENTRY(mremap),
	ENTRY(madvise),	      ENTRY(mprotect),
	ENTRY(shmat),	      ENTRY(shmdt),
	ENTRY(brk),	      ENTRY(truncate),
	ENTRY(pkey_mprotect), ENTRY(ftruncate),
	ENTRY(fallocate),     ENTRY(remap_file_pages),
};

#if defined(__x86_64__)

/* mov $SYS_munmap, %eax; syscall; cmp $-4095, %rax */
static const uint8_t munmap_code[] = { 0xb8, 0x0b, 0, 0, 0, 0x0f, 0x05, 0x48, 0x3d, 0x01, 0xf0 };

/* Where the jump at `code` leads, or 0 if there is none. */
static uint64_t jump_target(const uint8_t *code)
{
	uint64_t target = 0;
	int32_t distance;

	memcpy(&distance, code + 1, sizeof(distance));
	if (code[0] == 0xe9)
		return (uintptr_t)code + 5 + (uint64_t)distance;
	if ((code[0] & 0xfe) == 0x48 &&
	    (code[1] & 0xf8) == 0xb8) /* movabs, for the jump after it */
		memcpy(&target, code + 2, sizeof(target));
	return target;
}

/* Whether it begins with another library's jump, or holds a debugger's breakpoint. */
static bool is_taken(const uint8_t *code)
{
	static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };

	if (!memcmp(code, endbr64, sizeof(endbr64)))
		code += sizeof(endbr64);
	return code[0] == 0xcc || jump_target(code);
}

#else

/* mov x8, SYS_munmap; svc 0; cmn x0, 4095 */
static const uint32_t munmap_code[] = { 0xd2801ae8, 0xd4000001, 0xb13ffc1f };

/* Hooks have no reason to pass `syscall` by here, so none is chained. */
static uint64_t jump_target(const uint8_t *code UNUSED)
{
	return 0;
}

static bool is_taken(const uint8_t *code)
{
	const uint32_t *instructions = (const uint32_t *)code;

	for (int i = 0; i < 2 * JUMP_WORDS_MAX; i++)
		if ((instructions[i] & 0xfffffc1f) == 0xd61f0000 || /* br */
		    (instructions[i] & 0xffe0001f) == 0xd4200000)   /* brk */
			return true;
	return false;
}

#endif

/* A library that is built for ThreadSanitizer cannot run in the madvise that ends a thread. */
static bool is_wanted(void (*ours)(void) UNUSED)
{
#if defined(__SANITIZE_THREAD__)
	return ours != (void (*)(void))our_madvise;
#else
	return true;
#endif
}

static void patch_all(void)
{
	const int saved_errno = errno;
	void *libc = NEXT(dlopen)(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	uint64_t *code[ARRAY_SIZE(entries)];
	struct span all = { UINT64_MAX, 0 };
	struct open_code text;

	for (size_t i = 0; libc && i < ARRAY_SIZE(entries); i++) {
		code[i] = dlsym(libc, entries[i].name);
		if (!code[i])
			continue;
		all.start = MIN(all.start, (uintptr_t)code[i]);
		all.end = MAX(all.end, (uintptr_t)(code[i] + JUMP_WORDS_MAX));
	}
	is_patched = libc && code_open(&text, all.start, all.end);
	if (is_patched) {
		for (size_t i = 0; is_patched && i < ARRAY_SIZE(entries); i++)
			if (code[i] && is_wanted(entries[i].ours) &&
			    !is_taken((const uint8_t *)code[i]))
				is_patched =
					code_write_jump(&text, code[i], (uintptr_t)entries[i].ours);
		code_close(&text);
		in_loader = (uintptr_t)dlsym(libc, "__tls_get_addr");
		brk_chain.code = dlsym(libc, "brk");
		sbrk_chain.code = dlsym(libc, "sbrk");
	}
	if (libc)
		dlclose(libc);
	errno = saved_errno;
}

/* Some hooks for the break make the system call by themselves, so we must come first. */
static void chain_hook(struct chain *chain, long (*ours)(long argument))
{
	const uint64_t hook = chain->code ? jump_target((const uint8_t *)chain->code) : 0;

	if (!hook || hook == (uintptr_t)ours || hook == (uintptr_t)our_brk)
		return;
	chain->hook = (long (*)(long))hook;
	code_redirect(chain->code, (uintptr_t)ours);
}

/* dlclose calls the loader's own munmap. That has no symbol, so we know it by its instructions,
 * before which it has at most one that marks a function's start. */
static void patch_loader(void)
{
	struct mapping text;
	struct maps maps;

	maps_begin(&maps, MAPS_SHARED);
	if (!in_loader || maps_find(&maps, in_loader, &text) || !(text.protection & PROT_READ))
		return;

	const uint64_t found = (uintptr_t)memmem(span_pointer(text.span), span_bytes(text.span),
						 munmap_code, sizeof(munmap_code));

	if (found && found % FUNCTION_ALIGNMENT <= sizeof(uint32_t))
		code_redirect((uint64_t *)align_down(found, FUNCTION_ALIGNMENT),
			      (uintptr_t)our_munmap);
}

static pthread_once_t libc_once = PTHREAD_ONCE_INIT;

static void watch_all(void)
{
	pthread_once(&libc_once, patch_all);
	patch_loader();
	sanitizer_watch_frees();
}

bool libc_patch(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static atomic_flag is_chaining = ATOMIC_FLAG_INIT;

	pthread_once(&once, watch_all);
	if (!atomic_flag_test_and_set(&is_chaining)) {
		chain_hook(&brk_chain, chained_brk);
		chain_hook(&sbrk_chain, chained_sbrk);
		atomic_flag_clear(&is_chaining);
	}
	return is_patched;
}

/* Later, other threads could be inside those functions, and a library that takes its own patches
 * out again would put back the code that it found, without ours. */
__attribute__((constructor)) static void patch_at_load(void)
{
	if (settings_get())
		pthread_once(&libc_once, patch_all);
}
