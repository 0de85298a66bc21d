/* A HiSilicon HIP09: its identity, and the format of its rings, which lie in private memory. */
#include "providers/hns/hns.h"

#include <endian.h>

#define HUAWEI 0x19e5
#define HNS_100G_RDMA 0xa226
#define HNS_VIRTUAL_RDMA 0xa22f

static const enum operation operations[HNS_OPCODES] = {
	[HNS_SEND] = OP_SEND,
	[HNS_SEND_INV] = OP_SEND_INV,
	[HNS_SEND_IMM] = OP_SEND_IMM,
	[HNS_WRITE] = OP_WRITE,
	[HNS_WRITE_IMM] = OP_WRITE_IMM,
	[HNS_READ] = OP_READ,
	[HNS_COMPARE_SWAP] = OP_COMPARE_SWAP,
	[HNS_FETCH_ADD] = OP_FETCH_ADD,
	[HNS_LOCAL_INV] = OP_LOCAL_INV,
	[HNS_BIND] = OP_BIND,
};

/* The extended entries are a ring of their own, so the bytes may wrap. */
static bool read_extended(const struct queue *queue, void *ring, uint32_t first, void *data,
			  uint32_t length)
{
	const uint64_t base = queue->place.extension;
	const uint64_t bytes = queue->place.extension_count * sizeof(struct hns_segment);
	const uint64_t start = first * sizeof(struct hns_segment) & (bytes - 1);
	const uint32_t head = (uint32_t)MIN(length, bytes - start);

	return length <= bytes &&
	       private_ring_read(queue, ring, base + start, data, head) == COPY_DONE &&
	       private_ring_read(queue, ring, base, (uint8_t *)data + head, length - head) ==
		       COPY_DONE;
}

/* A datagram's eight bytes lie in fields that it has no other use for. */
static void gather_datagram_inline(const struct hns_request *entry, struct send_request *request)
{
	const uint64_t data = entry->length >> 16 | (uint64_t)entry->segment_count << 16 |
			      (uint64_t)entry->first_extended << 24 |
			      (uint64_t)entry->datagram.inline_end << 48;

	memcpy(request->inline_data, &data, sizeof(data));
}

static bool read_inline(const struct queue *queue, void *ring, const struct hns_request *entry,
			bool datagram, struct send_request *request)
{
	const uint32_t length = datagram ? entry->length & UINT16_MAX : entry->length;

	if (length > queue->max_inline)
		return false;
	request->is_inline = true;
	request->length = length;
	if (entry->inline_is_extended)
		return read_extended(queue, ring, entry->first_extended, request->inline_data,
				     length);
	if (datagram)
		gather_datagram_inline(entry, request);
	else
		memcpy(request->inline_data, entry->connected.data, HNS_RC_INLINE_BYTES);
	return length <= (datagram ? HNS_UD_INLINE_BYTES : HNS_RC_INLINE_BYTES);
}

static bool read_segments(const struct queue *queue, void *ring, const struct hns_request *entry,
			  bool datagram, struct send_request *request)
{
	const uint32_t count = entry->segment_count;
	const uint32_t within = datagram ? 0 : HNS_RC_SEGMENTS;
	struct hns_segment segments[HCA_MAX_SGE];

	if (count > queue->max_sge)
		return false;
	memcpy(segments, entry->connected.data, sizeof(entry->connected.data));
	if (count > within && !read_extended(queue, ring, entry->first_extended, segments + within,
					     (count - within) * (uint32_t)sizeof(*segments)))
		return false;
	for (uint32_t i = 0; i < count; i++) {
		request->sges[i] = (struct ibv_sge){ segments[i].address, segments[i].length,
						     segments[i].key };
		request->length += segments[i].length;
	}
	return true;
}

/* The operands take the place of the second segment. */
static bool read_atomic(const struct hns_request *entry, struct send_request *request)
{
	struct {
		struct hns_segment result;
		uint64_t operand, compare;
	} atomic;

	memcpy(&atomic, entry->connected.data, sizeof(atomic));
	request->remote.operand = atomic.operand;
	request->remote.compare = atomic.compare;
	request->sges[0] =
		(struct ibv_sge){ atomic.result.address, atomic.result.length, atomic.result.key };
	request->length = atomic.result.length;
	return entry->segment_count == 1;
}

