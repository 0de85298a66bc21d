/* An NVIDIA ConnectX-6: its identity, and the shapes and records of its rings. */
#include "providers/mlx5/mlx5.h"
#include "providers/mlx5/umr.h"

#include <endian.h>

#define MELLANOX_PCI 0x15b3
#define MELLANOX_OUI 0x02c9
#define CONNECTX_6 0x101b

/* The provider says how large a queue pair's rings are. A CQ and an SRQ come one entry short. */
static void shape(struct queue *queue)
{
	const struct ring_place *place = &queue->place;
	const uint32_t opening = mlx5_opening_segments(place);

	queue->capacity = place->entry_count ?: UINT32_C(1) << log2_ceil(queue->mask + 1);
	queue->mask = MLX5_COUNTER_MASK;
	queue->is_polled = true;
	if (queue->role == QUEUE_COMPLETION) {
		queue->mask = MLX5_CQ_INDEX_MASK;
		queue->slot_order = log2_ceil(place->completion_bytes);
		queue->has_timestamps = true;
	} else if (queue->role == QUEUE_RECV) {
		queue->slot_order = place->entry_order
					    ?: log2_ceil((MAX(queue->max_sge, 1U) + opening) *
							 MLX5_SEGMENT_BYTES);
		queue->max_sge =
			(uint8_t)((1U << queue->slot_order) / MLX5_SEGMENT_BYTES - opening);
	} else {
		queue->slot_order = MLX5_BLOCK_ORDER;
	}
	queue->bytes = queue->capacity << queue->slot_order;
}

static void initialize(const struct queue *queue, void *ring)
{
	if (queue->role == QUEUE_COMPLETION)
		mlx5_disarm_new_cq(queue, ring);
}

static uint32_t program_index(const struct queue *queue, void *ring)
{
	uint32_t record;

	if (queue->place.ignores_overrun)
		return queue_cursor(queue);
	if (!queue->place.doorbell || private_ring_read(queue, ring, queue->place.doorbell, &record,
							sizeof(record)) != COPY_DONE)
		return queue->seen;
	return queue_accept_index(queue, be32toh(record));
}

/* The provider learns our index from the completions. */
static void publish_cursor(struct executor *executor UNUSED, const struct queue *queue UNUSED,
			   void *ring UNUSED, uint32_t cursor UNUSED)
{
}

/* An MCX653105A-ECAT. Its tables of objects are larger than ours, which therefore show. */
static const struct card connectx_6 = {
	.hca_type = "MT4123",
	.board_id = "MT_0000000222",
	.firmware_version = UINT64_C(20) << 32 | 41 << 16 | 1000,
	.page_sizes = ~UINT64_C(0xfff),
	.limits = { [LIMIT_QP_WR] = MLX5_MAX_RING,
		    [LIMIT_SGE] = 30,
		    [LIMIT_INLINE] = MLX5_MAX_SEND_BYTES - MLX5_SEGMENT_BYTES - sizeof(uint32_t),
		    [LIMIT_CQE] = (1 << 22) - 1,
		    [LIMIT_SRQ_SGE] = 31,
		    [LIMIT_RESPONDER_DEPTH] = 16,
		    [LIMIT_REQUESTER_DEPTH] = 16,
		    [LIMIT_GROUP_MEMBERS] = 240 },
	.max_message = UINT32_C(1) << 30,
	.roce_gids = HCA_GID_ROOM,
	.pci_subsystem = 0x0007,
	.pci_generation = 4,
	.max_ports = 2, /* the provider has room for no more */
};

const struct adapter mlx5_adapter = {
	.format = { .shape = shape,
		    .initialize = initialize,
		    .program_index = program_index,
		    .publish_cursor = publish_cursor,
		    .read_send = mlx5_read_send,
		    .configure_key = mlx5_configure_key,
		    .read_recv = mlx5_read_recv,
		    .write_completion = mlx5_write_completion,
		    .is_signalled = mlx5_is_signalled,
		    .vendor_error = mlx5_vendor_error,
		    .parse_arming = mlx5_parse_arming,
		    .end_ring = mlx5_end_ring,
		    .restart = private_ring_restart },
	.name = "mlx5",
	.device_name = "mlx5_0",
	.driver_id = RDMA_DRIVER_MLX5,
	.abi_version = 1,
	.card = &connectx_6,
	.pci_vendor = MELLANOX_PCI,
	.pci_device = CONNECTX_6,
	.pci_class = PCI_CLASS_ETHERNET,
	.vendor_id = MELLANOX_OUI,
	.part_id = CONNECTX_6,
	.has_private_rings = true,
	.node_type = IBV_NODE_CA,
	.node_type_name = "CA",
	.capabilities = (DEVICE_CORE_CAPABILITIES & ~(uint64_t)IBV_DEVICE_UD_AV_PORT_ENFORCE) |
			IBV_DEVICE_XRC,
	.qp_types = QP_TYPE_BIT(RC) | QP_TYPE_BIT(UC) | QP_TYPE_BIT(UD) | QP_TYPE_BIT(XRC_SEND) |
		    QP_TYPE_BIT(XRC_RECV),
	.qp_flags = IBV_QP_CREATE_BLOCK_SELF_MCAST_LB,
	.cq_flags = IB_UVERBS_CQ_FLAGS_TIMESTAMP_COMPLETION | IB_UVERBS_CQ_FLAGS_IGNORE_OVERRUN,
	/* MLX5_INVALID_LKEY has the index of the adapter's own key, which no program gets. */
	.reserved_key = MLX5_REPEAT_BLOCK,
	.clock_khz = 1000000, /* so a cycle is a nanosecond */
	.longest_moderation_us = 4095,
	.has_null_key = true,
	.memory_bytes = 128 * 1024,
	.takes_dmabufs = true,
	.has_dc = true,
	.pages_on_demand = true,
	.event_queues = 63,
	.has_infiniband = true,
	.fails_short_datagram_receive = true,
	.sizes_are_masks = true,
	.has_masked_atomics = true,
	.reports_cq_mask = true,
};
