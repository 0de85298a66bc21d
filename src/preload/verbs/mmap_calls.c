/* Sends mmap of our descriptors to their file's operations, also past a memory hook. */
#include "base/sys.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/verbs/verbs.h"
#include "providers/adapters.h"
#include "providers/program.h"

#include <link.h>
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#define IMPORTS_MAX 8

typedef void *mmap_function(void *, size_t, int, int, int, off_t);

static struct import {
	mmap_function *_Atomic *entry;
	/* Until the first call, a lazily bound entry leads into the provider itself. */
	uintptr_t provider_start, provider_end;
} imports[IMPORTS_MAX];
static _Atomic uint32_t import_count;
static mmap_function *_Atomic hook;
/* A child that was forked during our search would inherit the loader's lock. */
static pthread_mutex_t searching = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
	pthread_mutex_lock(&searching);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&searching);
}

WATCHES_FORKS(FORK_PROVIDER_MMAP) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork);
}

static void search_relocations(const ElfW(Dyn) * dynamic, int64_t table_tag, int64_t size_tag,
			       struct import import)
{
	const ElfW(Rela) *table = (const ElfW(Rela) *)dynamic_value(dynamic, table_tag);
	const ElfW(Sym) *symbols = (const ElfW(Sym) *)dynamic_value(dynamic, DT_SYMTAB);
	const char *names = (const char *)dynamic_value(dynamic, DT_STRTAB);
	const size_t count = dynamic_value(dynamic, size_tag) / sizeof(*table);

	if (!table || !symbols || !names)
		return;
	for (size_t i = 0; i < count && import_count < IMPORTS_MAX; i++) {
		const char *name = names + symbols[ELF64_R_SYM(table[i].r_info)].st_name;

		if (strcmp(name, "mmap") != 0 && strcmp(name, "mmap64") != 0)
			continue;
		import.entry = (void *)(import.provider_start + table[i].r_offset);
		imports[import_count] = import;
		import_count++;
	}
}

static int search_object(struct dl_phdr_info *object, size_t size UNUSED, void *name)
{
	struct import import = { .provider_start = object->dlpi_addr };
	const ElfW(Dyn) *dynamic = NULL;

	if (!strstr(object->dlpi_name, name))
		return 0;
	for (size_t i = 0; i < object->dlpi_phnum; i++) {
		const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
		const uintptr_t start = object->dlpi_addr + segment->p_vaddr;

		import.provider_end = MAX(import.provider_end, start + segment->p_memsz);
		if (segment->p_type == PT_DYNAMIC)
			dynamic = (const ElfW(Dyn) *)start;
	}
	if (!dynamic)
		return 0;
	search_relocations(dynamic, DT_JMPREL, DT_PLTRELSZ, import);
	search_relocations(dynamic, DT_RELA, DT_RELASZ, import);
	return 1;
}

/* libibverbs never unloads a provider. */
void provider_mmap_find(const struct hca *hca)
{
	const char *library = program_part_of(hca)->library;
	static bool is_found[ADAPTER_KINDS];

	pthread_mutex_lock(&searching);
	if (library && !is_found[hca->adapter])
		is_found[hca->adapter] = dl_iterate_phdr(search_object, (void *)library);
	pthread_mutex_unlock(&searching);
}

static void *map_before_hook(void *address, size_t length, int protection, int flags, int fd,
			     off_t offset)
{
	mmap_function *map = !(flags & MAP_ANONYMOUS) && descriptor_find(fd) ? own_mmap : hook;

	return map(address, length, protection, flags, fd, offset);
}

void provider_mmap_reclaim(void)
{
	for (uint32_t i = 0; i < import_count; i++) {
		const struct import *import = &imports[i];
		mmap_function *now = *import->entry;

		if (likely(now == own_mmap) || now == map_before_hook ||
		    ((uintptr_t)now >= import->provider_start &&
		     (uintptr_t)now < import->provider_end))
			continue;

		const size_t page = (size_t)getpagesize();

		hook = now;
		if (!syscall(SYS_mprotect, align_down((uintptr_t)import->entry, page), page,
			     PROT_READ | PROT_WRITE))
			*import->entry = map_before_hook;
	}
}

/* An allocator maps memory while it starts, when looking up the next mmap could call it again. */
static bool has_started;

__attribute__((constructor)) static void note_start(void)
{
	has_started = true;
}

/* We export mmap only under libc's version, and not as the default. Programs then bind to ours, but
 * dlsym finds libc's. So UCX and libfabric patch that one, and do not cut us out. */
#ifdef __x86_64__
#define MMAP_VERSION "GLIBC_2.2.5"
#else
#define MMAP_VERSION "GLIBC_2.17"
#endif

#if __has_attribute(symver)
__attribute__((symver("mmap@" MMAP_VERSION), symver("mmap64@" MMAP_VERSION)))
#else
__asm__(".symver own_mmap, mmap@" MMAP_VERSION "\n.symver own_mmap, mmap64@" MMAP_VERSION);
#endif
INTERPOSE void *
own_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset)
{
	struct file *file = flags & MAP_ANONYMOUS ? NULL : descriptor_find(fd);

	if (file && file->ops->mmap)
		return file->ops->mmap(file, &(struct map_request){ address, length, protection,
								    flags, fd, (uint64_t)offset });
	if (unlikely(!has_started))
		return sys_mmap(address, length, protection, flags, fd, (uint64_t)offset);
	return NEXT(mmap)(address, length, protection, flags, fd, offset);
}
