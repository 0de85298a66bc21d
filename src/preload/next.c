#include "preload/next.h"

/* The linker marks the ends of the section that NEXT fills. */
extern struct next_function __start_next_functions[] __attribute__((visibility("hidden")));
extern struct next_function __stop_next_functions[] __attribute__((visibility("hidden")));

/* Threads that race here all store the same address. */
void *next_resolve(struct next_function *function)
{
	const int saved_errno = errno;
	void *address = dlsym(RTLD_NEXT, function->name);

	if (!address)
		dlerror();
	atomic_store_explicit(&function->address, address, memory_order_relaxed);
	errno = saved_errno;
	return address;
}

/* Later would be too late: dlsym is not safe in a signal handler, and it wipes the message that
 * the program is about to fetch with dlerror. */
__attribute__((constructor)) static void resolve_all(void)
{
	for (struct next_function *function = __start_next_functions;
	     function != __stop_next_functions; function++)
		next_lookup(function);
}