/* The provider writes the first extended entry's index over the upper half of the length. */
static void read_bind(const struct hns_request *entry, struct send_request *request)
{
	const struct hns_connected *fields = &entry->connected;

	request->bind = (struct mw_bind){
		.iova = request->remote.iova,
		.length = entry->window_length,
		.region_key = fields->rkey,
		.mw_key = entry->immediate,
		.new_key = entry->immediate,
		.access = (fields->rights.atomic ? IBV_ACCESS_REMOTE_ATOMIC : 0U) |
			  (fields->rights.read ? IBV_ACCESS_REMOTE_READ : 0U) |
			  (fields->rights.write ? IBV_ACCESS_REMOTE_WRITE : 0U),
	};
}

static void read_address(const struct hns_datagram *fields, struct send_request *request)
{
	struct address_vector *vector = &request->datagram.vector;

	request->datagram.ah = AH_IN_REQUEST;
	request->datagram.qpn = fields->qpn;
	request->datagram.qkey = fields->qkey;
	*vector = (struct address_vector){ .flow_label = fields->flow_label,
					   .sgid_index = fields->sgid_index,
					   .hop_limit = fields->hop_limit,
					   .traffic_class = fields->traffic_class,
					   .service_level = fields->service_level,
					   .is_global = true,
					   .has_dscp = true };
	memcpy(vector->dgid, fields->dgid, sizeof(vector->dgid));
}

static bool read_data(const struct queue *queue, void *ring, const struct hns_request *entry,
		      bool datagram, struct send_request *request)
{
	switch (request->remote.operation) {
	case OP_BIND:
		read_bind(entry, request);
		return true;
	case OP_LOCAL_INV:
		return true;
	case OP_COMPARE_SWAP:
	case OP_FETCH_ADD:
		return read_atomic(entry, request);
	default:
		return (entry->is_inline ? read_inline : read_segments)(queue, ring, entry,
									datagram, request);
	}
}

/* The adapter never learns a wr_id: the request's place in its ring stands in for it. The record
 * doorbell alone says what is posted. The owner bit cannot: ibv_wr_abort leaves it set, and the
 * ibv_wr calls turn it over one entry early. */
static void read_send(const struct queue *queue, void *ring, uint32_t index, bool datagram,
		      struct send_request *request)
{
	const uint32_t slot = index & (queue->capacity - 1);
	struct hns_request entry = { 0 };
	const bool readable =
		private_ring_read(queue, ring, queue->place.entries + slot * sizeof(entry), &entry,
				  sizeof(entry)) == COPY_DONE;
	const enum operation operation = operations[entry.opcode];
	const bool is_immediate = operation == OP_SEND_IMM || operation == OP_WRITE_IMM;

	request->wr_id = slot;
	request->length = 0;
	request->is_inline = false;
	request->signaled = entry.signaled;
	request->fence = !datagram && entry.fence;
	request->remote = (struct remote_operation){
		.operation = operation,
		.solicited = entry.solicited,
		.immediate = is_immediate ? htobe32(entry.immediate) : entry.immediate,
	};
	if (datagram) {
		read_address(&entry.datagram, request);
	} else {
		request->remote.rkey = entry.connected.rkey;
		request->remote.xrc_srq = entry.srqn;
		request->remote.iova =
			(uint64_t)entry.connected.iova_high << 32 | entry.connected.iova_low;
	}
	if (!readable || !read_data(queue, ring, &entry, datagram, request)) {
		request->remote.operation = OP_INVALID;
		request->length = 0;
	}
}

/* An SRQ without a record doorbell has this byte in each place of its index queue that holds no
 * request: we write it there, and the provider's posts overwrite it. */
#define NOT_POSTED 0xff
#define BATCH 128U /* entries in one copy */

static const uint8_t status_codes[] = {
	[IBV_WC_LOC_LEN_ERR] = 0x01,	    [IBV_WC_LOC_QP_OP_ERR] = 0x02,
	[IBV_WC_LOC_PROT_ERR] = 0x04,	    [IBV_WC_WR_FLUSH_ERR] = 0x05,
	[IBV_WC_MW_BIND_ERR] = 0x06,	    [IBV_WC_BAD_RESP_ERR] = 0x10,
	[IBV_WC_LOC_ACCESS_ERR] = 0x11,	    [IBV_WC_REM_INV_REQ_ERR] = 0x12,
	[IBV_WC_REM_ACCESS_ERR] = 0x13,	    [IBV_WC_REM_OP_ERR] = 0x14,
	[IBV_WC_RETRY_EXC_ERR] = 0x15,	    [IBV_WC_RNR_RETRY_EXC_ERR] = 0x16,
	[IBV_WC_REM_ABORT_ERR] = 0x22,	    [IBV_WC_GENERAL_ERR] = 0x23,
	[IBV_WC_REM_INV_RD_REQ_ERR] = 0x24,
};

