/* What libfabric's usnic provider is told. This is the interface of Linux's own driver, which
 * reports no further capabilities. */
#include "core/registry.h"
#include "proto/service/uverbs_abi.h"
#include "providers/usnic/function.h"
#include "uapi/uverbs/driver.h"

#include <unistd.h>

#define TRANSPORT_IPV4_UDP 2

static int attach(struct command *command, struct qp_record *record, struct usnic_place *place)
{
	struct usnic_qp_input input;

	if (driver_read(command, &input, sizeof(input), sizeof(input)) ||
	    input.transport != TRANSPORT_IPV4_UDP || !input.socket || input.socket > UINT16_MAX)
		return decline(command->context->device, EINVAL,
			       "a usNIC queue pair takes its port from a UDP socket; pass one that "
			       "is bound to an IPv4 address");
	return usnic_attach(record, (uint16_t)input.socket, place);
}

static int respond_qp(struct command *command, const struct qp_record *created)
{
	struct qp_record *record = qp_record_find(command->context->device, created->qp->number);
	struct usnic_place place = { 0 };
	const int status = attach(command, record, &place);

	if (status) {
		command_destroy(command, RESOURCE_QP, record->resource.number, NULL);
		return status;
	}

	const struct usnic_qp_response response = {
		.function = (uint32_t)(place.bar_offset / (uint64_t)getpagesize()),
		.group = record->qp->number,
		.bar_bus_address = place.bar_offset,
		.bar_bytes = place.bar_bytes,
		.send_count = 1,
		.recv_count = 1,
		.cq_count = 2,
		.send = { place.index },
		.recv = { place.index },
		.cq = { place.recv_cq, place.send_cq },
		.transport = TRANSPORT_IPV4_UDP,
	};

	return command_respond_driver(command, &response, sizeof(response));
}

/* The program names only the state, since a usNIC has no keys or sequence numbers. */
static uint32_t imply_attributes(const struct qp_record *record, struct ibv_qp_attr *attr)
{
	const enum ibv_qp_state from = qp_state(record->qp);

	attr->port_num = 1;
	if (attr->qp_state == IBV_QPS_INIT)
		return IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY;
	return from == IBV_QPS_RTR && attr->qp_state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0;
}

const struct uverbs_driver usnic_driver = { .qp = respond_qp,
					    .imply_attributes = imply_attributes };
