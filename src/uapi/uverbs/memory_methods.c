/* The methods for memory that is not the program's own: the adapter's, and a dma-buf's. */
#include "core/device_memory.h"
#include "core/region.h"
#include "uapi/uverbs/command.h"

#include <unistd.h>

#define NUMBER(id) attribute_number(in->method.header, UVERBS_ATTR_##id)

#define PROBING_FD (-1) /* UCX and NCCL pass it to find out what an adapter takes */
#define ACCESS_OF_DMABUF (IBV_ACCESS_LOCAL_WRITE | ACCESS_REMOTE | IBV_ACCESS_RELAXED_ORDERING)

static struct resource *find_pd(const struct invocation *in, uint64_t handle)
{
	return resource_find(in->command.context, RESOURCE_PD, (uint32_t)MIN(handle, UINT32_MAX));
}

static const struct backing *backing_of(const struct invocation *in)
{
	return &((const struct ioctl_extra *)in->command.call->extra)->backing;
}

static int check_device_memory(const struct invocation *in)
{
	return device_adapter(in->command.context->device)->memory_bytes
		       ? ucontext_check_alive(in->command.context)
		       : -EPROTONOSUPPORT;
}

int uverbs_alloc_dm(struct invocation *in)
{
	struct device_memory *memory;
	int status = check_device_memory(in)
			     ?: device_memory_allocate(in->command.context, NUMBER(ALLOC_DM_LENGTH),
						       NUMBER(ALLOC_DM_ALIGNMENT), &memory);

	if (status)
		return status;
	status = method_put_handle(&in->method, UVERBS_ATTR_ALLOC_DM_HANDLE, memory->handle)
			 ?: driver_of(memory->context->device)->device_memory(&in->method, memory);
	if (status)
		device_memory_free(memory);
	return status;
}

int uverbs_free_dm(struct invocation *in)
{
	struct device_memory *memory =
		device_memory_find(in->command.context, NUMBER(FREE_DM_HANDLE));

	return memory ? device_memory_free(memory) : -ENOENT;
}

/* Both methods have the handle as their first attribute, and the R_Key after the L_Key. */
static int add_region(struct invocation *in, struct resource *pd, struct region_request *request,
		      uint16_t lkey_id)
{
	static const struct shared_runs unshared;
	struct key_record *region;

	request->pinner = call_pinner(in->command.call);
	request->is_foreign = true;
	request->shared = &unshared;

	const int status = region_register(pd, request, &region);

	if (status)
		return status;

	const uint32_t lkey = region->entry->key, rkey = key_remote(region->entry);

	return method_put_handle(&in->method, 0, region->resource.number)
		       ?: method_put(&in->method, lkey_id, &lkey, sizeof(lkey))
		       ?: method_put(&in->method, lkey_id + 1, &rkey, sizeof(rkey));
}

static int check_extent(const struct device *device, uint64_t offset, uint64_t length,
			const char *whole, uint64_t whole_bytes)
{
	if (offset <= whole_bytes && length <= whole_bytes - offset)
		return 0;
	return decline(device, EINVAL,
		       "the %ju bytes at offset %ju do not lie within %s, which has %ju; register "
		       "less, or make that larger",
		       (uintmax_t)length, (uintmax_t)offset, whole, (uintmax_t)whole_bytes);
}