static const uint8_t send_opcodes[] = {
	[IBV_WC_SEND] = HNS_SEND,	    [IBV_WC_RDMA_WRITE] = HNS_WRITE,
	[IBV_WC_RDMA_READ] = HNS_READ,	    [IBV_WC_COMP_SWAP] = HNS_COMPARE_SWAP,
	[IBV_WC_FETCH_ADD] = HNS_FETCH_ADD, [IBV_WC_BIND_MW] = HNS_BIND,
	[IBV_WC_LOCAL_INV] = HNS_LOCAL_INV,
};

static uint32_t round_up_to_power(uint32_t count)
{
	return count ? (uint32_t)(UINT64_C(1) << log2_ceil(count)) : 0;
}

static uint64_t whole_pages(uint64_t bytes)
{
	return align_up(bytes, HNS_PAGE_BYTES);
}

void hns_place_qp(const struct hns_qp_buffer *buffer, struct ibv_qp_cap *cap,
		  struct ring_place *send, struct ring_place *recv)
{
	const uint32_t segment = sizeof(struct hns_segment);
	const uint32_t within = buffer->is_datagram ? 0 : HNS_RC_SEGMENTS;
	const uint32_t inline_within =
		buffer->is_datagram ? HNS_UD_INLINE_BYTES : HNS_RC_INLINE_BYTES;
	const uint32_t depth = round_up_to_power(cap->max_send_wr);
	const uint32_t segments = MAX(cap->max_send_sge, 1U);
	uint32_t extended = segments > within ? segments - within : 0;
	uint32_t inline_bytes = extended ? segments * segment : 0;

	if (buffer->sized_for_inline) {
		if (cap->max_inline_data > inline_within)
			extended = MAX(extended, cap->max_inline_data / segment);
		extended = round_up_to_power(extended);
		inline_bytes = extended * segment;
		cap->max_send_sge = MIN(extended + within, (uint32_t)HCA_MAX_SGE);
	}
	inline_bytes = MIN(MAX(inline_bytes, inline_within), (uint32_t)HCA_MAX_INLINE);
	cap->max_inline_data = MIN(MAX(cap->max_inline_data, inline_within), inline_bytes);
	*send = (struct ring_place){
		.entries = buffer->address,
		.doorbell = buffer->send_doorbell,
		.extension = buffer->address + whole_pages(depth * sizeof(struct hns_request)),
		.extension_count = extended && depth ? MAX(round_up_to_power(depth * extended),
							   HNS_PAGE_BYTES / segment)
						     : 0,
		.process = buffer->process,
	};
	*recv = (struct ring_place){ .entries = send->extension +
						(uint64_t)send->extension_count * segment,
				     .doorbell = cap->max_recv_wr ? buffer->recv_doorbell : 0,
				     .process = buffer->process };
}

static bool is_shared(const struct queue *queue)
{
	return queue->role == QUEUE_RECV && queue->place.extension;
}

static bool is_marked(const struct queue *queue)
{
	return is_shared(queue) && !queue->place.doorbell;
}

static uint32_t slot_of(const struct queue *queue, uint32_t index)
{
	return index & (queue->capacity - 1);
}

static uint64_t entry_address(const struct queue *queue, uint32_t index)
{
	return queue->place.entries + ((uint64_t)slot_of(queue, index) << queue->slot_order);
}

static bool is_signalled(const struct queue *queue, void *ring, uint32_t index)
{
	struct hns_request entry = { 0 };

	private_ring_read(queue, ring, entry_address(queue, index), &entry, sizeof(entry));
	return entry.signaled;
}

static uint64_t index_address(const struct queue *queue, uint32_t index)
{
	return queue->place.extension + slot_of(queue, index) * sizeof(uint32_t);
}

/* How many of `count` entries from `index` on one copy can take. */
static uint32_t batch_at(const struct queue *queue, uint32_t index, uint32_t count)
{
	return MIN(MIN(count, BATCH), queue->capacity - slot_of(queue, index));
}

