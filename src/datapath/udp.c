#include "datapath/udp.h"

#include "datapath/qp.h"
#include "proto/ib/crc.h"

#include <netinet/udp.h>

#define MESSAGE_BYTES_MAX (UINT16_MAX - 40 - 8)

socklen_t wire_address_to_socket(const struct wire_address *address, uint16_t port,
				 union ip_socket_address *to)
{
	if (gid_is_ipv4(&address->gid)) {
		to->in = (struct sockaddr_in){ .sin_family = AF_INET,
					       .sin_port = htons(port),
					       .sin_addr.s_addr = htonl((uint32_t)be64toh(
						       address->gid.global.interface_id)) };
		return sizeof(to->in);
	}
	to->in6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					 .sin6_port = htons(port),
					 .sin6_scope_id = address->scope };
	memcpy(&to->in6.sin6_addr, &address->gid, sizeof(address->gid));
	return sizeof(to->in6);
}

union ibv_gid gid_from_socket(const union ip_socket_address *from)
{
	union ibv_gid gid = { 0 };

	if (from->any.sa_family == AF_INET)
		gid = gid_from_ipv4(from->in.sin_addr);
	else if (from->any.sa_family == AF_INET6)
		memcpy(&gid, &from->in6.sin6_addr, sizeof(gid));
	return gid;
}

static bool same_envelope(const struct network_header *a, const struct network_header *b)
{
	return gid_equal(&a->dgid, &b->dgid) && a->traffic_class == b->traffic_class &&
	       a->flow_label == b->flow_label;
}

/* Segments are all of one size, but for the last, which may be shorter. */
static uint32_t run_length(const struct packet *packets, uint32_t count)
{
	const uint32_t size = packet_transport_bytes(packets);
	const uint32_t most = MIN(count, MESSAGE_BYTES_MAX / size);

	for (uint32_t length = 1; length < most; length++) {
		const uint32_t next = packet_transport_bytes(&packets[length]);

		if (next > size || !same_envelope(&packets->network, &packets[length].network))
			return length;
		if (next < size)
			return length + 1;
	}
	return most;
}

static void add_piece(struct udp_batch *batch, struct msghdr *message, const uint8_t *data,
		      size_t length)
{
	struct iovec *next = &batch->pieces[batch->piece_count];

	if (message->msg_iovlen && (uint8_t *)next[-1].iov_base + next[-1].iov_len == data) {
		next[-1].iov_len += length;
		return;
	}
	*next = (struct iovec){ (void *)(uintptr_t)data, length };
	message->msg_iovlen++;
	batch->piece_count++;
}

/* Copies lie end to end, so one packet's trailer and the next one's headers are one piece. */
static void add_copy(struct udp_batch *batch, struct msghdr *message, const uint8_t *data,
		     uint32_t length)
{
	uint8_t *copy = batch->copied + batch->copied_bytes;

	if (!length)
		return;
	memcpy(copy, data, length);
	batch->copied_bytes += length;
	add_piece(batch, message, copy, length);
}

/* The ICRC covers what the kernel will write: our port, and the segment's number as the IPv4
 * identification. */
static void add_packet(struct udp_batch *batch, struct msghdr *message, const struct packet *given,
		       uint16_t segment)
{
	struct packet *packet = &batch->packet;
	struct packet_parts *parts = &batch->parts;

	*packet = *given;
	packet->network.udp_source_port = batch->origin.port;
	packet->network.ip_identification = segment;
	packet->network.ip_may_fragment = false;
	packet_encode_parts(packet, parts);
	add_copy(batch, message, parts->headers + parts->network_bytes,
		 (uint32_t)(parts->header_bytes - parts->network_bytes));
	if (unlikely(packet_damage(packet))) {
		add_copy(batch, message, &(uint8_t){ *packet->payload ^ packet_damage(packet) }, 1);
		packet->payload++;
		packet->payload_bytes--;
	}
	if (packet->payload_bytes <= UDP_COPIED_PAYLOAD_MAX)
		add_copy(batch, message, packet->payload, packet->payload_bytes);
	else
		add_piece(batch, message, packet->payload, packet->payload_bytes);
	add_copy(batch, message, parts->trailer, parts->trailer_bytes);
}

static void add_control(struct msghdr *message, int level, int type, const void *value, size_t size)
{
	struct cmsghdr *control =
		(void *)((uint8_t *)message->msg_control + message->msg_controllen);

	memset(control, 0, CMSG_SPACE(size));
	control->cmsg_len = CMSG_LEN(size);
	control->cmsg_level = level;
	control->cmsg_type = type;
	memcpy(CMSG_DATA(control), value, size);
	message->msg_controllen += CMSG_SPACE(size);
}

/* A usNIC program writes its own IP header, and a group has no route. Other packets get the hop
 * limit of the host's route, as in Linux, and only they may leave as segments. */
static bool is_roce_unicast(const struct network_header *network)
{
	return !network->plain_port && !gid_is_multicast(&network->dgid);
}

static void add_envelope(struct msghdr *message, const struct network_header *network)
{
	const bool is_ipv4 = gid_is_ipv4(&network->dgid);
	const int level = is_ipv4 ? SOL_IP : SOL_IPV6;

	if (network->traffic_class)
		add_control(message, level, is_ipv4 ? IP_TOS : IPV6_TCLASS,
			    &(int){ network->traffic_class }, sizeof(int));
	if (!is_roce_unicast(network) && network->hop_limit)
		add_control(message, level, is_ipv4 ? IP_TTL : IPV6_HOPLIMIT,
			    &(int){ network->hop_limit }, sizeof(int));
}

