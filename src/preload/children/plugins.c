/* Keeps a plug-in on the fabric though it is loaded so as to pass preloaded libraries by. */
#include "preload/library.h"

#include <gnu/lib-names.h>
#include <link.h>
#include <pthread.h>

/* Under RTLD_DEEPBIND a plug-in finds libc's functions before ours. Dropping the flag would change
 * how its other symbols bind, so libc's symbol table is made to name our functions instead. That
 * holds for constructors and lazy binding too, and NEXT has its addresses by then. */

static size_t count_symbols(const struct symbol_table *table)
{
	uint32_t last = 0;

	for (uint32_t i = 0; i < table->bucket_count; i++)
		last = MAX(last, table->buckets[i]);
	while (!(table->chains[last] & 1))
		last++;
	return last + 1;
}

/* A library between ours and libc may yet ask for the next definition, and must not get ours. */
static void rebind_symbol(ElfW(Sym) * symbol, const char *name, void *self, void *libc,
			  uintptr_t base)
{
	if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF)
		return;

	void *ours = dlsym(self, name);

	if (library_holds(ours) && dlsym(RTLD_NEXT, name) == dlsym(libc, name))
		symbol->st_value = (uintptr_t)ours - base;
}

/* The table lies in the first segment, which on some targets holds the code too. */
static int first_protection(const ElfW(Ehdr) * header)
{
	const ElfW(Phdr) *segment = (const ElfW(Phdr) *)((uintptr_t)header + header->e_phoff);

	while (segment->p_type != PT_LOAD)
		segment++;
	return PROT_READ | (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

static void rebind_table(void *self, void *libc, const struct link_map *map)
{
	struct symbol_table table;

	if (!symbol_table_read(map, &table))
		return;

	ElfW(Sym) *symbols = table.symbols;
	const size_t count = count_symbols(&table);
	const int protection = first_protection((const ElfW(Ehdr) *)map->l_addr);
	const long start = (long)align_down((uintptr_t)symbols, (size_t)getpagesize());
	const long bytes = (long)(symbols + count) - start;

	if (sys_trap(SYS_mprotect, start, bytes, protection | PROT_WRITE, 0, 0, 0))
		return;
	for (size_t i = 0; i < count; i++)
		rebind_symbol(&symbols[i], table.names + symbols[i].st_name, self, libc,
			      map->l_addr);
	sys_trap(SYS_mprotect, start, bytes, protection, 0, 0, 0);
}

static void rebind_libc(void)
{
	void *self = NEXT(dlopen)(library_path(), RTLD_LAZY | RTLD_NOLOAD);
	void *libc = NEXT(dlopen)(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD);
	struct link_map *map;

	next_resolve_all();
	if (self && libc && !dlinfo(libc, RTLD_DI_LINKMAP, (void *)&map))
		rebind_table(self, libc, map);
}

static void prepare_binding(long flags)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;

	if ((flags & RTLD_DEEPBIND) && settings_get())
		pthread_once(&once, rebind_libc);
}

static size_t count_objects(void *handle)
{
	struct link_map *map = NULL;
	size_t count = 0;

	for (dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map); map; map = map->l_next)
		count++;
	return count;
}

/* A new namespace has its own libc and nothing preloaded, so a copy of this library goes in first.
 * The copy stays, and namespaces are few: one that has been emptied is used again. */
static Lmid_t prepare_namespace(void)
{
	static _Thread_local void *copy;
	static _Thread_local size_t bare_count;
	Lmid_t id = LM_ID_NEWLM;

	if (!copy || count_objects(copy) != bare_count) {
		copy = NEXT(dlmopen)(LM_ID_NEWLM, library_path(), RTLD_NOW);
		bare_count = copy ? count_objects(copy) : 0;
	}
	if (copy)
		dlinfo(copy, RTLD_DI_LMID, &id);
	return id;
}

/* Each may change the arguments, and returns the function that is to get them. */
void *before_dlopen(const long arguments[3]);
void *before_dlmopen(long arguments[3]);

__attribute__((used)) void *before_dlopen(const long arguments[3])
{
	prepare_binding(arguments[1]);
	return (void *)NEXT(dlopen);
}

__attribute__((used)) void *before_dlmopen(long arguments[3])
{
	if (arguments[0] == LM_ID_NEWLM && settings_get())
		arguments[0] = prepare_namespace();
	else
		prepare_binding(arguments[2]);
	return (void *)NEXT(dlmopen);
}

/* The loader takes RUNPATH, $ORIGIN and the namespace from the return address. So the program's
 * must stay in place, which C cannot promise. */
#ifdef __x86_64__
#define JUMP_AFTER(before)                                                                         \
	"endbr64; push %rdx; push %rsi; push %rdi; .cfi_adjust_cfa_offset 24\n"                    \
	"mov %rsp, %rdi; call " before "\n"                                                        \
	"pop %rdi; pop %rsi; pop %rdx; .cfi_adjust_cfa_offset -24; jmp *%rax\n"
#else
#define JUMP_AFTER(before)                                                                         \
	"hint 34; stp x0, x1, [sp, -32]!; stp x2, x30, [sp, 16]\n"                                 \
	".cfi_adjust_cfa_offset 32; .cfi_offset x30, -8\n"                                         \
	"mov x0, sp; bl " before "; mov x16, x0\n"                                                 \
	"ldp x2, x30, [sp, 16]; ldp x0, x1, [sp], 32\n"                                            \
	".cfi_adjust_cfa_offset -32; .cfi_restore x30; br x16\n"
#endif

#define DEFINE_JUMP(name, code)                                                                    \
	__asm__(".pushsection .text; .p2align 4; .globl " name "; .type " name                     \
		", %function\n" name ": .cfi_startproc\n" code ".cfi_endproc; .size " name         \
		", . - " name "; .popsection")

DEFINE_JUMP("dlopen", JUMP_AFTER("before_dlopen"));
DEFINE_JUMP("dlmopen", JUMP_AFTER("before_dlmopen"));
