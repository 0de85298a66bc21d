/* preload/library.h: what every part of the preloaded library needs to live in another's process:
 * the functions that it hides, its settings, and care around forks and signals. */
#pragma once

#include "base/sys.h"
#include "base/util.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/resource.h>

/* Marks a definition that the library exports. Everything else is hidden. */
#define INTERPOSE __attribute__((visibility("default")))

/* Exports a function of this file under another name that libc has for it. */
#if __has_attribute(copy)
#define ALIAS(other, name)                                                                         \
	INTERPOSE __typeof__(name)(other) __attribute__((alias(#name), copy(name)))
#else
#define ALIAS(other, name) INTERPOSE __typeof__(name)(other) __attribute__((alias(#name)))
#endif

struct next_function {
	const char *name;
	void *_Atomic address;
};

void *next_resolve(struct next_function *function);
void next_resolve_all(void);

static inline void *next_lookup(struct next_function *function)
{
	void *address = atomic_load_explicit(&function->address, memory_order_relaxed);

	return likely(address) ? address : next_resolve(function);
}

/* The next definition of a declared function, as in NEXT(close)(fd). It keeps errno, and works
 * before constructors have run. */
#define NEXT(name)                                                                                 \
	({                                                                                         \
		static struct next_function next_entry                                             \
			__attribute__((section("next_functions"))) = { #name, NULL };              \
		(__typeof__(&(name)))next_lookup(&next_entry);                                     \
	})

/* A function of any later object, also of a plug-in. NULL unless exactly one defines it. */
void *only_definition(const char *name);

/* A function of the loaded object with that file name, whoever hides it. It takes no lock. */
void *definition_in(const char *file, const char *name);

/* The path by which the loader found this library. */
const char *library_path(void);
/* Whether an address is in this library's code. */
bool library_holds(const void *address);

/* The loader has made the addresses in a dynamic section absolute. */
static inline uintptr_t dynamic_value(const ElfW(Dyn) * dynamic, int64_t tag)
{
	while (dynamic->d_tag != DT_NULL && dynamic->d_tag != tag)
		dynamic++;
	return dynamic->d_tag == tag ? dynamic->d_un.d_ptr : 0;
}

/* The dynamic symbols of a loaded object, with their GNU hash table. */
struct symbol_table {
	ElfW(Sym) * symbols;
	const char *names;
	const ElfW(Versym) * versions; /* or NULL */
	const uint32_t *buckets;
	const uint32_t *chains; /* by a symbol's index; the low bit ends a chain */
	uint32_t bucket_count;
};

/* False if the object has no such hash table. */
bool symbol_table_read(const struct link_map *map, struct symbol_table *table);

/* No signal cuts it short, and it is no point of cancellation. */
void sleep_until(uint64_t end_ns);

/* Which fabric and node this process belongs to. */

struct settings {
	const char *fabric_dir;
	uint32_t node_index;
	const char *node_root; /* holds the node's sys/ and dev/; no slash at the end */
	const char *check;     /* the value of ENV_CHECK, or NULL */
	const char *chaos;     /* the value of ENV_CHAOS, or NULL */
	uint64_t chaos_seed;
	bool hooks_are_off; /* by ENV_HOOKS */
	struct rlimit inherited_memlock;
};

/* NULL outside a fabric. The environment is read once, when the library loads or at an earlier
 * call, so the program may clear it. Keeps errno. */
const struct settings *settings_get(void);

struct settings_store {
	struct settings settings;
	char chaos[sizeof("18446744073709551615")];
	char fabric_dir[PATH_MAX], node_root[PATH_MAX], check[PATH_MAX];
};

/* Reads the environment as it is now. False if that names no fabric. */
bool settings_read(struct settings_store *store);

/* The order of the library's fork handlers. */

/* Before a fork they run from the last to the first, which is the order of their locks. */
enum fork_order {
	FORK_WITHHELD_PAGES = 101,
	FORK_HIDDEN,
	FORK_CONNECTIONS,
	FORK_LISTINGS,

	FORK_PINS,
	FORK_SHARED_MEMORY,
	FORK_DESCRIPTORS,
	FORK_ATTACHMENT,
	FORK_UMAD,
	FORK_POLLER,
	FORK_IMPORTS,
	FORK_HOOKS,
	FORK_UNSHARING,
};

/* Marks the function that calls pthread_atfork. It runs at load time, since a handler that one
 * thread adds while another forks is not called, and the child would inherit a held lock. It also
 * puts ours closest to the fork, so that the program's own handlers may use verbs. */
#define WATCHES_FORKS(order) __attribute__((constructor(order)))

/* Keeps the program's signal handlers out of a short step of ours, as they are
 * kept out of a system call. */

#define SIGNAL_BIT(number) (UINT64_C(1) << ((number)-1))

/* A blocked fault would kill, so those stay. */
#define SIGNALS_DEFERRED                                                                           \
	(~(SIGNAL_BIT(SIGSEGV) | SIGNAL_BIT(SIGBUS) | SIGNAL_BIT(SIGILL) | SIGNAL_BIT(SIGFPE) |    \
	   SIGNAL_BIT(SIGTRAP) | SIGNAL_BIT(SIGSYS)))

/* Returns the former mask, in the kernel's form. */
static inline uint64_t signals_defer(void)
{
	const uint64_t deferred = SIGNALS_DEFERRED;
	uint64_t former = 0;

	sys_direct(SYS_rt_sigprocmask, SIG_BLOCK, &deferred, &former, sizeof(former));
	return former;
}

static inline void signals_restore(uint64_t mask)
{
	sys_direct(SYS_rt_sigprocmask, SIG_SETMASK, &mask, NULL, sizeof(mask));
}

/* A lock and a signal mask for code that libc's memory calls reach.
 * It also runs as a thread ends, when a sanitizer's pthread_mutex_lock would crash. */

/* A lock that is all zeros is free. */
struct bare_lock {
	_Atomic uint32_t state;
};

enum {
	BARE_LOCK_FREE,
	BARE_LOCK_HELD,
	BARE_LOCK_WANTED
};

static inline void bare_lock_take(struct bare_lock *lock)
{
	if (atomic_compare_exchange_strong(&lock->state, &(uint32_t){ BARE_LOCK_FREE },
					   BARE_LOCK_HELD))
		return;
	while (atomic_exchange(&lock->state, BARE_LOCK_WANTED) != BARE_LOCK_FREE)
		sys_trap(SYS_futex, (long)&lock->state, FUTEX_WAIT_PRIVATE, BARE_LOCK_WANTED, 0, 0,
			 0);
}

static inline void bare_lock_release(struct bare_lock *lock)
{
	if (atomic_exchange(&lock->state, BARE_LOCK_FREE) == BARE_LOCK_WANTED)
		sys_trap(SYS_futex, (long)&lock->state, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
}

/* Blocks signals first, since a handler may want the lock. Returns the mask as it was. */
static inline uint64_t bare_lock_enter(struct bare_lock *lock)
{
	const uint64_t mask = signals_defer();

	bare_lock_take(lock);
	return mask;
}

static inline void bare_lock_leave(struct bare_lock *lock, uint64_t mask)
{
	bare_lock_release(lock);
	signals_restore(mask);
}

/* Keeps valgrind from blaming the program for what an adapter would do unseen,
 * such as sending a buffer's uninitialised padding. */

extern bool is_under_valgrind;

extern void thread_sanitizer(void) __asm__("__tsan_init") __attribute__((weak));

/* These tools misjudge side stacks and letterboxes. Valgrind does not see the service write. A
 * program's ThreadSanitizer sees what libc writes, but not how the memory passes between threads.
 */
static inline bool is_watched_by_tool(void)
{
	return is_under_valgrind || thread_sanitizer;
}

void valgrind_hush(bool is_quiet);

/* Valgrind's own macros would cost each post their stores and their stack. */
#define QUIET_BEGIN() (unlikely(is_under_valgrind) ? valgrind_hush(true) : (void)0)
#define QUIET_END() (unlikely(is_under_valgrind) ? valgrind_hush(false) : (void)0)
