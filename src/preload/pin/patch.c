#include "preload/pin/patch.h"

#include "preload/pin/calls.h"
#include "preload/quiet.h"
#include "preload/settings.h"
#include "preload/span.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>
#include <stdatomic.h>

#define JUMP_WORDS_MAX 3

/* The break as libc's sbrk knows it. */
extern void *__curbrk; /* NOLINT(bugprone-reserved-identifier) */

#define READ_EXECUTE (PROT_READ | PROT_EXEC)

static bool is_patched;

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

static long our_syscall(long number, long a, long b, long c, long d, long e, long f)
{
	if (is_memory_call(number))
		return watch(number, a, b, c, d, e, f);
	return sys_result(sys_trap(number, a, b, c, d, e, f));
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
	ENTRY(syscall),	      ENTRY(mmap),	ENTRY(munmap),	  ENTRY(mremap), ENTRY(madvise),
	ENTRY(mprotect),      ENTRY(shmat),	ENTRY(shmdt),	  ENTRY(brk),	 ENTRY(truncate),
	ENTRY(pkey_mprotect), ENTRY(ftruncate), ENTRY(fallocate),
};

#if defined(__x86_64__)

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

/* Returns the length in words. A near jump is one store, which another thread sees whole. */
static uint32_t encode_jump(uint64_t jump[JUMP_WORDS_MAX], const uint64_t *from, uint64_t to)
{
	const int64_t distance = (int64_t)(to - ((uintptr_t)from + 5));

	if (distance == (int32_t)distance) {
		jump[0] = (*from >> 40 << 40) | (uint64_t)(uint32_t)distance << 8 | 0xe9;
		return 1;
	}
	jump[0] = 0x0000000225ff; /* jmp *2(%rip) */
	jump[1] = to;
	return 2;
}

#else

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

static uint32_t encode_jump(uint64_t jump[JUMP_WORDS_MAX], const uint64_t *from UNUSED, uint64_t to)
{
	jump[0] = UINT64_C(0x58000070d503245f); /* bti c; ldr x16, to */
	jump[1] = UINT64_C(0xd503201fd61f0200); /* br x16; nop */
	jump[2] = to;
	return 3;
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

static void write_jump(uint64_t *code, uint64_t to)
{
	uint64_t jump[JUMP_WORDS_MAX];

	for (uint32_t word = encode_jump(jump, code, to); word--;)
		((volatile uint64_t *)code)[word] = jump[word];
	__builtin___clear_cache((char *)code, (char *)(code + JUMP_WORDS_MAX));
	CODE_CHANGED(code, sizeof(jump));
}

static void patch_all(void)
{
	const int saved_errno = errno;
	void *libc = dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	uint64_t *code[ARRAY_SIZE(entries)];
	struct span text = { UINT64_MAX, 0 };

	for (size_t i = 0; libc && i < ARRAY_SIZE(entries); i++) {
		code[i] = dlsym(libc, entries[i].name);
		if (!code[i])
			continue;
		text.start = MIN(text.start, (uintptr_t)code[i]);
		text.end = MAX(text.end, (uintptr_t)(code[i] + JUMP_WORDS_MAX));
	}
	text = span_of_pages(text.start, libc ? span_bytes(text) : 0);
	is_patched = libc && !span_protect(text, READ_EXECUTE | PROT_WRITE);
	for (size_t i = 0; is_patched && i < ARRAY_SIZE(entries); i++)
		if (code[i] && is_wanted(entries[i].ours) && !is_taken((const uint8_t *)code[i]))
			write_jump(code[i], (uintptr_t)entries[i].ours);
	if (is_patched) {
		span_protect(text, READ_EXECUTE);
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
	const struct span text =
		span_of_pages((uintptr_t)chain->code, JUMP_WORDS_MAX * sizeof(uint64_t));

	if (!hook || hook == (uintptr_t)ours || hook == (uintptr_t)our_brk ||
	    span_protect(text, READ_EXECUTE | PROT_WRITE))
		return;
	chain->hook = (long (*)(long))hook;
	write_jump(chain->code, (uintptr_t)ours);
	span_protect(text, READ_EXECUTE);
}

bool libc_patch(void)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	static atomic_flag is_chaining = ATOMIC_FLAG_INIT;

	pthread_once(&once, patch_all);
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
		libc_patch();
}
