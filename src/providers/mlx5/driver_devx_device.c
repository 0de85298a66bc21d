/* The commands about the device as a whole: its capabilities, its ports and its reserved numbers.
 */
#include "core/qpn_block.h"
#include "datapath/indirect_key.h"
#include "proto/roce/ip.h"
#include "providers/mlx5/driver_devx.h"
#include "providers/mlx5/mlx5.h"

#include <unistd.h>

#define ANSWER_OFFSET 0x10     /* in the output of each query */
#define RESERVED_QPN_TYPE 0x2c /* the only type of general object */

/* One field of an answer. */
struct answer {
	struct field field;
	uint64_t value;
};

#define ANSWER(name, byte, bit, width, value)                                                      \
	{                                                                                          \
		{ #name, 8 * (byte) + (bit), width, FIELD_HEX }, value                             \
	}

static int give(struct devx_call *call, const struct answer *answers, size_t count)
{
	for (size_t i = 0; i < count; i++)
		field_set(writable_after(call->out, ANSWER_OFFSET), answers[i].field,
			  answers[i].value);
	return 0;
}

/* The order of the largest power of two that is within the limit. */
static uint8_t order_within(const struct device *device, int limit)
{
	return log2_ceil(device_limit(device, limit) + 1) - 1;
}

/* Verbs count a ring's entries one short. */
static uint8_t ring_order(const struct device *device, int limit)
{
	return log2_ceil(device_limit(device, limit) + 2) - 1;
}

/* What is not listed is 0, and so not offered. */
static int give_general(struct devx_call *call)
{
	const struct device *device = call->device;
	const struct adapter *adapter = device_adapter(device);
	const struct port *port = &device->hca->ports[0];
	const struct answer answers[] = {
		ANSWER(second_page, 0x4, 0, 1, true),
		ANSWER(function_id, 0x6, 0, 16, device->identity.function.number),
		ANSWER(srq_size_order, 0x10, 0, 8, ring_order(device, LIMIT_SRQ_WR)),
		ANSWER(qp_size_order, 0x11, 0, 8, ring_order(device, LIMIT_QP_WR)),
		ANSWER(qps_order, 0x13, 3, 5, order_within(device, RESOURCE_QP)),
		ANSWER(srqs_order, 0x15, 3, 5, order_within(device, RESOURCE_SRQ)),
		ANSWER(cq_size_order, 0x19, 0, 8, ring_order(device, LIMIT_CQE)),
		ANSWER(cqs_order, 0x1b, 3, 5, order_within(device, RESOURCE_CQ)),
		ANSWER(keys_order, 0x1d, 2, 6, order_within(device, RESOURCE_MR)),
		ANSWER(key_depth, 0x20, 0, 8, INDIRECT_MAX_DEPTH),
		ANSWER(fixed_size_pieces, 0x21, 0, 1, true),
		ANSWER(region_size_order, 0x21, 1, 7,
		       63U - (uint32_t)__builtin_clzll(
				     limit_value(&device->identity.limits, LIMIT_REGION_BYTES))),
		ANSWER(key_pieces_order, 0x23, 2, 6, log2_ceil(INDIRECT_MAX_PIECES)),
		ANSWER(dc_requester_depth_order, 0x25, 2, 6,
		       order_within(device, LIMIT_REQUESTER_DEPTH)),
		ANSWER(dc_responder_depth_order, 0x27, 2, 6,
		       order_within(device, LIMIT_RESPONDER_DEPTH)),
		ANSWER(requester_depth_order, 0x29, 2, 6,
		       order_within(device, LIMIT_REQUESTER_DEPTH)),
		ANSWER(source_port_changes, 0x2a, 1, 1, port->traits.has_ip_gids),
		ANSWER(responder_depth_order, 0x2b, 2, 6,
		       order_within(device, LIMIT_RESPONDER_DEPTH)),
		ANSWER(ack_delay, 0x35, 3, 5, HCA_ACK_DELAY),
		ANSWER(port_type, 0x36, 6, 2, port->traits.has_ip_gids),
		ANSWER(ports, 0x37, 0, 8, device->identity.port_count),
		ANSWER(message_order, 0x38, 3, 5, DEVX_MESSAGE_ORDER),
		ANSWER(cqe_version, 0x3f, 4, 4, 1),
		ANSWER(short_address_vector, 0x40, 0, 1, true),
		ANSWER(dc, 0x43, 2, 1, adapter->has_dc),
		ANSWER(roce, 0x43, 5, 1, port->traits.has_ip_gids),
		ANSWER(atomics, 0x43, 6, 1, true),
		ANSWER(cq_ignores_overrun, 0x44, 0, 1, true),
		ANSWER(cq_resizes, 0x44, 1, 1, true),
		ANSWER(cq_moderates, 0x44, 2, 1, true),
		ANSWER(pages_on_demand, 0x44, 7, 1, adapter->pages_on_demand),
		ANSWER(path_migration, 0x45, 6, 1, port->traits.migrates_paths),
		ANSWER(xrc_ud_uc_rc, 0x47, 4, 4, 0xf),
		ANSWER(page_order, 0x4b, 0, 8, 12),
		ANSWER(blue_flame, 0x4c, 0, 1, true),
		ANSWER(blue_flame_order, 0x4d, 3, 5, 9),
		ANSWER(send_wqe_bytes, 0x52, 0, 16, MLX5_MAX_SEND_BYTES),
		ANSWER(recv_wqe_bytes, 0x56, 0, 16, MLX5_MAX_RECV_BYTES),
		ANSWER(dc_wqe_bytes, 0x5a, 0, 16, MLX5_MAX_SEND_BYTES),
		ANSWER(group_members, 0x5c, 7, 25, device_limit(device, LIMIT_GROUP_MEMBERS)),
		ANSWER(groups_order, 0x63, 0, 8, order_within(device, LIMIT_GROUPS)),
		ANSWER(pds_order, 0x65, 3, 5, order_within(device, RESOURCE_PD)),
		ANSWER(xrcds_order, 0x67, 3, 5, log2_ceil(HCA_MAX_XRCD)),
		ANSWER(plain_cyclic_receives, 0x70, 0, 1, true),
		ANSWER(rmps_order, 0x70, 3, 5, order_within(device, RESOURCE_SRQ)),
		ANSWER(rmp_size_order, 0x7b, 3, 5, ring_order(device, LIMIT_SRQ_WR)),
		ANSWER(general_objects, 0x80, 0, 64, UINT64_C(1) << RESERVED_QPN_TYPE),
		ANSWER(clock_mhz, 0x98, 0, 32, adapter->clock_khz / 1000),
		ANSWER(clock_khz, 0x9c, 0, 32, adapter->clock_khz),
		ANSWER(uars_per_page, 0xa4, 0, 32, (uint32_t)getpagesize() >> 12),
	};

	return give(call, answers, ARRAY_SIZE(answers));
}

static int give_second_general(struct devx_call *call)
{
	const struct answer answers[] = {
		ANSWER(reserved_qpns_order, 0x11, 3, 5,
		       log2_ceil(QPN_BLOCKS + 1) - 1U + QPN_BLOCK_ORDER),
		ANSWER(least_reservation_order, 0x12, 3, 5, QPN_BLOCK_ORDER),
		ANSWER(largest_reservation_order, 0x13, 3, 5, QPN_BLOCK_ORDER),
	};

	return give(call, answers, ARRAY_SIZE(answers));
}

static int give_atomics(struct devx_call *call)
{
	enum {
		COMPARE_SWAP = 1 << 0,
		FETCH_ADD = 1 << 1,
		BOTH_MASKED = 3 << 2
	};
	const uint32_t sizes = sizeof(uint32_t) | sizeof(uint64_t); /* a bit for each */
	const struct answer answers[] = {
		ANSWER(host_order_for_8_bytes, 0x8, 0, 2, 1),
		ANSWER(offers_host_order, 0x8, 6, 1, true),
		ANSWER(operations, 0x12, 0, 16, COMPARE_SWAP | FETCH_ADD | BOTH_MASKED),
		ANSWER(qp_sizes, 0x16, 0, 16, sizes),
		ANSWER(dc_sizes, 0x1a, 0, 16, sizes),
	};

	return give(call, answers, ARRAY_SIZE(answers));
}

static int give_paging(struct devx_call *call)
{
	enum {
		SEND = 1 << 5,
		RECEIVE = 1 << 4,
		WRITE = 1 << 3,
		RDMA_AND_ATOMIC = 7 << 1,
		SRQ = 1
	};
	static const struct answer answers[] = {
		ANSWER(rc, 0x10, 0, 6, SEND | RECEIVE | RDMA_AND_ATOMIC | SRQ),
		ANSWER(uc, 0x14, 0, 6, SEND | RECEIVE | WRITE | SRQ),
		ANSWER(ud, 0x18, 0, 6, SEND | RECEIVE | SRQ),
		ANSWER(xrc, 0x1c, 0, 6, SEND | RDMA_AND_ATOMIC | SRQ),
		ANSWER(dc, 0x20, 0, 6, SEND | RDMA_AND_ATOMIC | SRQ),
	};

	return give(call, answers, ARRAY_SIZE(answers));
}

static int give_roce(struct devx_call *call)
{
	enum {
		IPV4_AND_IPV6 = 3 << 1,
		GRH = 1,
		VERSIONS_1_AND_2 = 5
	};
	const struct port *port = &call->device->hca->ports[0];
	const struct answer answers[] = {
		ANSWER(program_sets_source_port, 0x0, 4, 1, true),
		ANSWER(network_headers, 0x11, 4, 4, IPV4_AND_IPV6 | GRH),
		ANSWER(versions, 0x13, 0, 8, VERSIONS_1_AND_2),
		ANSWER(udp_port, 0x16, 0, 16, 4791),
		ANSWER(highest_source_port, 0x18, 0, 16, UINT16_MAX),
		ANSWER(lowest_source_port, 0x1a, 0, 16, DEVX_FIRST_SOURCE_PORT),
		ANSWER(addresses, 0x1e, 0, 16, port->gid_count),
	};

	return port->traits.has_ip_gids ? give(call, answers, ARRAY_SIZE(answers)) : 0;
}

/* The modifier's lowest bit chooses between the most and the current, which are the same. Any page
 * that is not listed offers nothing. */
static int query_capabilities(struct devx_call *call)
{
	static int (*const pages[])(struct devx_call * call) = {
		[0] = give_general,	      [2] = give_paging,
		[3] = give_atomics,	      [4] = give_roce,
		[0x20] = give_second_general,
	};
	const uint16_t page = field_get16(call->in, COMMAND_MODIFIER) >> 1;

	return page < ARRAY_SIZE(pages) && pages[page] ? pages[page](call) : 0;
}

/* A card with one port lets a command leave its number out. */
static const struct port *find_port(const struct devx_call *call, struct field field)
{
	const uint32_t number = field_get32(call->in, field) ?: 1;

	return check_port(call->device, number) ? NULL : hca_port(call->device->hca, number);
}

#define QUESTION_FIELDS(X)                                                                         \
	X(QUESTION_VPORT_PORT, 0x9, 4, 4, DECIMAL)                                                 \
	X(QUESTION_GID_INDEX, 0x8, 0, 16, DECIMAL)                                                 \
	X(QUESTION_GID_PORT, 0xb, 4, 4, DECIMAL)
QUESTION_FIELDS(FIELD_CONSTANT)

static int query_port(struct devx_call *call)
{
	const struct port *port = find_port(call, QUESTION_VPORT_PORT);

	if (!port)
		return -EINVAL;

	const struct answer answers[] = {
		ANSWER(has_smi, 0x20, 1, 1, port->traits.has_lids),
		ANSWER(needs_grh, 0x20, 3, 1, port->traits.needs_grh),
		ANSWER(physical_state, 0x22, 0, 4, port->phys_state),
		ANSWER(state, 0x23, 0, 4, port->state),
		ANSWER(vport_state, 0x23, 4, 4, port->state),
		ANSWER(system_guid, 0x28, 0, 64, call->device->identity.system_guid),
		ANSWER(port_guid, 0x30, 0, 64, port->guid),
		ANSWER(node_guid, 0x38, 0, 64, call->device->identity.guid),
		ANSWER(capabilities, 0x40, 0, 32, port->cap_flags),
		ANSWER(lid, 0x5c, 0, 16, port->lid),
		ANSWER(lmc, 0x5f, 0, 3, port->lmc),
		ANSWER(subnet_timeout, 0x5f, 3, 5, port->subnet_timeout),
		ANSWER(sm_lid, 0x60, 0, 16, port->sm_lid),
		ANSWER(sm_sl, 0x62, 0, 4, port->sm_sl),
		ANSWER(bad_qkeys, 0x64, 0, 16, MIN(port->bad_qkeys, UINT16_MAX)),
		ANSWER(bad_pkeys, 0x66, 0, 16, MIN(port->bad_pkeys, UINT16_MAX)),
	};

	return give(call, answers, ARRAY_SIZE(answers));
}

/* A port's GUID is its MAC address, made into an EUI-64. */
static uint64_t mac_of(const struct port *port)
{
	const union ibv_gid link_local = gid_from_guid(GID_DEFAULT_PREFIX, port->guid);

	return mac_of_gid(&link_local);
}

static int query_interface(struct devx_call *call)
{
	const struct port *port = &call->device->hca->ports[0];
	const struct answer answers[] = {
		ANSWER(roce, 0x3, 7, 1, port->traits.has_ip_gids),
		ANSWER(system_guid, 0x28, 0, 64, call->device->identity.system_guid),
		ANSWER(port_guid, 0x30, 0, 64, port->guid),
		ANSWER(node_guid, 0x38, 0, 64, call->device->identity.guid),
		ANSWER(mac, 0xf6, 0, 48, port->traits.has_ip_gids ? mac_of(port) : 0),
	};

	return give(call, answers, ARRAY_SIZE(answers));
}

static int query_roce_address(struct devx_call *call)
{
	const struct port *port = find_port(call, QUESTION_GID_PORT);
	const uint16_t index = field_get16(call->in, QUESTION_GID_INDEX);

	if (port && !port->traits.has_ip_gids)
		return decline(call->device, EINVAL,
			       "the port is not on Ethernet; use ibv_query_gid");
	if (!port ||
	    check_range(call->device, "the address's index", index, 0, port->gid_count - 1U))
		return -EINVAL;

	const struct gid_entry *entry = &port->gids[index];
	const struct answer answers[] = {
		ANSWER(prefix, 0x0, 0, 64, be64toh(entry->gid.global.subnet_prefix)),
		ANSWER(interface_id, 0x8, 0, 64, be64toh(entry->gid.global.interface_id)),
		ANSWER(has_vlan, 0x10, 3, 1, entry->vlan != 0),
		ANSWER(vlan, 0x10, 4, 12, entry->vlan),
		ANSWER(mac, 0x12, 0, 48, mac_of(port)),
		ANSWER(is_ipv6, 0x1a, 4, 4, !gid_is_ipv4(&entry->gid)),
		ANSWER(version, 0x1b, 0, 8, entry->type == IBV_GID_TYPE_ROCE_V2 ? 2 : 0),
	};

	return entry->gid.global.interface_id ? give(call, answers, ARRAY_SIZE(answers)) : 0;
}

#define GENERAL_OBJECT_FIELDS(X)                                                                   \
	X(GENERAL_OBJECT_TYPE, 0x6, 0, 16, HEX)                                                    \
	X(GENERAL_OBJECT_ORDER, 0xc, 3, 5, DECIMAL)
GENERAL_OBJECT_FIELDS(FIELD_CONSTANT)

static int reserve_qpns(struct devx_call *call)
{
	const uint16_t type = field_get16(call->in, GENERAL_OBJECT_TYPE);
	uint32_t handle = 0, first = 0;

	if (type != RESERVED_QPN_TYPE)
		return decline(call->device, EINVAL,
			       "obj_type is %#x; use only those in general_obj_types", type);

	const int status =
		check_range(call->device, "log_obj_range",
			    field_get(call->in, GENERAL_OBJECT_ORDER), 0, QPN_BLOCK_ORDER)
			?: qpn_block_reserve(call->context, &handle, &first);

	call->handle = devx_handle(DEVX_KIND_QPN_BLOCK, handle);
	field_set(call->out, COMMAND_NUMBER, first);
	return status;
}

/* An output of zeros also says that no ports are bonded. */
static int succeed(struct devx_call *call UNUSED)
{
	return 0;
}

const struct devx_command devx_device_commands[] = {
	{ DEVX_COMMAND(QUERY_HCA_CAP, GENERAL, query_capabilities) },
	{ DEVX_COMMAND(QUERY_HCA_VPORT_CONTEXT, GENERAL, query_port) },
	{ DEVX_COMMAND(QUERY_NIC_VPORT_CONTEXT, GENERAL, query_interface) },
	{ DEVX_COMMAND(QUERY_ROCE_ADDRESS, GENERAL, query_roce_address) },
	{ DEVX_COMMAND(QUERY_LAG, GENERAL, succeed) },
	{ DEVX_COMMAND(CREATE_GENERAL_OBJECT, CREATES, reserve_qpns) },
	{ DEVX_COMMAND(NOP, GENERAL, succeed) },
	{ 0 },
};
