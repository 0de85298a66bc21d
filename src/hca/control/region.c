#include "hca/control/region.h"

#include "hca/control/refusal.h"

#include <errno.h>
#include <unistd.h>

#define ACCESS_KNOWN                                                                               \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED |                   \
	 IBV_ACCESS_HUGETLB | IBV_ACCESS_ON_DEMAND)
/* The two kinds of flush that newer headers name. */
#define ACCESS_UNSUPPORTED (1U << 8 | 1U << 9)

static int check_request(const struct device *device, const struct region_request *request)
{
	const uint64_t page_bytes = (uint64_t)getpagesize();
	const uint32_t access = request->access & ~(uint32_t)IB_UVERBS_ACCESS_OPTIONAL_RANGE;

	if ((request->address ^ request->iova) % page_bytes)
		return decline(device, EINVAL,
			       "the address and the iova lie at different offsets in their pages; "
			       "align them alike");
	if (access & ~(ACCESS_KNOWN | ACCESS_UNSUPPORTED))
		return decline(
			device, EINVAL,
			"the access flags have the unknown bits %#x; pass only IBV_ACCESS_* flags",
			access & ~(ACCESS_KNOWN | ACCESS_UNSUPPORTED));
	/* C10-3 */
	if (access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC) &&
	    !(access & IBV_ACCESS_LOCAL_WRITE))
		return decline(device, EINVAL,
			       "IBV_ACCESS_REMOTE_WRITE and IBV_ACCESS_REMOTE_ATOMIC need "
			       "IBV_ACCESS_LOCAL_WRITE; add it to the access flags");
	if (access & ACCESS_UNSUPPORTED)
		return -EOPNOTSUPP;
	/* An implicit region is the whole address space. */
	if (access & IBV_ACCESS_ON_DEMAND && request->length == UINT64_MAX)
		return request->address || request->iova ? -EINVAL : 0;
	if (check_range(device, "the length", request->length, 0,
			limit_value(&device->identity.limits, LIMIT_REGION_BYTES)) ||
	    request->address > UINT64_MAX - request->length - page_bytes ||
	    request->iova > UINT64_MAX - request->length)
		return -EINVAL;
	/* The kernel refuses a region that touches no page. */
	if (!request->length && !(request->address % page_bytes))
		return decline(device, EINVAL, "the length is 0; register at least one byte");
	if (request->shared->count > SHARED_RUNS_MAX)
		return -EINVAL;
	for (uint32_t i = 0; i < request->shared->count; i++) {
		const struct shared_run *run = &request->shared->runs[i];

		if (run->length > PAGE_FILE_BYTES || run->offset > PAGE_FILE_BYTES - run->length ||
		    (run->address | run->length | run->offset) % page_bytes)
			return -EINVAL;
	}
	if (!request->pin_status)
		return 0;
	return decline(device, EFAULT, "part of the %ju bytes at %#jx is %s",
		       (uintmax_t)request->length, (uintmax_t)request->address,
		       request->read_only
			       ? "read-only, but the access flags allow writing; drop those flags, "
				 "or make the memory writable"
			       : "not mapped or not readable; check the address and the length");
}

/* The largest page that the region fills, and that is everywhere all shared or all not. */
static uint8_t choose_page_order(const struct region_request *request)
{
	uint64_t edges = 0;
	uint8_t order = 21;

	for (uint32_t i = 0; i < request->shared->count; i++)
		edges |= request->shared->runs[i].address | request->shared->runs[i].length;
	while (order > 12 && (!(HCA_PAGE_SIZES >> order & 1) || request->length >> order == 0 ||
			      edges % (UINT64_C(1) << order)))
		order--;
	return order;
}

static uint64_t translation_of(const struct shared_runs *shared, uint64_t page)
{
	for (uint32_t i = 0; i < shared->count; i++)
		if (page - shared->runs[i].address < shared->runs[i].length)
			return (shared->runs[i].offset + (page - shared->runs[i].address)) |
			       TRANSLATION_SHARED;
	return page;
}

static bool translate(struct key_record *region, const struct region_request *request)
{
	struct device *device = region->resource.context->device;
	struct key_range *range = &region->entry->range;
	const uint8_t order = choose_page_order(request);
	const uint64_t first_page = align_down(request->address, UINT64_C(1) << order);
	const uint64_t pages =
		((request->address + MAX(request->length, 1) - 1 - first_page) >> order) + 1;

	*range = (struct key_range){
		.iova = request->access & IBV_ACCESS_ZERO_BASED ? 0 : request->iova,
		.length = request->length,
		.address = request->address,
		.umem = { .first_page = first_page,
			  .process = request->process,
			  .hca = arena_ref(&device->registry->view.arena, device->hca),
			  .page_order = order,
			  .on_demand = request->access & IBV_ACCESS_ON_DEMAND },
	};
	if (range->umem.on_demand)
		return true;
	region->extent_order = log2_ceil(pages);
	if (!buddy_alloc(&device->translations, region->extent_order, &range->umem.translation))
		return false;
	for (uint32_t i = 0; i < pages; i++) {
		uint64_t *page =
			heap_fill_table(&device->registry->heap, &device->hca->translations,
					range->umem.translation + i);

		if (!page) {
			buddy_free(&device->translations, region->extent_order,
				   range->umem.translation);
			return false;
		}
		*page = translation_of(request->shared, first_page + ((uint64_t)i << order));
	}
	return true;
}