/* Every entry of a ring can be in use, so an index has at least one bit more than a slot. */
static void shape(struct queue *queue)
{
	uint32_t entry_bytes = sizeof(struct hns_request);

	queue->capacity = round_up_to_power(queue->mask);
	queue->mask = 2 * queue->capacity - 1;
	queue->is_polled = true;
	queue->is_armed_unseen = queue->role == QUEUE_COMPLETION;
	if (queue->role == QUEUE_COMPLETION) {
		queue->mask = HNS_CQ_INDEX_MASK;
		entry_bytes =
			queue->place.completion_bytes == 64 ? 64 : sizeof(struct hns_completion);
	} else if (queue->role == QUEUE_RECV) {
		queue->max_sge = (uint8_t)round_up_to_power(queue->max_sge);
		entry_bytes = MAX(queue->max_sge, 1U) * (uint32_t)sizeof(struct hns_segment);
	} else {
		queue->max_sge = queue->max_sge ?: 1;
	}
	queue->slot_order = (uint8_t)__builtin_ctz(entry_bytes);
	queue->bytes = queue->capacity * entry_bytes;
}

static void mark_not_posted(const struct queue *queue, void *ring, uint32_t index, uint32_t count)
{
	uint32_t marks[BATCH];

	memset(marks, NOT_POSTED, count * sizeof(*marks));
	private_ring_write(queue, ring, index_address(queue, index), marks,
			   count * (uint32_t)sizeof(*marks));
}

static void initialize(const struct queue *queue, void *ring)
{
	for (uint32_t index = 0; is_marked(queue) && index < queue->capacity; index += BATCH)
		mark_not_posted(queue, ring, index, batch_at(queue, index, BATCH));
}

static uint32_t find_first_mark(const struct queue *queue, void *ring)
{
	uint32_t index = queue->seen;
	uint32_t left = queue->capacity - ((index - queue_cursor(queue)) & queue->mask);
	uint32_t slots[BATCH];

	while (left) {
		const uint32_t count = batch_at(queue, index, left);

		if (private_ring_read(queue, ring, index_address(queue, index), slots,
				      count * (uint32_t)sizeof(*slots)) != COPY_DONE)
			break;
		/* A copy may catch a store halfway, so only a value in range counts as posted. */
		for (uint32_t i = 0; i < count; i++, index++, left--)
			if (slots[i] >= queue->capacity)
				return index;
	}
	return index;
}

static uint32_t program_index(const struct queue *queue, void *ring)
{
	uint32_t index;

	if (is_marked(queue))
		return find_first_mark(queue, ring);
	if (!queue->place.doorbell || private_ring_read(queue, ring, queue->place.doorbell, &index,
							sizeof(index)) != COPY_DONE)
		return queue->seen;
	return queue_accept_index(queue, index);
}

/* The provider learns our index from the completions. */
static void publish_cursor(struct executor *executor, const struct queue *queue, void *ring UNUSED,
			   uint32_t cursor)
{
	if (is_marked(queue))
		mark_not_posted(queue, executor, cursor - 1, 1);
}

/* In place of a wr_id, a request has its slot. */
static bool read_recv(const struct queue *queue, void *ring, uint32_t slot,
		      struct recv_request *request)
{
	struct hns_segment segments[HCA_MAX_SGE];
	enum copy_result result = COPY_DONE;

	if (is_shared(queue))
		result = private_ring_read(queue, ring, index_address(queue, slot), &slot,
					   sizeof(slot));
	if (result == COPY_DONE)
		result = private_ring_read(queue, ring, entry_address(queue, slot), segments,
					   queue->max_sge * (uint32_t)sizeof(*segments));
	request->wr_id = slot_of(queue, slot);
	request->malformed = result != COPY_DONE;
	request->length = 0;
	request->sge_count = 0;
	for (uint32_t i = 0; !request->malformed && i < queue->max_sge && segments[i].length; i++) {
		request->sges[i] = (struct ibv_sge){ segments[i].address, segments[i].length,
						     segments[i].key };
		request->length += segments[i].length;
		request->sge_count++;
	}
	return result != COPY_BUSY;
}

enum hns_recv_opcode {
	HNS_RECV_WRITE_IMM,
	HNS_RECV_SEND,
	HNS_RECV_SEND_IMM,
	HNS_RECV_SEND_INV,
};

