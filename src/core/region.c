#include "core/region.h"
#include "core/chaos/queue_pair.h"

#include "core/device_memory.h"
#include "core/gathering.h"
#include "core/registry.h"
#include "datapath/indirect_key.h"

#include <errno.h>
#include <unistd.h>

static struct translation *entry_at(struct device *device, uint32_t index)
{
	return heap_fill_table(&device->registry->heap, &device->hca->translations, index);
}

/* A umem has room for a power of two of translations. */
static bool allocate(struct device *device, uint32_t count, uint32_t *first)
{
	const uint8_t order = log2_ceil(count);

	if (!buddy_alloc(&device->translations, order, first))
		return false;
	for (uint32_t i = 0; i < UINT32_C(1) << order; i++) {
		if (!entry_at(device, *first + i)) {
			buddy_free(&device->translations, order, *first);
			return false;
		}
	}
	return true;
}

static void translations_free(struct device *device, const struct umem *umem)
{
	if (umem->count)
		buddy_free(&device->translations, log2_ceil(umem->count), umem->first);
}

/* Translates the whole pages from `start` to `end` to where they are. Returns false if the table
 * has no room. */
static bool translations_create(struct device *device, struct umem *umem, uint64_t start,
				uint64_t end, const struct shared_runs *shared)
{
	struct translation made[2 * SHARED_RUNS_MAX + 1];
	uint32_t count = 0;

	for (const struct shared_run *run = shared->runs; run < shared->runs + shared->count;
	     run++) {
		if (start < run->address)
			made[count++] =
				(struct translation){ start, run->address, .address = start };
		start = run->address + run->length;
		made[count++] = (struct translation){ run->address, start, run->address,
						      .shared = run->offset };
	}
	if (start < end)
		made[count++] = (struct translation){ start, end, .address = start };
	if (!allocate(device, count, &umem->first))
		return false;
	for (uint32_t i = 0; i < count; i++)
		*entry_at(device, umem->first + i) = made[i];
	umem->table = arena_ref(&device->registry->view.arena, &device->hca->translations);
	umem->count = count;
	umem->state = shared->count ? UMEM_TRANSLATED : UMEM_IN_PLACE;
	return true;
}

static bool make_room_for_one(struct device *device, struct umem *umem)
{
	uint32_t first;

	if (log2_ceil(umem->count + 1) == log2_ceil(umem->count))
		return true;
	if (!allocate(device, umem->count + 1, &first))
		return false;
	for (uint32_t i = 0; i < umem->count; i++)
		*entry_at(device, first + i) = *entry_at(device, umem->first + i);
	translations_free(device, umem);
	umem->first = first;
	return true;
}

/* Makes a translation begin at `address`, if one holds it. Nobody may be using the umem. False if
 * the table has no room. */
static bool translations_cut(struct device *device, struct umem *umem, uint64_t address)
{
	uint32_t index;
	const struct translation *whole =
		umem_search(&device->registry->view, umem, address, &index);

	if (!whole || whole->start == address)
		return true;
	if (!make_room_for_one(device, umem))
		return false;
	for (uint32_t i = umem->count++; i > index; i--)
		*entry_at(device, umem->first + i) = *entry_at(device, umem->first + i - 1);

	struct translation *upper = entry_at(device, umem->first + index + 1);

	entry_at(device, umem->first + index)->end = address;
	upper->address += address - upper->start;
	upper->shared += upper->shared ? address - upper->start : 0;
	upper->start = address;
	return true;
}

/* Changes the translations that lie within the move. Nobody may be using the umem. */
static void translations_move(struct device *device, struct umem *umem,
			      const struct page_move *move)
{
	uint32_t index;

	if (!umem_search(&device->registry->view, umem, move->start, &index))
		return;
	for (; index < umem->count; index++) {
		struct translation *moved = entry_at(device, umem->first + index);

		if (moved->start < move->start || moved->end > move->end)
			return;
		moved->address = move->address + (moved->start - move->start);
		if (move->flags & PAGES_UNSHARED)
			moved->shared = 0;
		if (!moved->loss && move->loss && move->loss < PAGE_LOSSES) {
			moved->loss = move->loss;
			moved->lost_at = move->lost_at;
			/* Where no program runs under --check, no request takes a detour. */
			umem->has_unreported_loss = device->registry->view.root->log.listener_end;
		}
		/* Pages that have only moved may move back. */
		if (moved->loss == LOSS_MOVED && moved->address == moved->start)
			moved->loss = LOSS_NONE;
	}
}