static void free_key(struct key_entry *entry)
{
	entry->kind = KEY_FREE;
	entry->retired[entry->key % KEY_HISTORY] = (struct retired_key){ entry->key, entry->pid };
}

static struct key_record *create_key(struct resource *pd, enum resource_kind kind)
{
	struct key_record *record = resource_create(pd->context, kind, sizeof(*record), pd);

	if (!record)
		return NULL;
	record->entry = resource_entry(&record->resource);
	record->entry->key =
		record->resource.number << KEY_TAG_BITS | ((record->entry->key + 1) & KEY_TAG_MASK);
	record->entry->pid = pd->context->pid;
	record->entry->pd = pd->number;
	return record;
}

static void publish(struct key_entry *entry, uint32_t access)
{
	entry->kind = KEY_REGION;
	entry->access = access;
	entry->ever_bound = false;
	entry->unmapped_start = 0;
	entry->unmapped_end = 0;
	atomic_store(&entry->valid_key, entry->key);
}

int region_register(struct resource *pd, const struct region_request *request,
		    struct key_record **created)
{
	const int status = check_request(pd->context->device, request);

	if (status)
		return status;

	struct key_record *region = create_key(pd, RESOURCE_MR);

	if (!region)
		return -ENOMEM;
	if (!translate(region, request)) {
		resource_free(&region->resource);
		return -ENOMEM;
	}
	publish(region->entry, request->access);
	*created = region;
	return 0;
}

/* Worked out each time, because a count could be left wrong by a poster that is killed. */
static bool has_window(const struct key_record *region)
{
	const shm_ref ref = arena_ref(&resource_view(&region->resource)->arena, region->entry);

	if (!region->entry->ever_bound)
		return false;
	list_for_each(window, &region->resource.context->resources[RESOURCE_MW], struct key_record,
		      resource.link)
		if (atomic_load(&window->entry->valid_key) && window->entry->region == ref)
			return true;
	return false;
}

/* Once this has returned 0, nobody uses the region. */
static int withdraw(struct key_record *region)
{
	struct key_entry *entry = region->entry;
	const bool was_free = !has_window(region);

	if (was_free && !key_retire(resource_view(&region->resource), entry))
		return -EINPROGRESS;
	/* A bind may have been under way. */
	if (!was_free || has_window(region)) {
		atomic_store(&entry->valid_key, entry->key);
		return decline(region->resource.context->device, EBUSY,
			       "a memory window is still bound to the region with key %#x; "
			       "invalidate or deallocate it first",
			       entry->key);
	}
	return 0;
}

static void free_translations(const struct key_record *region)
{
	if (!region->entry->range.umem.on_demand)
		buddy_free(&region->resource.context->device->translations, region->extent_order,
			   region->entry->range.umem.translation);
}

int region_change(struct key_record *region, struct resource *pd,
		  const struct region_request *request)
{
	struct key_entry *entry = region->entry;
	struct key_entry draft = { 0 };
	struct key_record changed = { .resource.context = pd->context, .entry = &draft };
	int status = check_request(pd->context->device, request);

	if (status || !translate(&changed, request))
		return status ?: -ENOMEM;
	status = withdraw(region);
	free_translations(status ? &changed : region);
	if (status)
		return status;
	region->resource.pd->users--;
	pd->users++;
	region->resource.pd = pd;
	region->extent_order = changed.extent_order;
	entry->pd = pd->number;
	entry->range = draft.range;
	publish(entry, request->access);
	return 0;
}

int region_release(struct key_record *region)
{
	const int status = withdraw(region);

	if (status)
		return status;
	free_key(region->entry);
	free_translations(region);
	return 0;
}

int window_allocate(struct resource *pd, enum ibv_mw_type type, struct key_record **created)
{
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return -EINVAL;
	*created = create_key(pd, RESOURCE_MW);
	if (!*created)
		return -ENOMEM;
	(*created)->entry->kind = type == IBV_MW_TYPE_1 ? KEY_WINDOW_1 : KEY_WINDOW_2;
	return 0;
}

int window_release(struct key_record *window)
{
	if (!key_retire(resource_view(&window->resource), window->entry))
		return -EINPROGRESS;
	free_key(window->entry);
	return 0;
}
