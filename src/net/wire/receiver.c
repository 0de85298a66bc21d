#include "net/wire/receiver.h"

#include "net/wire/socket.h"
#include "proto/crc.h"
#include "proto/ib/codec.h"

#include <netinet/udp.h>
#include <stdalign.h>
#include <stdlib.h>
/* After libc's headers, so that it adds only what they lack. */
#define BATCH_MESSAGES 8
#define BURST_PACKETS 128
#define CONTROL_BYTES (5 * CMSG_SPACE(sizeof(int)))

/* One datagram, or several of one size that the kernel has joined. */
struct slot {
	union ip_socket_address source;
	struct iovec piece;
	alignas(struct cmsghdr) uint8_t control[CONTROL_BYTES];
	uint8_t data[UINT16_MAX + 1];
};

struct wire_receiver {
	int fd;
	union ibv_gid own;
	uint16_t plain_port;
	wire_delivery *deliver;
	void *owner;
	uint32_t overflows; /* the socket's count, as last seen */
	uint32_t packet_count;
	struct packet packets[BURST_PACKETS];
	struct mmsghdr messages[BATCH_MESSAGES];
	struct slot slots[BATCH_MESSAGES];
};

/* What the socket says about a message. */
struct envelope {
	struct network_header network;
	uint32_t segment_bytes, overflows;
};

static void offer_slot(struct wire_receiver *receiver, int index)
{
	struct slot *slot = &receiver->slots[index];

	slot->piece = (struct iovec){ slot->data, sizeof(slot->data) };
	receiver->messages[index].msg_hdr = (struct msghdr){ .msg_name = &slot->source,
							     .msg_namelen = sizeof(slot->source),
							     .msg_iov = &slot->piece,
							     .msg_iovlen = 1,
							     .msg_control = slot->control,
							     .msg_controllen = CONTROL_BYTES };
}

struct wire_receiver *wire_receiver_create(int fd, const union ibv_gid *own, uint16_t port,
					   wire_delivery *deliver, void *owner)
{
	struct wire_receiver *receiver = calloc(1, sizeof(*receiver));

	if (!receiver)
		return NULL;
	receiver->fd = fd;
	receiver->own = *own;
	receiver->plain_port = port == ROCE_UDP_PORT ? 0 : port;
	receiver->deliver = deliver;
	receiver->owner = owner;
	for (int index = 0; index < BATCH_MESSAGES; index++)
		offer_slot(receiver, index);
	return receiver;
}

static void read_control(const struct cmsghdr *control, struct envelope *envelope)
{
	const int level = control->cmsg_level;
	const int type = control->cmsg_type;
	uint32_t value = *CMSG_DATA(control);

	if (control->cmsg_len == CMSG_LEN(sizeof(value)))
		memcpy(&value, CMSG_DATA(control), sizeof(value));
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

static struct envelope read_envelope(const struct wire_receiver *receiver, struct mmsghdr *message)
{
	struct msghdr *header = &message->msg_hdr;
	const union ip_socket_address *source = header->msg_name;
	struct envelope envelope = {
		.network = { .framing = gid_is_ipv4(&receiver->own) ? FRAMING_ROCE_IPV4
								    : FRAMING_ROCE_IPV6,
			     .sgid = gid_from_socket(source),
			     .dgid = receiver->own,
			     .plain_port = receiver->plain_port,
			     /* Both versions of IP keep it in the same place. */
			     .udp_source_port = ntohs(source->in.sin_port) },
		.segment_bytes = message->msg_len,
		.overflows = receiver->overflows,
	};

	for (struct cmsghdr *control = CMSG_FIRSTHDR(header); control;
	     control = CMSG_NXTHDR(header, control))
		read_control(control, &envelope);
	return envelope;
}

static void flush(struct wire_receiver *receiver)
{
	if (receiver->packet_count)
		receiver->deliver(receiver->owner, receiver->packets, receiver->packet_count);
	receiver->packet_count = 0;
}

/* Leaves in `network` the identification that the next segment is likely to have. */
static void take_datagram(struct wire_receiver *receiver, struct network_header *network,
			  struct bytes datagram, struct wire_drops *drops)
{
	struct packet *packet = &receiver->packets[receiver->packet_count];

	if ((receiver->plain_port ? packet_decode_plain : packet_decode_transport)(datagram,
										   packet)) {
		drops->malformed++;
	} else if (!receiver->plain_port && !icrc_matches_datagram(network, datagram)) {
		drops->bad_crc++;
	} else {
		packet->network = *network;
		if (++receiver->packet_count == BURST_PACKETS)
			flush(receiver);
	}
	network->ip_identification++;
}

static void take_message(struct wire_receiver *receiver, int index, struct wire_drops *drops)
{
	struct envelope envelope = read_envelope(receiver, &receiver->messages[index]);
	struct bytes rest = { receiver->slots[index].data, receiver->messages[index].msg_len };

	drops->overflow += envelope.overflows - receiver->overflows;
	receiver->overflows = envelope.overflows;
	do {
		const struct bytes datagram = { rest.data,
						MIN(rest.length, envelope.segment_bytes) };

		take_datagram(receiver, &envelope.network, datagram, drops);
		rest = bytes_after(rest, datagram.length);
	} while (rest.length);
}

void wire_receiver_poll(struct wire_receiver *receiver, struct wire_drops *drops)
{
	const int count = recvmmsg(receiver->fd, receiver->messages, BATCH_MESSAGES, 0, NULL);

	for (int index = 0; index < count; index++) {
		take_message(receiver, index, drops);
		offer_slot(receiver, index);
	}
	flush(receiver);
}