#define ACCESS_KNOWN                                                                               \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_MW_BIND | IBV_ACCESS_ZERO_BASED |                   \
	 IBV_ACCESS_HUGETLB | IBV_ACCESS_ON_DEMAND)
/* The two kinds of flush that newer headers name. */
#define ACCESS_UNSUPPORTED (1U << 8 | 1U << 9)

/* Runs ascend within the region's pages, and lie within the page file. */
static bool runs_are_sound(const struct region_request *request)
{
	const uint64_t page_bytes = (uint64_t)getpagesize();
	const uint64_t end = align_up(request->address + request->length, page_bytes);
	uint64_t from = align_down(request->address, page_bytes);

	if (request->shared->count > SHARED_RUNS_MAX)
		return false;
	for (uint32_t i = 0; i < request->shared->count; i++) {
		const struct shared_run *run = &request->shared->runs[i];

		if (run->address < from || run->address >= end ||
		    run->length > end - run->address || run->offset >= PAGE_FILE_BYTES ||
		    run->length > PAGE_FILE_BYTES - run->offset ||
		    (run->address | run->length | run->offset) % page_bytes)
			return false;
		from = run->address + run->length;
	}
	return true;
}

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
	/* Remote writes and atomics need local write access too (C10-3). */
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
	if (check_limit(device, "the length", request->length, 0, LIMIT_REGION_BYTES) ||
	    request->address > UINT64_MAX - request->length - page_bytes ||
	    request->iova > UINT64_MAX - request->length)
		return -EINVAL;
	/* The kernel refuses a region that touches no page. */
	if (!request->length && !(request->address % page_bytes) && !request->memory)
		return decline(device, EINVAL, "the length is 0; register at least one byte");
	return runs_are_sound(request) ? 0 : -EINVAL;
}

static uint64_t pages_to_pin(const struct region_request *request)
{
	return request->access & IBV_ACCESS_ON_DEMAND || request->is_foreign
		       ? 0
		       : memlock_pages(request->address, request->length);
}

/* `former` is what the region has pinned so far, or NULL. */
static int check_pinning(struct ucontext *context, const struct region_request *request,
			 const struct charge *former)
{
	const uint64_t pages = pages_to_pin(request);
	const int status = pages ? memlock_check(context, request->pinner, pages, former) : 0;

	if (status || !request->pin_status)
		return status;
	return decline(context->device, EFAULT, "part of the %ju bytes at %#jx is %s",
		       (uintmax_t)request->length, (uintmax_t)request->address,
		       request->read_only
			       ? "read-only, but the access flags allow writing; drop those flags, "
				 "or make the memory writable"
			       : "not mapped or not readable; check the address and the length");
}

/* Fills in `*umem`, which is to be the region's. */
static int pin(struct key_record *region, const struct region_request *request, struct umem *umem)
{
	const uint64_t page_bytes = (uint64_t)getpagesize();
	const uint64_t start = align_down(request->address, page_bytes);
	const uint64_t end = align_up(request->address + request->length, page_bytes);

	*umem = (struct umem){ .process = request->pinner.process,
			       .original = arena_ref(&resource_view(&region->resource)->arena,
						     &region->entry->range.umem),
			       .on_demand = request->access & IBV_ACCESS_ON_DEMAND,
			       .is_dmabuf = request->is_foreign && !request->memory };
	if (umem->on_demand || start == end ||
	    translations_create(region->resource.context->device, umem, start, end,
				request->shared))
		return 0;
	return -ENOMEM;
}

static void use_memory(struct key_record *region, struct device_memory *memory)
{
	if (region->memory)
		region->memory->users--;
	if (memory)
		memory->users++;
	region->memory = memory;
}

static void take_pages(struct key_record *region, const struct region_request *request,
		       const struct umem *umem)
{
	struct key_entry *entry = region->entry;

	memlock_charge(&region->resource, umem->process, pages_to_pin(request));
	/* A region that is pinned anew only to become writable stays in its device memory. */
	if (request->memory || request->address != entry->range.address)
		use_memory(region, request->memory);
	entry->range.address = request->address;
	entry->range.length = request->length;
	entry->range.umem = *umem;
}

