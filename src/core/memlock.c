#include "core/memlock.h"

#include "core/resource.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

struct doorbell_page {
	struct list link;
	uint64_t address;
	uint32_t process;
	uint32_t users;
};

/* A forked child may keep the resources of a process that has gone, and whose count went too. */
static void count(const struct ucontext *context, uint32_t process, uint64_t pages)
{
	struct root *root = context->device->registry->view.root;

	if (export_alive(root, process))
		root->exports[export_index(process)].pinned_pages += pages;
}

uint64_t memlock_pages(uint64_t address, uint64_t bytes)
{
	const uint64_t page_bytes = (uint64_t)getpagesize();

	return (align_up(address + bytes, page_bytes) - align_down(address, page_bytes)) /
	       page_bytes;
}

int memlock_check(struct ucontext *context, struct pinner pinner, uint64_t pages,
		  const struct charge *former)
{
	const struct device *device = context->device;
	const uint64_t given = limit_value(&device->identity.limits, LIMIT_LOCKED_BYTES);
	const uint64_t limit = MIN(pinner.limit_bytes, given);
	const uint64_t page_bytes = (uint64_t)getpagesize();
	const uint64_t pinned =
		device->registry->view.root->exports[export_index(pinner.process)].pinned_pages -
		(former && former->process == pinner.process ? former->pages : 0);

	if (pinned + pages <= limit / page_bytes)
		return 0;

	/* Linux has another errno for a process that may lock nothing at all. */
	const int status = decline(
		device, limit ? ENOMEM : EPERM,
		"it would lock %ju KiB of memory beside the %ju KiB that the process has "
		"locked, but `ulimit -l` is %ju KiB%s; deregister some memory%s",
		(uintmax_t)(pages * page_bytes / 1024), (uintmax_t)(pinned * page_bytes / 1024),
		(uintmax_t)(limit / 1024), limit == given ? ", as --limit memlock says" : "",
		limit == given ? "" : ", or raise that");

	return limit == given ? blame_limit(device, LIMIT_LOCKED_BYTES, status) : status;
}

void memlock_charge(struct resource *resource, uint32_t process, uint64_t pages)
{
	memlock_release(resource);
	resource->charge = (struct charge){ .process = process, .pages = pages };
	count(resource->context, process, pages);
}

static struct doorbell_page *find_page(const struct ucontext *context, uint32_t process,
				       uint64_t address)
{
	list_for_each(page, &context->doorbell_pages, struct doorbell_page, link)
		if (page->address == address && page->process == process)
			return page;
	return NULL;
}

static int use_page(struct ucontext *context, struct pinner pinner, uint64_t doorbell,
		    struct doorbell_page **used)
{
	const uint64_t address = align_down(doorbell, (uint64_t)getpagesize());

	*used = find_page(context, pinner.process, address);
	if (!*used) {
		const int status = memlock_check(context, pinner, 1, NULL);

		*used = status ? NULL : malloc(sizeof(**used));
		if (!*used)
			return status ?: -ENOMEM;
		**used = (struct doorbell_page){ .address = address, .process = pinner.process };
		list_append(&context->doorbell_pages, &(*used)->link);
		count(context, pinner.process, 1);
	}
	(*used)->users++;
	return 0;
}

int memlock_charge_rings(struct resource *resource, struct pinner pinner, uint64_t pages,
			 const uint64_t doorbells[2])
{
	struct charge *charge = &resource->charge;
	int status = memlock_check(resource->context, pinner, pages, NULL);

	if (!status)
		memlock_charge(resource, pinner.process, pages);
	for (size_t i = 0; !status && i < ARRAY_SIZE(charge->doorbells); i++)
		if (doorbells[i])
			status = use_page(resource->context, pinner, doorbells[i],
					  &charge->doorbells[i]);
	return status;
}

void memlock_release(struct resource *resource)
{
	struct charge *charge = &resource->charge;

	for (size_t i = 0; i < ARRAY_SIZE(charge->doorbells); i++) {
		struct doorbell_page *page = charge->doorbells[i];

		if (!page || --page->users)
			continue;
		charge->pages++;
		list_remove(&page->link);
		free(page);
	}
	count(resource->context, charge->process, -charge->pages);
	*charge = (struct charge){ 0 };
}
