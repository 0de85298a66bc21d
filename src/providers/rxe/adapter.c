/* Linux's software RoCE adapter: its identity, and the rings of rdma-core's stock rxe provider. */
#include "datapath/queue.h"

#include <assert.h>
#include <rdma/rdma_user_rxe.h>
#include <unistd.h>

static_assert(sizeof(struct rxe_sge) == sizeof(struct ibv_sge), "lists are copied as they are");
static_assert(sizeof(struct ibv_wc) == sizeof(struct ib_uverbs_wc), "so are completions");

/* The provider stores libibverbs's opcodes. */
static const enum operation operations[] = {
	[IBV_WR_RDMA_WRITE] = OP_WRITE,
	[IBV_WR_RDMA_WRITE_WITH_IMM] = OP_WRITE_IMM,
	[IBV_WR_SEND] = OP_SEND,
	[IBV_WR_SEND_WITH_IMM] = OP_SEND_IMM,
	[IBV_WR_RDMA_READ] = OP_READ,
	[IBV_WR_ATOMIC_CMP_AND_SWP] = OP_COMPARE_SWAP,
	[IBV_WR_ATOMIC_FETCH_AND_ADD] = OP_FETCH_ADD,
	[IBV_WR_LOCAL_INV] = OP_LOCAL_INV,
	[IBV_WR_BIND_MW] = OP_BIND,
	[IBV_WR_SEND_WITH_INV] = OP_SEND_INV,
	[IBV_WR_ATOMIC_WRITE] = OP_ATOMIC_WRITE,
};

static void *slot(const struct queue *queue, void *ring, uint32_t index)
{
	return ((struct rxe_queue_buf *)ring)->data + ((size_t)index << queue->slot_order);
}

static _Atomic uint32_t *producer(void *ring)
{
	return (_Atomic uint32_t *)&((struct rxe_queue_buf *)ring)->producer_index;
}

static _Atomic uint32_t *consumer(void *ring)
{
	return (_Atomic uint32_t *)&((struct rxe_queue_buf *)ring)->consumer_index;
}

static void shape(struct queue *queue)
{
	size_t data_bytes = queue->max_sge * sizeof(struct rxe_sge);
	size_t slot_bytes = sizeof(struct ib_uverbs_wc);

	if (queue->role == QUEUE_SEND) {
		/* An atomic write keeps its data here, whatever the program asked for. */
		data_bytes = align_up(MAX(data_bytes, MAX(queue->max_inline, sizeof(uint64_t))),
				      sizeof(struct rxe_sge));
		queue->max_inline = (uint16_t)data_bytes;
		queue->max_sge = (uint8_t)(data_bytes / sizeof(struct rxe_sge));
		slot_bytes = sizeof(struct rxe_send_wqe) + data_bytes;
	} else if (queue->role == QUEUE_RECV) {
		slot_bytes = sizeof(struct rxe_recv_wqe) + data_bytes;
	}
	queue->slot_order = log2_ceil(slot_bytes);
	queue->mask = (UINT32_C(1) << log2_ceil(queue->mask + UINT64_C(1))) - 1;
	queue->bytes = (uint32_t)align_up(
		sizeof(struct rxe_queue_buf) + ((queue->mask + UINT64_C(1)) << queue->slot_order),
		(uint64_t)getpagesize());
}

static void initialize(const struct queue *queue, void *ring)
{
	*(struct rxe_queue_buf *)ring = (struct rxe_queue_buf){ .log2_elem_size = queue->slot_order,
								.index_mask = queue->mask };
}

static void move(struct queue *to, void *to_ring, const struct queue *from, void *from_ring)
{
	const bool we_produce = from->role == QUEUE_COMPLETION;
	const uint32_t first = we_produce ? from->seen : queue_cursor(from);
	const uint32_t count =
		((we_produce ? queue_cursor(from) : from->seen) - first) & from->mask;

	for (uint32_t i = 0; i < count; i++)
		memcpy(slot(to, to_ring, i), slot(from, from_ring, (first + i) & from->mask),
		       (size_t)1 << from->slot_order);
	atomic_store(producer(to_ring), count);
	to->cursor = we_produce ? count : 0;
	to->seen = we_produce ? 0 : count;
}

static uint32_t program_index(const struct queue *queue, void *ring)
{
	return atomic_load_explicit(queue->role == QUEUE_COMPLETION ? consumer(ring)
								    : producer(ring),
				    memory_order_acquire);
}

static void publish_cursor(struct executor *executor, const struct queue *queue, void *ring,
			   uint32_t cursor)
{
	executor_publish(executor,
			 *(queue->role == QUEUE_COMPLETION ? producer(ring) : consumer(ring)),
			 cursor);
}

static uint32_t read_once(const uint32_t *field)
{
	return *(const volatile uint32_t *)field;
}

/* The provider's own sum is wrong in some versions. */
static uint64_t copy_sges(struct ibv_sge *to, const struct rxe_sge *from, uint32_t count)
{
	uint64_t length = 0;

	for (uint32_t i = 0; i < count; i++) {
		to[i] = (struct ibv_sge){ from[i].addr, read_once(&from[i].length), from[i].lkey };
		length += to[i].length;
	}
	return length;
}

