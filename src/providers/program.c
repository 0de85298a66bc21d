#include "providers/program.h"

#include "base/sys.h"
#include "providers/adapters.h"

#include <linux/futex.h>
#include <rdma/ib_user_verbs.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DECLARE(name) extern const struct program_part name##_program;
#define ROW(name) &name##_program,

EACH_ADAPTER(DECLARE)

static const struct program_part *const parts[ADAPTER_KINDS] = { EACH_ADAPTER(ROW) };

const struct program_part *program_part_of(const struct hca *hca)
{
	return parts[hca->adapter];
}

void *map_refuse(void)
{
	errno = EINVAL;
	return MAP_FAILED;
}

void *map_unread_page(const struct map_request *map)
{
	if (map->length > (size_t)getpagesize() || !(map->flags & MAP_SHARED))
		return map_refuse();
	return sys_mmap(map->address, map->length, map->protection, map->flags | MAP_ANONYMOUS, -1,
			0);
}

void *map_arena(const struct open_device *device, const struct map_request *map, uint64_t offset)
{
	return arena_map(&device->view->arena, map->address, map->length, map->protection,
			 map->flags, offset);
}

void *map_device_memory(const struct open_device *device, const struct map_request *map,
			uint64_t page)
{
	const uint64_t memory = device->hca->memory_offset, start = page * (uint64_t)getpagesize();

	if (!memory || start >= HCA_MEMORY_SPACE_BYTES ||
	    map->length > HCA_MEMORY_SPACE_BYTES - start || !(map->flags & MAP_SHARED))
		return map_refuse();
	return map_arena(device, map, memory + start);
}

uint32_t command_read(const void *command, size_t length, void *body, size_t bytes)
{
	struct ib_uverbs_cmd_hdr header;

	memcpy(&header, command, sizeof(header));

	const size_t start = sizeof(header) + (header.command & IB_USER_VERBS_CMD_FLAG_EXTENDED
						       ? sizeof(struct ib_uverbs_ex_cmd_hdr)
						       : sizeof(uint64_t));

	memset(body, 0, bytes);
	if (length > start)
		memcpy(body, (const uint8_t *)command + start, MIN(length - start, bytes));
	return header.command & IB_USER_VERBS_CMD_COMMAND_MASK;
}

uint32_t command_made_handle(const void *command, size_t length)
{
	struct {
		struct ib_uverbs_cmd_hdr plain;
		struct ib_uverbs_ex_cmd_hdr extended; /* a plain body also opens with `response` */
	} head = { 0 };

	memcpy(&head, command, MIN(length, sizeof(head)));
	return *(const uint32_t *)head.extended.response;
}

int watch_new_qp(const struct open_device *device, uint32_t handle)
{
	const struct qp *qp = qp_of_context(device->view, device->hca, device->id, handle);
	const uint64_t record = qp ? qp->sender.queue.place.doorbell : 0;

	return record ? device->watch_doorbell(device->file, handle, (const uint32_t *)record) : 0;
}

int execute_and_watch(const struct open_device *device, const void *command, size_t length)
{
	const int status = device->execute(device->file, command, length);
	const uint32_t number = command_read(command, length, &(char){ 0 }, 0);

	if (!status && number == IB_USER_VERBS_CMD_CREATE_CQ)
		return device->watch_arming(device->file, command_made_handle(command, length));
	if (status || number != IB_USER_VERBS_CMD_CREATE_QP)
		return status;
	return watch_new_qp(device, command_made_handle(command, length));
}

/* A futex that wakes nobody reads its word, and fails where a load would crash. */
static bool is_word_readable(uint64_t address)
{
	return syscall(SYS_futex, address, FUTEX_CMP_REQUEUE_PRIVATE, 0, 0, address, 0) == 0 ||
	       errno == EAGAIN;
}

/* For an object that is smaller than a page. */
static bool is_readable(uint64_t address, size_t bytes)
{
	const int saved_errno = errno;
	const uint64_t last_page = align_down(address + bytes - 1, (uint64_t)getpagesize());
	const bool is = address % sizeof(void *) == 0 && is_word_readable(address) &&
			(last_page <= address || is_word_readable(last_page));

	errno = saved_errno;
	return is;
}

void *program_object(const struct open_device *device, uint64_t user_handle, size_t bytes)
{
	struct ibv_context **object = (struct ibv_context **)user_handle;

	return is_readable(user_handle, bytes) &&
			       is_readable((uintptr_t)*object, sizeof(**object)) &&
			       device->has_descriptor(device->file, (*object)->cmd_fd)
		       ? object
		       : NULL;
}

struct ibv_cq_ex *program_cq(const struct open_device *device, uint32_t handle)
{
	const struct cq *shared = cq_find(device->view, device->hca, handle);
	struct ibv_cq_ex *cq =
		shared ? program_object(device, shared->user_handle, sizeof(*cq)) : NULL;

	return cq && cq->handle == handle ? cq : NULL;
}
