#include "preload/usnic.h"

#include "preload/devices/devices.h"
#include "preload/verbs/verbs.h"
#include "proto/service/uverbs_abi.h"

#include <errno.h>
#include <netinet/in.h>
#include <rdma/ib_user_verbs.h>
#include <sys/socket.h>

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

int usnic_create_qp(struct file *file, const void *command, size_t length)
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

	const int status = device_write(file, (struct iovec){ copy, sizeof(copy) },
					(struct iovec){ 0 }, COMMAND_CHANGE);
	const size_t function_at = sizeof(struct ib_uverbs_create_qp_resp) +
				   offsetof(struct usnic_qp_response, function);

	/* The program may now map that function's registers. */
	if (!status && header.out_words * sizeof(uint32_t) >= function_at + sizeof(file->part))
		memcpy(&file->part, (const uint8_t *)body.response + function_at,
		       sizeof(file->part));
	return status;
}

/* The provider leaves no room for the response. */
int usnic_destroy_cq(struct file *file, const void *command, size_t length)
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
	return destroy_event_source(file, RESOURCE_CQ, &copy, sizeof(copy));
}