static uint8_t completion_opcode(const struct ibv_wc *wc)
{
	if (!(wc->opcode & IBV_WC_RECV))
		return wc->opcode < ARRAY_SIZE(send_opcodes) ? send_opcodes[wc->opcode] : HNS_SEND;
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
		return HNS_RECV_WRITE_IMM;
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		return HNS_RECV_SEND_IMM;
	return wc->wc_flags & IBV_WC_WITH_INV ? HNS_RECV_SEND_INV : HNS_RECV_SEND;
}

static uint8_t completion_status(enum ibv_wc_status status)
{
	const bool known = status < ARRAY_SIZE(status_codes) && (status_codes[status] || !status);

	return status_codes[known ? status : IBV_WC_GENERAL_ERR];
}

/* An entry for a ring that is gone is lost, which only its owner could notice. */
static bool write_completion(struct executor *executor, const struct queue *queue,
			     void *ring UNUSED, uint32_t index, const struct ibv_wc *wc,
			     uint64_t time_ns UNUSED)
{
	const struct hns_completion entry = {
		.opcode = completion_opcode(wc) & (HNS_OPCODES - 1U),
		.is_receive = (wc->opcode & IBV_WC_RECV) != 0,
		.owner = !(index & queue->capacity),
		.status = completion_status(wc->status),
		.request_index = (uint16_t)wc->wr_id,
		.immediate = wc->wc_flags & IBV_WC_WITH_IMM ? be32toh(wc->imm_data)
							    : wc->invalidated_rkey,
		.srqn = wc->src_qp & 0xffffff, /* what that field holds on XRC */
		.qpn = wc->qp_num & 0xffffff,
		.vendor_status = (uint8_t)wc->vendor_err,
		.length = wc->byte_len,
		.source_qpn = wc->src_qp & 0xffffff,
		.service_level = wc->sl & 7U,
		.has_grh = (wc->wc_flags & IBV_WC_GRH) != 0,
	};

	return private_ring_write(queue, executor, entry_address(queue, index), &entry,
				  sizeof(entry)) != COPY_BUSY;
}

static uint32_t count_completions(const struct queue *queue, void *ring, uint32_t qpn)
{
	const uint32_t stride = (1U << queue->slot_order) / (uint32_t)sizeof(struct hns_completion);
	struct hns_completion entries[2 * BATCH];
	uint32_t index = queue->seen;
	uint32_t found = 0;

	for (uint32_t left = (queue_cursor(queue) - index) & queue->mask; left;) {
		const uint32_t count = batch_at(queue, index, left);

		if (private_ring_read(queue, ring, entry_address(queue, index), entries,
				      count << queue->slot_order) != COPY_DONE)
			break;
		for (size_t i = 0; i < count; i++)
			found += entries[i * stride].qpn == qpn;
		index += count;
		left -= count;
	}
	return found;
}

const struct adapter hns_adapter = {
	.format = { .shape = shape,
		    .initialize = initialize,
		    .program_index = program_index,
		    .publish_cursor = publish_cursor,
		    .read_send = read_send,
		    .read_recv = read_recv,
		    .write_completion = write_completion,
		    .is_signalled = is_signalled,
		    .restart = private_ring_restart,
		    .count_completions = count_completions },
	.name = "hns",
	.device_name = "hns_0",
	.driver_id = RDMA_DRIVER_HNS,
	.abi_version = 1,
	.pci_vendor = HUAWEI,
	.pci_device = HNS_100G_RDMA,
	.pci_virtual_device = HNS_VIRTUAL_RDMA,
	.pci_revision = 0x30, /* HIP09 */
	.pci_class = PCI_CLASS_ETHERNET,
	.vendor_id = HUAWEI,
	.part_id = HNS_100G_RDMA,
	.event_queues = 32,
	.service_levels = 8,
	.hardware_version = 0x130, /* by which the provider knows a HIP09 */
	.has_private_rings = true,
	.node_type = IBV_NODE_CA,
	.node_type_name = "CA",
	.capabilities = DEVICE_CORE_CAPABILITIES | IBV_DEVICE_XRC,
	.qp_types =
		QP_TYPE_BIT(RC) | QP_TYPE_BIT(UD) | QP_TYPE_BIT(XRC_SEND) | QP_TYPE_BIT(XRC_RECV),
	.least_ring = 64,
	.lacks_multicast = true, /* the provider has no call to attach a queue pair to a group */
	.queues_events = true,
	.reports_cq_mask = true,
};
