/* Adapts the commands of libfabric's usnic provider for the service, and maps its registers. */
#include "providers/program.h"
#include "providers/usnic/program_direct.h"
#include "providers/usnic/usnic.h"

#include <errno.h>
#include <netinet/in.h>
#include <rdma/ib_user_verbs.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* 0 unless it is a UDP socket that is bound to an IPv4 address. */
static uint16_t udp_port_of(int fd)
{
	struct sockaddr_in address = { 0 };
	int protocol = 0;
	socklen_t address_bytes = sizeof(address), protocol_bytes = sizeof(protocol);

	if (getsockopt(fd, SOL_SOCKET, SO_PROTOCOL, &protocol, &protocol_bytes) ||
	    getsockname(fd, (struct sockaddr *)&address, &address_bytes))
		return 0;
	return protocol == IPPROTO_UDP && address.sin_family == AF_INET ? ntohs(address.sin_port)
									: 0;
}

static void watch_sends(const struct open_device *device, uint32_t handle)
{
	struct qp *qp = qp_of_context(device->view, device->hca, device->id, handle);
	const struct usnic_ring_registers *registers =
		qp ? arena_ring(&device->view->arena, qp->sender.queue.place.doorbell) : NULL;

	if (registers)
		device->watch_register(device->file, qp, handle,
				       (const uint32_t *)&registers->posted_index);
}

static int create_qp(const struct open_device *device, const void *command, size_t length)
{
	uint32_t copy[(sizeof(struct ib_uverbs_cmd_hdr) + sizeof(struct ib_uverbs_create_qp) +
		       sizeof(struct usnic_qp_input)) /
		      sizeof(uint32_t)];
	struct ib_uverbs_cmd_hdr header;
	struct ib_uverbs_create_qp body;
	struct usnic_qp_input input;
	uint8_t *const body_at = (uint8_t *)copy + sizeof(header);

	if (length < sizeof(copy))
		return -ENOSPC;
	memcpy(copy, command, sizeof(copy));
	memcpy(&header, copy, sizeof(header));
	memcpy(&body, body_at, sizeof(body));
	memcpy(&input, body_at + sizeof(body), sizeof(input));
	header.in_words = sizeof(copy) / sizeof(uint32_t);
	/* The program makes the rings, and says their sizes in the registers. */
	body.max_send_wr = body.max_recv_wr = body.max_inline_data = 0;
	/* With --wire, the service binds the same address and port. */
	(void)setsockopt((int)input.socket, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int));
	input.socket = udp_port_of((int)input.socket);
	memcpy(copy, &header, sizeof(header));
	memcpy(body_at, &body, sizeof(body));
	memcpy(body_at + sizeof(body), &input, sizeof(input));

	const int status = device->execute(device->file, copy, sizeof(copy));
	const size_t function_at = sizeof(struct ib_uverbs_create_qp_resp) +
				   offsetof(struct usnic_qp_response, function);

	/* The program may now map that function's registers. */
	if (!status && header.out_words * sizeof(uint32_t) >= function_at + sizeof(*device->state))
		memcpy(device->state, (const uint8_t *)body.response + function_at,
		       sizeof(*device->state));
	if (!status)
		watch_sends(device, command_made_handle(command, length));
	return status;
}

/* The provider leaves no room for the response. */
static int destroy_cq(const struct open_device *device, const void *command, size_t length)
{
	struct ib_uverbs_destroy_cq_resp ignored;
	struct {
		struct ib_uverbs_cmd_hdr header;
		struct ib_uverbs_destroy_cq body;
	} copy;

	if (length != sizeof(copy))
		return -EINVAL;
	memcpy(&copy, command, sizeof(copy));
	if (!copy.header.out_words) {
		copy.header.out_words = sizeof(ignored) / sizeof(uint32_t);
		copy.body.response = (uintptr_t)&ignored;
	}
	return device->execute(device->file, &copy, sizeof(copy));
}

static int execute(const struct open_device *device, const void *command, size_t length)
{
	uint32_t number;

	memcpy(&number, command, sizeof(number));
	if (number == IB_USER_VERBS_CMD_CREATE_QP)
		return create_qp(device, command, length);
	if (number == IB_USER_VERBS_CMD_DESTROY_CQ)
		return destroy_cq(device, command, length);
	return device->execute(device->file, command, length);
}

/* The device's `state` is the number of the context's virtual function, once it has one. */
static void *map_registers(const struct open_device *device, const struct map_request *map)
{
	const uint64_t page = (uint64_t)getpagesize();

	if (!*device->state || map->offset != *device->state * page ||
	    align_up(map->length, page) != align_up(sizeof(struct usnic_bar), page))
		return map_refuse();
	return map_arena(device, map, map->offset);
}

const struct program_part usnic_program = { .libfabric_provider = "usnic",
					    .execute = execute,
					    .map = map_registers,
					    .ring_register = usnic_ring_doorbell };
