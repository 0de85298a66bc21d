/* Unwinding takes microseconds. So a stack is remembered with the places of its return addresses,
 * and is known again when those places still hold them. That needs no frame pointers. */
#include "preload/unwind.h"

#include "base/clock.h"
#include "preload/attachment.h"
#include "preload/library.h"
#include "preload/side_stack.h"

#include <string.h>
#include <sys/stat.h>
#include <unwind.h>

#define MAX_RETURNS (STACK_MAX_FRAMES + 12) /* with this library's own frames */
#define SETS 64
#define WAYS 8
#define SAVED_STACKS 4096

struct trace {
	uint32_t count;
	stack_id id;
	uintptr_t base; /* the capturing frame */
	uintptr_t returns[MAX_RETURNS];
	uint32_t offsets[MAX_RETURNS]; /* of their places from `base`; 0 if not found */
};

static struct {
	__typeof__(&_Unwind_Backtrace) _Atomic backtrace;
	__typeof__(&_Unwind_GetIP) get_ip;
	__typeof__(&_Unwind_GetCFA) get_cfa;
} unwinder;

static struct set {
	_Atomic uint32_t next;
	struct way {
		_Atomic uint32_t version; /* odd while it is written */
		struct trace trace;
	} ways[WAYS];
} sets[SETS];

/* The high half of the hash of a trace's returns, above its ID. */
static _Atomic uint64_t saved[SAVED_STACKS];

struct walk {
	struct trace *trace;
	uintptr_t below; /* the stack pointer of the previous frame */
};

/* A frame's return address lies in the frame that it called. x86-64 has it at the very top. */
static uint32_t find_return(const struct walk *walk, uintptr_t top, uintptr_t address)
{
	const uintptr_t base = walk->trace->base;

	if (top <= walk->below || top - base > UINT32_MAX)
		return 0;
	for (uintptr_t place = top - sizeof(place); place >= walk->below && place > base;
	     place -= sizeof(place))
		if (*(const uintptr_t *)place == address)
			return (uint32_t)(place - base);
	return 0;
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *argument)
{
	struct walk *walk = argument;
	struct trace *trace = walk->trace;
	const uintptr_t address = unwinder.get_ip(context), top = unwinder.get_cfa(context);

	if (!address || trace->count == MAX_RETURNS)
		return _URC_END_OF_STACK;
	if (!trace->count && (top <= trace->base || side_stack_holds(top)))
		return _URC_NO_REASON;
	trace->returns[trace->count] = address;
	trace->offsets[trace->count] = find_return(walk, top, address);
	/* Past a signal's frame may lie another stack, with a gap before it. */
	walk->below = trace->offsets[trace->count++] ? top : UINTPTR_MAX;
	return _URC_NO_REASON;
}