/* Returns how many packets the run holds. */
static uint32_t add_run(struct udp_batch *batch, const struct packet *packets, uint32_t count)
{
	const uint8_t features = batch->origin.features;
	const struct network_header *network = &packets->network;
	const struct wire_address peer = { network->dgid, batch->origin.scope };
	const uint16_t port = network->plain_port ? network->plain_port : ROCE_UDP_PORT;
	struct msghdr *message = &batch->messages[batch->run_count].msg_hdr;
	struct udp_run *run = &batch->runs[batch->run_count++];

	run->packet_count = features & UDP_FEATURE_SEGMENTS && is_roce_unicast(network)
				    ? run_length(packets, count)
				    : 1;
	run->features = 0;
	*message = (struct msghdr){
		.msg_name = &run->target,
		.msg_namelen = wire_address_to_socket(&peer, port, &run->target),
		.msg_iov = &batch->pieces[batch->piece_count],
		.msg_control = run->control,
	};
	add_envelope(message, network);
	if (run->packet_count > 1) {
		run->features |= UDP_FEATURE_SEGMENTS;
		add_control(message, SOL_UDP, UDP_SEGMENT,
			    &(uint16_t){ (uint16_t)packet_transport_bytes(packets) },
			    sizeof(uint16_t));
	}
	if (features & UDP_FEATURE_FLOW_LABEL && network->flow_label && !gid_is_ipv4(&peer.gid)) {
		run->features |= UDP_FEATURE_FLOW_LABEL;
		add_control(message, SOL_IPV6, IPV6_FLOWINFO,
			    &(uint32_t){ htonl(network->flow_label & FLOW_LABEL_MASK) },
			    sizeof(uint32_t));
	}
	for (uint32_t segment = 0; segment < run->packet_count; segment++)
		add_packet(batch, message, &packets[segment], (uint16_t)segment);
	return run->packet_count;
}

void udp_batch_fill(struct udp_batch *batch, struct udp_origin origin, const struct packet *packets,
		    uint32_t count, uint32_t most_in_first)
{
	batch->origin = origin;
	batch->run_count = batch->piece_count = batch->copied_bytes = 0;
	for (uint32_t added = 0; added < count;)
		added += add_run(batch, packets + added,
				 added ? count - added : MIN(count, most_in_first));
}

uint32_t udp_batch_count_packets(const struct udp_batch *batch, uint32_t runs)
{
	uint32_t count = 0;

	for (uint32_t run = 0; run < runs; run++)
		count += batch->runs[run].packet_count;
	return count;
}

static void read_control(const struct cmsghdr *control, const uint8_t *data,
			 struct udp_envelope *envelope)
{
	const int level = control->cmsg_level;
	const int type = control->cmsg_type;
	uint32_t value = *data;

	if (control->cmsg_len == CMSG_LEN(sizeof(value)))
		memcpy(&value, data, sizeof(value));
	if (level == SOL_UDP && type == UDP_GRO && value) {
		envelope->segment_bytes = value;
	} else if (level == SOL_SOCKET && type == SO_RXQ_OVFL) {
		envelope->overflows = value;
	} else if (level == SOL_IP && type == IP_TOS) {
		envelope->network.traffic_class = (uint8_t)value;
	} else if ((level == SOL_IP && type == IP_TTL) ||
		   (level == SOL_IPV6 && type == IPV6_HOPLIMIT)) {
		envelope->network.hop_limit = (uint8_t)value;
	} else if (level == SOL_IPV6 && type == IPV6_FLOWINFO) {
		envelope->network.traffic_class = (uint8_t)(ntohl(value) >> 20);
		envelope->network.flow_label = ntohl(value) & FLOW_LABEL_MASK;
	}
}

/* The slot may change under a poller that has been relieved, so each header is copied out. */
struct udp_envelope udp_read_envelope(const struct udp_slot *slot, struct udp_lengths lengths,
				      const union ibv_gid *own)
{
	const size_t end = MIN(lengths.control, sizeof(slot->control));
	struct udp_envelope envelope = {
		.network = { .framing = gid_is_ipv4(own) ? FRAMING_ROCE_IPV4 : FRAMING_ROCE_IPV6,
			     .sgid = gid_from_socket(&slot->source),
			     .dgid = *own,
			     /* Both versions of IP keep it in the same place. */
			     .udp_source_port = ntohs(slot->source.in.sin_port) },
		.segment_bytes = lengths.data,
	};
	struct cmsghdr control;

	for (size_t at = 0; at + sizeof(control) < end; at += CMSG_ALIGN(control.cmsg_len)) {
		memcpy(&control, slot->control + at, sizeof(control));
		if (control.cmsg_len <= sizeof(control) || control.cmsg_len > end - at)
			break;
		read_control(&control, slot->control + at + CMSG_LEN(0), &envelope);
	}
	return envelope;
}

static enum udp_verdict decode(struct network_header *network, struct bytes datagram,
			       struct packet *packet)
{
	packet->network = *network;
	if (network->plain_port)
		return packet_decode_plain(datagram, packet) ? UDP_MALFORMED : UDP_SOUND;
	if (packet_decode_transport(datagram, packet) ||
	    (gid_is_multicast(&network->dgid) && packet->dest_qpn != QPN_MULTICAST))
		return UDP_MALFORMED;
	if (!icrc_matches_datagram(network, datagram))
		return UDP_BAD_CRC;
	packet->network.ip_identification = network->ip_identification;
	return UDP_SOUND;
}

enum udp_verdict udp_decode_next(struct udp_envelope *envelope, struct bytes *rest,
				 struct packet *packet)
{
	const struct bytes datagram = { rest->data, MIN(rest->length, envelope->segment_bytes) };
	const enum udp_verdict verdict = decode(&envelope->network, datagram, packet);

	*rest = bytes_after(*rest, datagram.length);
	envelope->network.ip_identification++;
	return verdict;
}