static void free_key(struct key_record *record)
{
	struct key_entry *entry = record->entry;

	entry->kind = KEY_FREE;
	entry->retired[entry->key % KEY_HISTORY] =
		(struct retired_key){ entry->key, entry->pid, entry->registered,
				      stack_of_call(resource_view(&record->resource)) };
}

static struct key_record *create_key(struct resource *pd, enum resource_kind kind)
{
	struct key_record *record = resource_create(pd->context, kind, sizeof(*record), pd);

	if (!record)
		return NULL;
	record->entry = resource_entry(&record->resource);
	do
		record->entry->key = record->resource.number << KEY_TAG_BITS |
				     ((record->entry->key + 1) & KEY_TAG_MASK);
	while (record->entry->key == device_adapter(pd->context->device)->reserved_key);
	record->entry->rkey_flip = kind == RESOURCE_MR && pd->context->chaos.salt ? RKEY_FLIP : 0;
	record->entry->pid = pd->context->pid;
	record->entry->registered = record->resource.created;
	record->entry->pd = pd->number;
	return record;
}

static void publish(struct key_entry *entry, const struct region_request *request)
{
	entry->kind = KEY_REGION;
	entry->access = request->access;
	entry->range.iova = request->access & IBV_ACCESS_ZERO_BASED ? 0 : request->iova;
	entry->ever_bound = false;
	atomic_store(&entry->valid_key, entry->key);
}

int region_register(struct resource *pd, const struct region_request *request,
		    struct key_record **created)
{
	int status = check_request(pd->context->device, request)
			     ?: check_pinning(pd->context, request, NULL);
	struct umem umem;

	if (status)
		return status;

	struct key_record *region = create_key(pd, RESOURCE_MR);

	if (!region)
		return -ENOMEM;
	status = pin(region, request, &umem);
	if (status) {
		resource_free(&region->resource);
		return status;
	}
	take_pages(region, request, &umem);
	publish(region->entry, request);
	*created = region;
	return 0;
}

void region_rename(struct key_record *region, uint8_t tag, uint64_t iova)
{
	struct key_entry *entry = region->entry;

	key_set_tag(entry, tag);
	entry->rkey_flip = 0;
	entry->range.iova = iova;
	key_revise(entry);
	atomic_store(&entry->valid_key, entry->key);
}

/* Worked out each time, because a count could be left wrong by a poster that is killed. */
static bool has_window(const struct key_record *region)
{
	const shm_ref ref = arena_ref(&resource_view(&region->resource)->arena, region->entry);

	if (!region->entry->ever_bound)
		return false;
	list_for_each(mw, &region->resource.context->resources[RESOURCE_MW], struct key_record,
		      resource.link)
		if (atomic_load(&mw->entry->valid_key) && mw->entry->kind != KEY_INDIRECT &&
		    mw->entry->region == ref)
			return true;
	return false;
}