static _Unwind_Reason_Code visit_nothing(struct _Unwind_Context *context, void *argument UNUSED)
{
	return unwinder.get_cfa(context) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void unwind_start(void)
{
	void *library = unwinder.backtrace ? NULL : dlopen("libgcc_s.so.1", RTLD_NOW);

	if (!library)
		return;

	__typeof__(&_Unwind_Backtrace) backtrace = dlsym(library, "_Unwind_Backtrace");

	unwinder.get_ip = dlsym(library, "_Unwind_GetIP");
	unwinder.get_cfa = dlsym(library, "_Unwind_GetCFA");
	if (!backtrace || !unwinder.get_ip || !unwinder.get_cfa)
		return;
	/* The first walk binds symbols, which a signal handler may not do. */
	backtrace(visit_nothing, NULL);
	unwinder.backtrace = backtrace;
}

static const struct link_map *object_at(uintptr_t address)
{
#ifdef DLFO_EH_SEGMENT_TYPE
	struct dl_find_object found;

	return _dl_find_object((void *)address, &found) ? NULL : found.dlfo_link_map;
#else
	Dl_info info;
	void *map;

	return dladdr1((void *)address, &info, &map, RTLD_DL_LINKMAP) ? map : NULL;
#endif
}

/* The loader has no name for the executable, and may have a relative one for a library. */
static __attribute__((noinline)) uint32_t save_file(const struct link_map *map)
{
	const char *name = map->l_name[0] ? map->l_name : "/proc/self/exe";
	struct stack_file file = { 0 };
	struct stat status = { 0 };
	size_t used = 0;

	sys_direct(SYS_newfstatat, AT_FDCWD, name, &status, 0);
	file.modified_ns = timespec_to_ns(status.st_mtim);
	if (!map->l_name[0] &&
	    sys_direct(SYS_readlinkat, AT_FDCWD, name, file.path, sizeof(file.path) - 1) > 0)
		return stack_file_save(&attachment.view, &file);
	if (name[0] != '/' && sys_direct(SYS_getcwd, file.path, sizeof(file.path) - 1) > 0) {
		used = strlen(file.path);
		file.path[used++] = '/';
	}
	memcpy(file.path + used, name, MIN(strlen(name), sizeof(file.path) - 1 - used));
	return stack_file_save(&attachment.view, &file);
}

static __attribute__((noinline)) stack_id save_trace(const struct trace *trace)
{
	struct stack_frames frames = { 0 };
	const struct link_map *previous = NULL;
	uint32_t count = 0, file = 0;

	for (uint32_t i = 0; i < trace->count && count < STACK_MAX_FRAMES; i++) {
		const uintptr_t address = trace->returns[i];
		const struct link_map *map =
			library_holds((void *)address) ? NULL : object_at(address - 1);

		if (!map)
			continue;
		if (map != previous)
			file = save_file(map);
		previous = map;
		frames.at[count++] =
			(struct stack_frame){ file, (uint32_t)(address - map->l_addr) };
	}
	return count ? stack_save(&attachment.view, &frames) : 0;
}

static stack_id identify(const struct trace *trace)
{
	uint64_t hash = 0;

	for (uint32_t i = 0; i < trace->count; i++)
		hash = hash_add(hash, trace->returns[i]);

	_Atomic uint64_t *slot = &saved[hash % SAVED_STACKS];
	const uint64_t known = atomic_load(slot);

	if (!((known ^ hash) >> 32) && (stack_id)known)
		return (stack_id)known;

	const stack_id id = save_trace(trace);

	atomic_store(slot, (hash & ~(uint64_t)UINT32_MAX) | id);
	return id;
}

static struct set *set_of(uintptr_t base)
{
	return &sets[hash_add(0, base) % SETS];
}

struct capture {
	uintptr_t base;
	stack_id id;
};

/* A side stack serves many threads, so a trace that begins on one is not remembered. */
static RARE void unwind(void *argument)
{
	struct capture *capture = argument;
	const int saved_errno = errno;
	struct set *set = set_of(capture->base);
	struct way *way = &set->ways[atomic_fetch_add(&set->next, 1) % WAYS];
	uint32_t version = atomic_load(&way->version) & ~1U;
	struct trace trace = { .base = side_stack_holds(capture->base) ? 0 : capture->base };

	unwinder.backtrace(visit, &(struct walk){ &trace, trace.base ?: UINTPTR_MAX });
	capture->id = trace.id = identify(&trace);
	if (trace.base && atomic_compare_exchange_strong(&way->version, &version, version + 1)) {
		way->trace = trace;
		atomic_store(&way->version, version + 2);
	}
	errno = saved_errno;
}

/* A place is read only once the frames below it have matched, so it is part of this stack. */
static __attribute__((no_sanitize("address", "thread"))) stack_id recognise(const struct way *way,
									    uintptr_t base)
{
	const uint32_t version = atomic_load_explicit(&way->version, memory_order_acquire);
	const struct trace *trace = &way->trace;
	const stack_id id = trace->id;
	const uint32_t count = MIN(trace->count, MAX_RETURNS);

	if (version % 2 || trace->base != base || !count)
		return 0;
	for (uint32_t i = 0; i < count; i++) {
		const uint32_t offset = trace->offsets[i];
		const uintptr_t address = trace->returns[i];

		atomic_thread_fence(memory_order_acquire);
		if (unlikely(atomic_load_explicit(&way->version, memory_order_relaxed) != version))
			return 0;
		if (unlikely(!offset))
			return i ? id : 0;
		if (unlikely(*(const uintptr_t *)(base + offset) != address))
			return 0;
	}
	return id;
}

__attribute__((noinline)) stack_id unwind_capture(void)
{
	if (!atomic_load_explicit(&unwinder.backtrace, memory_order_acquire) ||
	    !attachment.view.root)
		return 0;

	const uintptr_t base = (uintptr_t)__builtin_frame_address(0);
	const struct set *set = set_of(base);
	struct capture capture = { .base = base };

	QUIET_BEGIN();
	for (uint32_t way = 0; !capture.id && way < WAYS; way++)
		capture.id = recognise(&set->ways[way], base);
	if (!capture.id)
		side_stack_call(unwind, &capture);
	QUIET_END();
	return capture.id;
}

stack_id unwind_capture_call(void)
{
	static _Atomic bool has_tried;

	if (unlikely(attachment.view.root && attachment.view.root->rules_want_stacks &&
		     !has_tried)) {
		unwind_start();
		has_tried = true;
	}
	return unwind_capture();
}
