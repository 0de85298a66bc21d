/* Finds the hns provider's record doorbells, which the polling thread then watches. */
#include "providers/program.h"
#include "base/sys.h"

#include <rdma/hns-abi.h>
#include <string.h>

static int execute(const struct open_device *device, const void *command, size_t length)
{
	struct {
		struct ib_uverbs_cmd_hdr plain;
		struct ib_uverbs_ex_cmd_hdr extended; /* a plain body also opens with `response` */
	} head = { 0 };
	struct hns_roce_ib_create_qp input;
	const int status = device->execute(device->file, command, length);

	memcpy(&head, command, MIN(length, sizeof(head)));

	const size_t input_at = head.plain.command & IB_USER_VERBS_CMD_FLAG_EXTENDED
					? sizeof(head) + head.plain.in_words * sizeof(uint64_t)
					: sizeof(head.plain) + sizeof(struct ib_uverbs_create_qp);

	if (status ||
	    (head.plain.command & IB_USER_VERBS_CMD_COMMAND_MASK) != IB_USER_VERBS_CMD_CREATE_QP ||
	    length < input_at + sizeof(input))
		return status;
	memcpy(&input, (const uint8_t *)command + input_at, sizeof(input));

	const struct ib_uverbs_create_qp_resp *response = (const void *)head.extended.response;

	return input.sdb_addr ? device->watch_doorbell(device->file, response->qp_handle,
						       (const uint32_t *)input.sdb_addr)
			      : 0;
}

/* Nobody reads the doorbell page. */
static void *map_doorbells(const struct open_device *device UNUSED, const struct map_request *map)
{
	if (map->offset || map->length > (size_t)getpagesize() || !(map->flags & MAP_SHARED))
		return map_refuse();
	return sys_mmap(map->address, map->length, map->protection, map->flags | MAP_ANONYMOUS, -1,
			0);
}

const struct program_part hns_program = { .library = "/libhns-rdmav",
					  .execute = execute,
					  .map = map_doorbells };