static void read_data(const struct queue *queue, const struct rxe_send_wqe *wqe,
		      struct send_request *request)
{
	const uint32_t sge_count = read_once(&wqe->dma.num_sge);
	const uint32_t length = read_once(&wqe->dma.length);

	/* ibv_wr_set_inline_data sets no flag: it leaves a length without a list. */
	request->is_inline = sge_count ? wqe->wr.send_flags & IBV_SEND_INLINE : length != 0;
	request->length = 0;
	if (request->is_inline ? length > queue->max_inline : sge_count > queue->max_sge) {
		request->remote.operation = OP_INVALID;
	} else if (request->is_inline) {
		memcpy(request->inline_data, wqe->dma.inline_data, length);
		request->length = length;
	} else {
		request->length = copy_sges(request->sges, wqe->dma.sge, sge_count);
	}
}

static void read_send(const struct queue *queue, void *ring, uint32_t index, bool datagram,
		      struct send_request *request)
{
	const struct rxe_send_wqe *wqe = slot(queue, ring, index);
	const struct rxe_send_wr *wr = &wqe->wr;
	const uint32_t opcode = read_once(&wr->opcode);
	struct remote_operation *remote = &request->remote;

	request->wr_id = wr->wr_id;
	request->signaled = wr->send_flags & IBV_SEND_SIGNALED;
	request->fence = wr->send_flags & IBV_SEND_FENCE;
	*remote = (struct remote_operation){
		.operation = opcode < ARRAY_SIZE(operations) ? operations[opcode] : OP_INVALID,
		.solicited = wr->send_flags & IBV_SEND_SOLICITED,
		.immediate = wr->ex.imm_data,
		.rkey = wr->wr.rdma.rkey,
		.iova = wr->wr.rdma.remote_addr,
	};
	if (datagram) {
		request->datagram.ah = wr->wr.ud.ah_num;
		request->datagram.qpn = wr->wr.ud.remote_qpn;
		request->datagram.qkey = wr->wr.ud.remote_qkey;
	} else if (remote->operation == OP_COMPARE_SWAP || remote->operation == OP_FETCH_ADD) {
		remote->rkey = wr->wr.atomic.rkey;
		remote->compare = wr->wr.atomic.compare_add;
		remote->operand =
			remote->operation == OP_FETCH_ADD ? remote->compare : wr->wr.atomic.swap;
	} else if (remote->operation == OP_BIND) {
		request->bind = (struct mw_bind){ .iova = wr->wr.mw.addr,
						  .length = wr->wr.mw.length,
						  .region_key = wr->wr.mw.mr_lkey,
						  .mw_key = wr->wr.mw.mw_rkey,
						  .new_key = wr->wr.mw.rkey,
						  .access = wr->wr.mw.access };
	}
	read_data(queue, wqe, request);
}

static bool is_signalled(const struct queue *queue, void *ring, uint32_t index)
{
	return ((const struct rxe_send_wqe *)slot(queue, ring, index))->wr.send_flags &
	       IBV_SEND_SIGNALED;
}

static bool read_recv(const struct queue *queue, void *ring, uint32_t index,
		      struct recv_request *request)
{
	const struct rxe_recv_wqe *wqe = slot(queue, ring, index);
	const uint32_t sge_count = read_once(&wqe->dma.num_sge);

	request->wr_id = wqe->wr_id;
	request->malformed = sge_count > queue->max_sge;
	request->sge_count = request->malformed ? 0 : sge_count;
	request->length = copy_sges(request->sges, wqe->dma.sge, request->sge_count);
	return true;
}

static bool write_completion(struct executor *executor, const struct queue *queue, void *ring,
			     uint32_t index, const struct ibv_wc *wc, uint64_t time_ns UNUSED)
{
	executor_copy(executor, slot(queue, ring, index), wc, sizeof(*wc));
	return true;
}

static const struct ibv_wc *completion_at(const struct queue *queue, void *ring, uint32_t index)
{
	return slot(queue, ring, index);
}

const struct adapter rxe_adapter = {
	.format = { .shape = shape,
		    .initialize = initialize,
		    .move = move,
		    .program_index = program_index,
		    .publish_cursor = publish_cursor,
		    .read_send = read_send,
		    .read_recv = read_recv,
		    .write_completion = write_completion,
		    .is_signalled = is_signalled,
		    .completion_at = completion_at },
	.name = "rxe",
	.device_name = "rxe0",
	.driver_id = RDMA_DRIVER_RXE,
	.abi_version = 2,
	/* No provider claims this vendor, so libibverbs picks one by the device's name. */
	.pci_vendor = 0xfab0,
	.pci_device = 1,
	.pci_class = PCI_CLASS_OTHER_NETWORK,
	.vendor_id = 0xffffff,
	.node_type = IBV_NODE_CA,
	.node_type_name = "CA",
	.capabilities = DEVICE_CORE_CAPABILITIES | IBV_DEVICE_SRQ_RESIZE | DEVICE_ATOMIC_WRITE,
	.qp_types = QP_TYPE_BIT(RC) | QP_TYPE_BIT(UC) | QP_TYPE_BIT(UD),
	.pages_on_demand = true,
	.has_infiniband = true,
};
