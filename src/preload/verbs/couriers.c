/* preload/verbs/couriers.c: equips a process of a fabric with a wire to work on that itself. ICRCs
 * come from ISA-L, which other programs need not load. */
#include "datapath/wire.h"
#include "preload/attachment.h"
#include "preload/library.h"
#include "preload/verbs/verbs.h"

#include <dlfcn.h>
#include <isa-l/crc.h>

static __typeof__(crc32_gzip_refl) *_Atomic loaded_crc;

/* This stands in for ISA-L within the library. Only couriers come here. */
uint32_t crc32_gzip_refl(uint32_t crc, const unsigned char *data, uint64_t length)
{
	return loaded_crc(crc, data, length);
}

/* Without couriers, the service does all the work. A thread without a fence would only be lent
 * sockets that it cannot read. */
void couriers_prepare(void)
{
	static _Atomic bool has_tried;
	struct view *view = &attachment.view;

	if (!view->root->inlets[0] || !fence_thread_area() || atomic_exchange(&has_tried, true))
		return;

	const int saved_errno = errno;
	void *library = NEXT(dlopen)("libisal.so.2", RTLD_NOW);

	loaded_crc = library ? dlsym(library, "crc32_gzip_refl") : NULL;
	if (loaded_crc) {
		void *couriers =
			sys_mmap(NULL, COURIERS * sizeof(struct courier), PROT_READ | PROT_WRITE,
				 MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		view->couriers = couriers == MAP_FAILED ? NULL : couriers;
	} else {
		dlerror();
	}
	errno = saved_errno;
}