/* Once this has returned 0, nobody uses the region. */
static int withdraw(struct key_record *region)
{
	struct key_entry *entry = region->entry;
	const bool was_free = !has_window(region);

	if (!placements_finish(resource_registry(&region->resource)) ||
	    !gatherings_finish(resource_registry(&region->resource), 0) ||
	    (was_free && !key_retire(resource_view(&region->resource), entry)))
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

int region_change(struct key_record *region, struct resource *pd,
		  const struct region_request *request)
{
	struct device *device = pd->context->device;
	struct key_entry *entry = region->entry;
	struct umem umem = { 0 };
	int status = check_request(device, request);

	if (!status && !request->keeps_pages)
		status = check_pinning(pd->context, request, &region->resource.charge)
				 ?: pin(region, request, &umem);
	if (status)
		return status;
	status = withdraw(region);
	if (status) {
		translations_free(device, &umem);
		return status;
	}
	if (!request->keeps_pages) {
		translations_free(device, &entry->range.umem);
		take_pages(region, request, &umem);
	}
	region->resource.pd->users--;
	pd->users++;
	region->resource.pd = pd;
	entry->pd = pd->number;
	publish(entry, request);
	return 0;
}

int region_release(struct key_record *region)
{
	const int status = withdraw(region);

	if (status)
		return status;
	free_key(region);
	use_memory(region, NULL);
	translations_free(region->resource.context->device, &region->entry->range.umem);
	return 0;
}

/* Returns NULL for a region that another thread has deregistered meanwhile. */
static struct key_entry *find_moved(struct registry *registry, uint32_t process,
				    const struct page_move *move)
{
	struct key_entry *entry =
		move->device < registry->device_count
			? key_find(&registry->view, registry->devices[move->device]->hca, move->key)
			: NULL;

	if (!entry || entry->kind != KEY_REGION || entry->key != move->key)
		return NULL;
	return entry->range.umem.process == process && !entry->range.umem.on_demand ? entry : NULL;
}

int regions_hold(struct registry *registry, uint32_t process, const struct page_move *moves,
		 size_t count)
{
	struct view *view = &registry->view;
	int status = 0;

	for (const struct page_move *move = moves; move < moves + count; move++) {
		struct key_entry *entry = find_moved(registry, process, move);

		if (!entry)
			continue;

		struct device *device = registry->devices[move->device];
		struct umem *umem = &entry->range.umem;

		atomic_store(&umem->state, UMEM_MOVING);
		key_revise(entry);
		if (executors_hold_key(view, arena_ref(&view->arena, entry)))
			status = -EINPROGRESS;
		/* Cutting now leaves nothing that could fail once the pages have moved. */
		else if (!translations_cut(device, umem, move->start) ||
			 !translations_cut(device, umem, move->end))
			return -ENOMEM;
	}
	return status;
}

void regions_move(struct registry *registry, uint32_t process, const struct page_move *moves,
		  size_t count)
{
	for (const struct page_move *move = moves; move < moves + count; move++) {
		struct key_entry *entry = find_moved(registry, process, move);

		if (!entry || entry->range.umem.state != UMEM_MOVING)
			continue;
		translations_move(registry->devices[move->device], &entry->range.umem, move);
		if (move->flags & PAGES_LAST)
			atomic_store(&entry->range.umem.state, UMEM_TRANSLATED);
	}
}

int mw_allocate(struct resource *pd, enum ibv_mw_type type, struct key_record **created)
{
	if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
		return -EINVAL;
	*created = create_key(pd, RESOURCE_MW);
	if (!*created)
		return -ENOMEM;
	(*created)->entry->kind = type == IBV_MW_TYPE_1 ? KEY_MW_1 : KEY_MW_2;
	return 0;
}

int indirect_key_create(struct resource *pd, const struct indirect_request *request,
			struct key_record **created)
{
	struct device *device = pd->context->device;
	struct arena *arena = &device->registry->view.arena;
	const uint32_t capacity = MAX(request->capacity, 1U);
	uint32_t first;

	if (capacity > INDIRECT_MAX_PIECES)
		return decline(
			device, EINVAL,
			"an indirect key has room for at most %u pieces, not %u; nest several",
			INDIRECT_MAX_PIECES, capacity);
	*created = create_key(pd, RESOURCE_MW);
	if (!*created)
		return -ENOMEM;
	if (!allocate(device, capacity, &first)) {
		resource_free(&(*created)->resource);
		return -ENOMEM;
	}

	struct key_entry *entry = (*created)->entry;

	key_set_tag(entry, request->tag);
	entry->kind = KEY_INDIRECT;
	entry->access = request->access;
	entry->indirect_flags = request->flags;
	entry->piece_order = request->piece_order;
	entry->capacity = capacity;
	entry->repeats = 1;
	entry->range =
		(struct key_range){ request->iova, request->length,
				    .umem = { .process = request->process,
					      .original = arena_ref(arena, &entry->range.umem),
					      .state = UMEM_INDIRECT,
					      .table = arena_ref(arena, &device->hca->translations),
					      .first = first } };
	return 0;
}

int mw_release(struct key_record *mw)
{
	struct key_entry *entry = mw->entry;

	if (!key_retire(resource_view(&mw->resource), entry))
		return -EINPROGRESS;
	if (entry->kind == KEY_INDIRECT)
		buddy_free(&mw->resource.context->device->translations, log2_ceil(entry->capacity),
			   entry->range.umem.first);
	free_key(mw);
	return 0;
}
