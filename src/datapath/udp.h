/* datapath/udp.h: between packets and the messages of a wire's UDP socket. It makes no system call,
 * so the service and posters share it. Nothing that arrives is trusted. */
#pragma once

#include "datapath/port.h"
#include "proto/ib/codec.h"

#include <stdalign.h>
#include <sys/socket.h>

#include <linux/in6.h>

/* glibc lacks it, and some versions of the kernel's header hide it from glibc's users. */
#ifndef IPV6_FLOWINFO
#define IPV6_FLOWINFO 11
#endif

struct wire_address {
	union ibv_gid gid; /* all zero for no wire */
	uint32_t scope;	   /* the interface of a link-local address */
};

union ip_socket_address {
	struct sockaddr any;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
};

/* Returns the length of `to`. */
socklen_t wire_address_to_socket(const struct wire_address *address, uint16_t port,
				 union ip_socket_address *to);
union ibv_gid gid_from_socket(const union ip_socket_address *from);

/* Also the most segments that every kernel takes in one message. */
#define UDP_BATCH_PACKETS 64U
/* The kernel pays more for a piece of its own than we do for a copy this short. */
#define UDP_COPIED_PAYLOAD_MAX 256

/* What a kernel or an interface may refuse, in the order in which we give them up. */
enum udp_feature {
	UDP_FEATURE_SEGMENTS = 1,
	UDP_FEATURE_FLOW_LABEL = 2,
};

/* The socket that is to send. */
struct udp_origin {
	uint32_t scope;
	uint16_t port;
	uint8_t features;
};

/* Packets that the kernel cuts one message into. */
struct udp_run {
	uint32_t packet_count;
	uint8_t features; /* that it needs */
	union ip_socket_address target;
	alignas(struct cmsghdr) uint8_t control[4 * CMSG_SPACE(sizeof(int))];
};

/* What one sendmmsg takes. Long payloads stay where they are. */
struct udp_batch {
	struct udp_origin origin;
	uint32_t run_count, piece_count, copied_bytes;
	struct packet
		packet; /* these two are of the one in hand, and too large for a poster's stack */
	struct packet_parts parts;
	struct mmsghdr messages[UDP_BATCH_PACKETS];
	struct udp_run runs[UDP_BATCH_PACKETS];
	struct iovec pieces[3 * UDP_BATCH_PACKETS];
	uint8_t copied[UDP_BATCH_PACKETS *
		       (sizeof(struct packet_parts) + 1 + UDP_COPIED_PAYLOAD_MAX)];
};

/* The first message gets at most `most_in_first` packets. Unless one is `corrupted`, a message of N
 * has at most 2 N + 1 pieces. */
void udp_batch_fill(struct udp_batch *batch, struct udp_origin origin, const struct packet *packets,
		    uint32_t count, uint32_t most_in_first);
/* In its first `runs` messages. */
uint32_t udp_batch_count_packets(const struct udp_batch *batch, uint32_t runs);

/* Room for one message: a datagram, or several of one size that the kernel has joined. */
struct udp_slot {
	union ip_socket_address source;
	alignas(struct cmsghdr) uint8_t control[5 * CMSG_SPACE(sizeof(int))];
	uint8_t data[UINT16_MAX + 1];
};

/* How much of a slot is filled. */
struct udp_lengths {
	uint16_t data, control;
};

/* `piece` is to name the slot's `data`. */
static inline struct msghdr udp_slot_header(struct udp_slot *slot, struct iovec *piece)
{
	return (struct msghdr){ .msg_name = &slot->source,
				.msg_namelen = sizeof(slot->source),
				.msg_iov = piece,
				.msg_iovlen = 1,
				.msg_control = slot->control,
				.msg_controllen = sizeof(slot->control) };
}

static inline struct udp_lengths udp_lengths_of(const struct mmsghdr *message)
{
	return (struct udp_lengths){ (uint16_t)message->msg_len,
				     (uint16_t)message->msg_hdr.msg_controllen };
}

/* What the socket says about a message. */
struct udp_envelope {
	struct network_header network; /* of the next datagram, as far as can be foreseen */
	uint32_t segment_bytes;
	uint32_t overflows; /* the socket's count */
};

/* `own` is the socket's address. Set the network's `plain_port` unless it is at RoCE's. */
struct udp_envelope udp_read_envelope(const struct udp_slot *slot, struct udp_lengths lengths,
				      const union ibv_gid *own);

enum udp_verdict {
	UDP_SOUND,
	UDP_MALFORMED,
	UDP_BAD_CRC,
};

/* Takes a datagram off the front of `rest`. The packet's payload points into it. */
enum udp_verdict udp_decode_next(struct udp_envelope *envelope, struct bytes *rest,
				 struct packet *packet);
