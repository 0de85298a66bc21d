/* Gives the service what DEVX's ioctls point to, and has the records of their queues watched. */
#include "providers/mlx5/program_devx.h"

#include "base/sys.h"
#include "proto/service/uverbs_abi.h"
#include "providers/mlx5/devx.h"
#include "providers/mlx5/mkey.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

static int lend(struct method_inputs *inputs, const struct ib_uverbs_ioctl_hdr *header, uint16_t id)
{
	const int fd = (int)attribute_number(header, id);

	if (!attribute_find(header, id)->attr_id)
		return 0;
	inputs->lent.fd[inputs->lent.count++] = fd;
	return fcntl(fd, F_GETFD) < 0 ? -EBADF : 0;
}

static bool is_method(const struct ib_uverbs_ioctl_hdr *header, uint16_t object, uint16_t method)
{
	return header->object_id == object && header->method_id == method;
}

static int adopt(const struct open_device *device, uint64_t handle)
{
	const enum resource_kind kind = devx_handle_kind(handle);
	const uint32_t number = devx_handle_number(handle);
	int status = 0;

	if (kind == RESOURCE_CQ)
		status = device->watch_arming(device->file, number);
	else if (kind == RESOURCE_QP)
		status = watch_new_qp(device, number);
	if (!status)
		device->share_ring(device, kind, number);
	return status;
}

static int execute_on_object(const struct open_device *device,
			     const struct ib_uverbs_ioctl_hdr *header, struct method_inputs inputs)
{
	const struct ib_uverbs_attr *handle = attribute_find(header, DEVX_HANDLE_ATTRIBUTE);
	const struct ib_uverbs_attr *input = attribute_find(header, inputs.attribute);
	const bool has_command = inputs.attribute && attribute_bytes(input);
	const struct bytes command = { attribute_bytes(input), has_command ? input->len : 0 };

	inputs.verb = devx_verb_of(header, command);
	inputs.makes_unseen_region = field_get16(command, COMMAND_OPCODE) == DEVX_CREATE_MKEY &&
				     mkey_mode(command) == MODE_DIRECT;
	inputs.destroys = header->method_id == MLX5_IB_METHOD_DEVX_OBJ_DESTROY;
	if (inputs.destroys || inputs.verb == VERB_resize_cq) {
		inputs.kind = devx_handle_kind(handle->data);
		inputs.handle = devx_handle_number(handle->data);
	}

	const int status = device->pass_method(device->file, header, &inputs);

	return status || header->method_id != MLX5_IB_METHOD_DEVX_OBJ_CREATE
		       ? status
		       : adopt(device, handle->data);
}

/* 0 unless the range lies in a memfd, which stands for a dma-buf. */
static uint64_t map_dmabuf(int fd, uint64_t offset, uint64_t length)
{
	const uint64_t skew = offset % (uint64_t)getpagesize();
	struct stat file;

	if (fcntl(fd, F_GET_SEALS) < 0 || fstat(fd, &file) || !length ||
	    offset > (uint64_t)file.st_size || length > (uint64_t)file.st_size - offset)
		return 0;

	const void *pages = sys_mmap(NULL, skew + length, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
				     offset - skew);

	return pages == MAP_FAILED ? 0 : (uintptr_t)pages + skew;
}

static void unmap_dmabuf(struct devx_mapping mapping)
{
	const uint64_t start = align_down(mapping.address, (uint64_t)getpagesize());

	if (mapping.address)
		munmap((void *)start, mapping.address + mapping.length - start);
}

/* Returns the address, or 0 if Linux could not pin the pages. The service judges the length. */
static uint64_t check_pages(const struct open_device *device, uint64_t address, uint64_t length,
			    uint64_t access)
{
	return length && length <= HCA_MAX_REGION && address + length > address &&
			       device->check_memory(address, length,
						    access & IBV_ACCESS_LOCAL_WRITE)
		       ? 0
		       : address;
}

/* Rings are reached by address, so we map a dma-buf, and give that in place of the offset. An
 * address of 0 has the service refuse the memory, and say why. */
static int register_umem(const struct open_device *device, const struct ib_uverbs_ioctl_hdr *header)
{
	struct ib_uverbs_attr *place =
		(struct ib_uverbs_attr *)attribute_find(header, MLX5_IB_ATTR_DEVX_UMEM_REG_ADDR);
	const struct ib_uverbs_attr *dmabuf =
		attribute_find(header, MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD);
	const uint64_t given = place->data,
		       length = attribute_number(header, MLX5_IB_ATTR_DEVX_UMEM_REG_LEN),
		       access = attribute_number(header, MLX5_IB_ATTR_DEVX_UMEM_REG_ACCESS);
	const int fd = (int)attribute_number(header, MLX5_IB_ATTR_DEVX_UMEM_REG_DMABUF_FD);

	if (!place->attr_id || (dmabuf->attr_id && fcntl(fd, F_GETFD) < 0))
		return place->attr_id ? -EBADF : -EINVAL;
	place->data = dmabuf->attr_id ? map_dmabuf(fd, given, length)
				      : check_pages(device, given, length, access);

	const int status = device->pass_method(device->file, header, &(struct method_inputs){ 0 });

	if (status && dmabuf->attr_id)
		unmap_dmabuf((struct devx_mapping){ place->data, length });
	place->data = given;
	return status;
}

static int deregister_umem(const struct open_device *device,
			   const struct ib_uverbs_ioctl_hdr *header)
{
	struct devx_mapping mapping = { 0 };
	union {
		struct ib_uverbs_ioctl_hdr header;
		uint8_t room[sizeof(*header) + 2 * sizeof(*header->attrs)];
	} longer = { *header };

	longer.header.length = sizeof(longer);
	longer.header.num_attrs = 2;
	longer.header.attrs[0] = *attribute_find(header, DEVX_HANDLE_ATTRIBUTE);
	longer.header.attrs[1] = (struct ib_uverbs_attr){ DEVX_MAPPING_ATTRIBUTE, sizeof(mapping),
							  .data = (uintptr_t)&mapping };

	const int status =
		device->pass_method(device->file, &longer.header, &(struct method_inputs){ 0 });

	unmap_dmabuf(mapping);
	return status;
}

int mlx5_execute_method(const struct open_device *device, const struct ib_uverbs_ioctl_hdr *header)
{
	struct method_inputs inputs = { .attribute = devx_command_attribute(header) };
	int status = 0;

	if (is_method(header, MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_DEREG))
		return deregister_umem(device, header);
	if (is_method(header, MLX5_IB_OBJECT_DEVX_UMEM, MLX5_IB_METHOD_DEVX_UMEM_REG))
		return register_umem(device, header);
	if (is_method(header, MLX5_IB_OBJECT_DEVX, MLX5_IB_METHOD_DEVX_SUBSCRIBE_EVENT)) {
		inputs.attribute = MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_TYPE_NUM_LIST;
		status = lend(&inputs, header, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_HANDLE)
				 ?: lend(&inputs, header, MLX5_IB_ATTR_DEVX_SUBSCRIBE_EVENT_FD_NUM);
	} else if (is_method(header, MLX5_IB_OBJECT_DEVX_OBJ,
			     MLX5_IB_METHOD_DEVX_OBJ_ASYNC_QUERY)) {
		status = lend(&inputs, header, MLX5_IB_ATTR_DEVX_OBJ_QUERY_ASYNC_FD);
	}
	if (status)
		return status;
	return header->object_id == MLX5_IB_OBJECT_DEVX_OBJ
		       ? execute_on_object(device, header, inputs)
		       : device->pass_method(device->file, header, &inputs);
}