int uverbs_reg_dm_mr(struct invocation *in)
{
	const struct device *device = in->command.context->device;
	const uint64_t offset = NUMBER(REG_DM_MR_OFFSET);
	struct resource *pd = find_pd(in, NUMBER(REG_DM_MR_PD_HANDLE));
	struct region_request request = {
		.length = NUMBER(REG_DM_MR_LENGTH),
		.access = (uint32_t)NUMBER(REG_DM_MR_ACCESS_FLAGS),
		.memory = device_memory_find(in->command.context, NUMBER(REG_DM_MR_DM_HANDLE)),
	};
	const int status = check_device_memory(in);

	if (status || !pd || !request.memory)
		return status ?: -ENOENT;
	if (!(request.access & IBV_ACCESS_ZERO_BASED) ||
	    request.access & (IBV_ACCESS_MW_BIND | IBV_ACCESS_ON_DEMAND | IBV_ACCESS_HUGETLB))
		return decline(device, EINVAL,
			       "device memory needs IBV_ACCESS_ZERO_BASED, and allows no windows "
			       "or paging; change the access flags");
	if (check_extent(device, offset, request.length, "the device memory",
			 request.memory->length))
		return -EINVAL;
	if (!backing_of(in)->address)
		return -ENOMEM;
	request.iova = request.address = backing_of(in)->address + offset +
					 request.memory->first_page * (uint64_t)getpagesize();
	return add_region(in, pd, &request, UVERBS_ATTR_REG_DM_MR_RESP_LKEY);
}

static int check_descriptor(const struct device *device, int32_t fd, enum backing_fault fault)
{
	if (fault == BACKING_CLOSED && fd == PROBING_FD)
		return decline_probe(device, EBADF);
	if (fault == BACKING_CLOSED)
		return decline(device, EBADF,
			       "descriptor %d is not open; close it only after the registration",
			       fd);
	if (fault == BACKING_OTHER_FILE)
		return decline(device, EINVAL,
			       "descriptor %d is not a memfd, which stands for a dma-buf here; "
			       "make it with memfd_create, without MFD_HUGETLB",
			       fd);
	if (fault == BACKING_FORBIDDEN)
		return decline(device, EINVAL,
			       "the seals or the mode of descriptor %d forbid what the access "
			       "flags allow; pass the memfd as memfd_create gave it",
			       fd);
	return 0;
}

static int check_dmabuf(const struct invocation *in, const struct region_request *request)
{
	const struct device *device = in->command.context->device;
	const uint64_t offset = NUMBER(REG_DMABUF_MR_OFFSET);
	const int32_t fd = (int32_t)NUMBER(REG_DMABUF_MR_FD);

	if ((offset ^ request->iova) % (uint64_t)getpagesize())
		return decline(device, EINVAL,
			       "the offset and the iova lie at different places in their pages; "
			       "align them alike");
	if (request->access & ~(uint32_t)ACCESS_OF_DMABUF)
		return decline(device, EINVAL,
			       "a dma-buf does not allow the access flags %#x; pass only those for "
			       "reading, writing, atomics and relaxed ordering",
			       request->access & ~(uint32_t)ACCESS_OF_DMABUF);
	if (NUMBER(UHW_IN) && fd == PROBING_FD)
		return decline_probe(device, EINVAL);
	if (NUMBER(UHW_IN))
		return decline(device, EINVAL,
			       "the adapter has none of the vendor's access flags; pass 0");
	return check_descriptor(device, fd, backing_of(in)->fault)
		       ?: check_extent(device, offset, request->length, "the dma-buf",
				       backing_of(in)->file_bytes);
}

int uverbs_reg_dmabuf_mr(struct invocation *in)
{
	struct resource *pd = find_pd(in, NUMBER(REG_DMABUF_MR_PD_HANDLE));
	struct region_request request = { .address = backing_of(in)->address,
					  .length = NUMBER(REG_DMABUF_MR_LENGTH),
					  .iova = NUMBER(REG_DMABUF_MR_IOVA),
					  .access = (uint32_t)NUMBER(REG_DMABUF_MR_ACCESS_FLAGS) };

	if (!device_adapter(in->command.context->device)->takes_dmabufs)
		return -EOPNOTSUPP;
	if (!pd)
		return -ENOENT;

	const int status = ucontext_check_alive(in->command.context) ?: check_dmabuf(in, &request);

	if (status)
		return status;
	if (backing_of(in)->fault == BACKING_NO_ROOM)
		return -ENOMEM;
	return add_region(in, pd, &request, UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY);
}
