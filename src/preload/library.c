#include "preload/library.h"
#include "base/clock.h"
#include "base/util.h"
#include "preload/timed.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#if __has_include(<valgrind/valgrind.h>)
#include <valgrind/valgrind.h>
#endif

/* The linker marks the ends of the section that NEXT fills. A unit test may have no such section.
 */
extern struct next_function __start_next_functions[] __attribute__((weak, visibility("hidden")));
extern struct next_function __stop_next_functions[] __attribute__((weak, visibility("hidden")));

/* NULL in a namespace of dlmopen. */
static const struct link_map *own_map(void)
{
	const struct link_map *map = _r_debug.r_map;

	while (map && map->l_ld != _DYNAMIC)
		map = map->l_next;
	return map;
}

bool symbol_table_read(const struct link_map *map, struct symbol_table *table)
{
	const uintptr_t hash = dynamic_value(map->l_ld, DT_GNU_HASH);
	/* The loader leaves the addresses in a read-only dynamic section relative. */
	const uintptr_t base = hash < map->l_addr ? map->l_addr : 0;
	const uintptr_t versions = dynamic_value(map->l_ld, DT_VERSYM);
	const uint32_t *header = (const uint32_t *)(base + hash);

	if (!hash)
		return false;
	table->symbols = (ElfW(Sym) *)(base + dynamic_value(map->l_ld, DT_SYMTAB));
	table->names = (const char *)(base + dynamic_value(map->l_ld, DT_STRTAB));
	table->versions = versions ? (const ElfW(Versym) *)(base + versions) : NULL;
	table->bucket_count = header[0];
	table->buckets = header + 4 + header[2] * (sizeof(ElfW(Addr)) / sizeof(*header));
	table->chains = table->buckets + table->bucket_count - header[1];
	return true;
}

#define VERSION_HIDDEN 0x8000

/* A sanitizer's strcmp may not be ready yet. */
static bool names_match(const char *left, const char *right)
{
	while (*left && *left == *right) {
		left++;
		right++;
	}
	return *left == *right;
}

/* Finds the default version of a symbol. */
static const ElfW(Sym) * find_symbol(const struct symbol_table *table, const char *name)
{
	uint32_t hash = 5381;

	for (const char *next = name; *next; next++)
		hash = hash * 33 + (uint8_t)*next;
	for (uint32_t i = table->buckets[hash % table->bucket_count]; i;
	     i = table->chains[i] & 1 ? 0 : i + 1) {
		const ElfW(Sym) *symbol = &table->symbols[i];

		if (symbol->st_shndx != SHN_UNDEF &&
		    !(table->versions && (table->versions[i] & VERSION_HIDDEN)) &&
		    names_match(table->names + symbol->st_name, name))
			return symbol;
	}
	return NULL;
}

/* Does dlsym's work, which is not safe in a signal handler, and wipes the message that the program
 * is about to fetch with dlerror. False where only the loader can tell. */
static bool find_next(const char *name, void **address)
{
	const struct link_map *map = own_map();
	struct symbol_table table;

	*address = NULL;
	if (!map)
		return false;
	while ((map = map->l_next)) {
		if (!symbol_table_read(map, &table))
			return false;

		const ElfW(Sym) *symbol = find_symbol(&table, name);

		if (symbol) {
			*address = (void *)(map->l_addr + symbol->st_value);
			return ELF64_ST_TYPE(symbol->st_info) == STT_FUNC;
		}
	}
	return true;
}

void *only_definition(const char *name)
{
	void *address = NULL;
	struct symbol_table table;

	for (const struct link_map *map = own_map(); map && (map = map->l_next);) {
		const ElfW(Sym) *symbol =
			symbol_table_read(map, &table) ? find_symbol(&table, name) : NULL;

		if (symbol && address)
			return NULL;
		if (symbol)
			address = (void *)(map->l_addr + symbol->st_value);
	}
	return address;
}

void *definition_in(const char *file, const char *name)
{
	struct symbol_table table;

	for (const struct link_map *map = _r_debug.r_map; map; map = map->l_next) {
		if (!names_match(last_name_of(map->l_name), file) ||
		    !symbol_table_read(map, &table))
			continue;

		const ElfW(Sym) *symbol = find_symbol(&table, name);

		return symbol ? (void *)(map->l_addr + symbol->st_value) : NULL;
	}
	return NULL;
}

/* Threads that race here all store the same address. */
void *next_resolve(struct next_function *function)
{
	const int saved_errno = errno;
	void *address;

	if (!find_next(function->name, &address)) {
		address = dlsym(RTLD_NEXT, function->name);
		if (!address)
			dlerror();
	}
	atomic_store_explicit(&function->address, address, memory_order_relaxed);
	errno = saved_errno;
	return address;
}

void next_resolve_all(void)
{
	for (struct next_function *function = __start_next_functions;
	     function != __stop_next_functions; function++)
		next_lookup(function);
}

/* Where dlsym is needed, a function's first call would be too late for it. */
__attribute__((constructor)) static void resolve_unless_lazy(void)
{
	void *address;

	if (!find_next("close", &address))
		next_resolve_all();
}

/* The linker marks these too. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

bool library_holds(const void *address)
{
	return (uintptr_t)address >= (uintptr_t)__ehdr_start &&
	       (uintptr_t)address < (uintptr_t)__etext;
}

const char *library_path(void)
{
	static const char *_Atomic path;
	Dl_info info;

	if (path)
		return path;

	const struct link_map *map = own_map();

	if (map)
		path = map->l_name;
	else if (dladdr(__ehdr_start, &info))
		path = info.dli_fname;
	return path;
}

void sleep_until(uint64_t end_ns)
{
	const struct timespec end = timespec_from_ns(end_ns);

	while (sys_wait(SYS_clock_nanosleep, CLOCK_MONOTONIC, TIMER_ABSTIME, &end, NULL) &&
	       errno == EINTR)
		continue;
}

__attribute__((constructor)) static void keep_to_host_clock(void)
{
	clock_is_interposed = &verbfab_timed != NULL;
}

bool is_under_valgrind;

#ifdef RUNNING_ON_VALGRIND
__attribute__((constructor)) static void look_for_valgrind(void)
{
	is_under_valgrind = RUNNING_ON_VALGRIND;
}
#endif

RARE void valgrind_hush(bool is_quiet UNUSED)
{
#ifdef RUNNING_ON_VALGRIND
	if (is_quiet)
		VALGRIND_DISABLE_ERROR_REPORTING;
	else
		VALGRIND_ENABLE_ERROR_REPORTING;
#endif
}
