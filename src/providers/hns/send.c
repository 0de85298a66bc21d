#include "providers/hns/send.h"

#include "datapath/private_ring.h"
#include "providers/hns/layout.h"

#include <endian.h>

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
					   .service_level = fields->service_level };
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

/* The record doorbell alone says what is posted. The owner bit cannot: ibv_wr_abort leaves it
 * set, and the ibv_wr calls turn it over one entry early. */
void hns_read_send(const struct queue *queue, void *ring, uint32_t index, bool datagram,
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
