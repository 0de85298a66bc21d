#include "net/wire/socket.h"

#include "datapath/qp.h"

#include <errno.h>
#include <netinet/udp.h>
#include <stdlib.h>
#include <unistd.h>

#define RECEIVE_BUFFER_BYTES (8 << 20)
/* Less than an interface's queue holds, so the socket fills before that queue drops. */
#define SEND_BUFFER_BYTES (1 << 20)

struct setting {
	sa_family_t family; /* AF_UNSPEC for both */
	int level, name, value;
};

/* The wire works without any that an old kernel or a lack of privilege refuses. */
static const struct setting settings[] = {
	{ AF_UNSPEC, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES },
	{ AF_UNSPEC, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES },
	{ AF_UNSPEC, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES },
	{ AF_UNSPEC, SOL_SOCKET, SO_RXQ_OVFL, 1 },
	{ AF_UNSPEC, SOL_UDP, UDP_GRO, 1 },
	/* It fixes the identification and the don't-fragment bit, which the ICRC covers. */
	{ AF_INET, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO },
	{ AF_INET, SOL_IP, IP_RECVTOS, 1 },
	{ AF_INET, SOL_IP, IP_RECVTTL, 1 },
	{ AF_INET, SOL_IP, IP_MULTICAST_ALL, 0 },
	{ AF_INET6, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO },
	{ AF_INET6, SOL_IPV6, IPV6_AUTOFLOWLABEL, 0 },
	{ AF_INET6, SOL_IPV6, IPV6_FLOWINFO, 1 },
	{ AF_INET6, SOL_IPV6, IPV6_RECVHOPLIMIT, 1 },
	/* RoCE adapters send no UDP checksum. */
	{ AF_INET6, SOL_UDP, UDP_NO_CHECK6_RX, 1 },
};

static int cannot_listen(const struct wire_address *address, uint16_t port, int code,
			 struct error *err)
{
	char text[WIRE_ADDRESS_TEXT_SIZE];

	wire_address_format(address, text);
	if (code == EADDRINUSE && port == ROCE_UDP_PORT)
		return fail(err, code,
			    "UDP port %d of %s is in use, by another fabric or by the kernel's "
			    "rxe; join that fabric with --fabric, give --wire another address, or "
			    "remove rxe with `rdma link delete` and `rmmod rdma_rxe`",
			    ROCE_UDP_PORT, text);
	return fail(err, code, "cannot listen on UDP port %d of %s: %s%s", port, text,
		    strerror(code),
		    code == EADDRNOTAVAIL
			    ? "; bring its interface up, and wait while `ip address` says tentative"
			    : "");
}

static void set_option(int fd, int level, int name, int value)
{
	(void)setsockopt(fd, level, name, &value, sizeof(value));
}

static int close_after_failure(int fd)
{
	const int code = errno;

	close(fd);
	return -code;
}

/* Returns as bind does. A socket that was retired is no obstacle, but any other is. */
static int bind_own(int fd, const struct wire_address *address, uint16_t port)
{
	union ip_socket_address own;
	const socklen_t length = wire_address_to_socket(address, port, &own);

	if (bind(fd, &own.any, length) == 0)
		return 0;
	set_option(fd, SOL_SOCKET, SO_REUSEPORT, true);
	if (bind(fd, &own.any, length))
		return -1;
	set_option(fd, SOL_SOCKET, SO_REUSEPORT, false);
	return 0;
}

static int open_bound(const struct wire_address *address, const struct wire_interface *interface,
		      uint16_t port, bool is_shared)
{
	const sa_family_t family = gid_ip_family(&address->gid);
	const int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

	if (fd < 0)
		return -errno;
	for (const struct setting *at = settings; at < settings + ARRAY_SIZE(settings); at++)
		if (at->family == AF_UNSPEC || at->family == family)
			set_option(fd, at->level, at->name, at->value);
	/* IPv4 sends to a group by the interface that has the source address. */
	if (family == AF_INET6)
		set_option(fd, SOL_IPV6, IPV6_MULTICAST_IF, (int)interface->index);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, is_shared);
	return bind_own(fd, address, port) ? close_after_failure(fd) : fd;
}

/* Being connected, it takes no datagram that is meant for its successor. */
void wire_socket_retire(int fd)
{
	union ip_socket_address own;
	socklen_t length = sizeof(own);

	if (getsockname(fd, &own.any, &length) == 0 && connect(fd, &own.any, length) == 0)
		set_option(fd, SOL_SOCKET, SO_REUSEPORT, true);
}

int wire_socket_open(const struct wire_address *address, const struct wire_interface *interface,
		     uint16_t port, struct error *err)
{
	/* A usNIC program's own socket reserves the port, and lets us in. The later one receives.
	 */
	const int fd = open_bound(address, interface, port, port != ROCE_UDP_PORT);

	if (fd < 0)
		return cannot_listen(address, port, -fd, err);
	set_option(fd, SOL_SOCKET, SO_REUSEADDR, false);
	return fd;
}

int wire_socket_open_source(const struct wire_address *address,
			    const struct wire_interface *interface, uint16_t port)
{
	const int fd = open_bound(address, interface, port, false);

	/* Nobody reads what strays here. */
	if (fd >= 0)
		set_option(fd, SOL_SOCKET, SO_RCVBUF, 0);
	return fd;
}

int wire_socket_open_group(const union ibv_gid *group, const struct wire_interface *interface)
{
	const struct wire_address address = { *group, interface->index };
	const int fd = open_bound(&address, interface, ROCE_UDP_PORT, true);
	struct group_req request = { .gr_interface = interface->index };
	union ip_socket_address joined;

	if (fd < 0)
		return fd;
	/* IPv6 would also deliver what arrives at other interfaces. */
	set_option(fd, SOL_SOCKET, SO_BINDTOIFINDEX, (int)interface->index);
	memcpy(&request.gr_group, &joined, wire_address_to_socket(&address, 0, &joined));
	return setsockopt(fd, gid_is_ipv4(group) ? SOL_IP : SOL_IPV6, MCAST_JOIN_GROUP, &request,
			  sizeof(request))
		       ? close_after_failure(fd)
		       : fd;
}

/* Whether the kernel knows UDP_SEGMENT. The interface may still refuse it. */
static bool wire_socket_can_segment(int fd)
{
	return setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){ 0 }, sizeof(int)) == 0;
}

struct wire_sender {
	uint32_t scope;
	uint8_t features;
	int reported_error;
	struct udp_batch batch;
};

struct wire_sender *wire_sender_create(int fd, const struct wire_address *address)
{
	struct wire_sender *sender = calloc(1, sizeof(*sender));

	if (!sender)
		return NULL;
	sender->scope = address->scope;
	sender->features =
		UDP_FEATURE_FLOW_LABEL | (wire_socket_can_segment(fd) ? UDP_FEATURE_SEGMENTS : 0);
	return sender;
}

uint8_t wire_sender_features(const struct wire_sender *sender)
{
	return sender->features;
}

/* Returns how many packets left, or -errno if the first run did not. */
static int send_batch(struct wire_sender *sender, struct wire_socket socket,
		      const struct packet *packets, uint32_t count, uint8_t features)
{
	struct udp_batch *batch = &sender->batch;

	udp_batch_fill(batch, (struct udp_origin){ sender->scope, socket.port, features }, packets,
		       count, UDP_BATCH_PACKETS);

	const int runs = sendmmsg(socket.fd, batch->messages, batch->run_count, 0);

	return runs < 0 ? -errno : (int)udp_batch_count_packets(batch, (uint32_t)runs);
}

static void report_refusal(struct wire_sender *sender, const struct packet *packet, int code)
{
	const struct wire_address peer = { packet->network.dgid, sender->scope };
	char text[WIRE_ADDRESS_TEXT_SIZE];

	if (code == sender->reported_error)
		return;
	sender->reported_error = code;
	log_warning("the wire cannot send to %s: %s; %s", wire_address_format(&peer, text),
		    strerror(code),
		    code == EMSGSIZE ? "choose a path MTU that fits the whole route"
				     : "check the host's routes and firewall");
}

uint32_t wire_sender_send(struct wire_sender *sender, struct wire_socket socket,
			  const struct packet *packets, uint32_t count, uint64_t *refused)
{
	const struct udp_run *first = sender->batch.runs;
	uint8_t features = sender->features;
	uint32_t taken = 0;

	while (taken < count) {
		const int sent = send_batch(sender, socket, packets + taken,
					    MIN(count - taken, UDP_BATCH_PACKETS), features);

		if (sent == -EAGAIN)
			break;
		if (sent >= 0) {
			/* A feature is given up for good only once that has helped. */
			sender->features = features;
			taken += (uint32_t)sent;
		} else if (first->features && (sent == -EIO || sent == -EINVAL)) {
			features &= (uint8_t) ~(first->features & -first->features);
		} else {
			report_refusal(sender, &packets[taken], -sent);
			*refused += first->packet_count;
			taken += first->packet_count;
			features = sender->features;
		}
	}
	return taken;
}

#define BATCH_MESSAGES 8
#define DELIVERY_PACKETS 128

struct wire_receiver {
	int fd;
	union ibv_gid own;
	uint16_t plain_port;
	wire_delivery *deliver;
	void *owner;
	uint32_t overflows; /* the socket's count, as last seen */
	bool has_requests;  /* in this batch */
	uint32_t packet_count;
	struct packet packets[DELIVERY_PACKETS];
	struct mmsghdr messages[BATCH_MESSAGES];
	struct iovec pieces[BATCH_MESSAGES];
	struct udp_slot slots[BATCH_MESSAGES];
};

static void offer_slot(struct wire_receiver *receiver, int index)
{
	struct udp_slot *slot = &receiver->slots[index];

	receiver->pieces[index] = (struct iovec){ slot->data, sizeof(slot->data) };
	receiver->messages[index].msg_hdr = udp_slot_header(slot, &receiver->pieces[index]);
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

static void flush(struct wire_receiver *receiver)
{
	if (receiver->packet_count)
		receiver->deliver(receiver->owner, receiver->packets, receiver->packet_count);
	receiver->packet_count = 0;
}

static void take_message(struct wire_receiver *receiver, struct udp_envelope envelope,
			 struct bytes rest, struct wire_drops *drops)
{
	if (envelope.overflows) {
		drops->overflow += envelope.overflows - receiver->overflows;
		receiver->overflows = envelope.overflows;
	}
	envelope.network.plain_port = receiver->plain_port;
	do {
		struct packet *packet = &receiver->packets[receiver->packet_count];
		const enum udp_verdict verdict = udp_decode_next(&envelope, &rest, packet);

		drops->malformed += verdict == UDP_MALFORMED;
		drops->bad_crc += verdict == UDP_BAD_CRC;
		if (verdict != UDP_SOUND)
			continue;
		receiver->has_requests |= !opcode_is_response(packet->opcode);
		if (++receiver->packet_count == DELIVERY_PACKETS)
			flush(receiver);
	} while (rest.length);
}

void wire_receiver_take(struct wire_receiver *receiver, struct udp_envelope envelope,
			struct bytes rest, struct wire_drops *drops)
{
	take_message(receiver, envelope, rest, drops);
	flush(receiver);
}

bool wire_receiver_poll(struct wire_receiver *receiver, struct wire_drops *drops)
{
	const int count = recvmmsg(receiver->fd, receiver->messages, BATCH_MESSAGES, 0, NULL);

	receiver->has_requests = false;
	for (int index = 0; index < count; index++) {
		const struct udp_slot *slot = &receiver->slots[index];
		const struct udp_lengths lengths = udp_lengths_of(&receiver->messages[index]);

		take_message(receiver, udp_read_envelope(slot, lengths, &receiver->own),
			     (struct bytes){ slot->data, lengths.data }, drops);
		offer_slot(receiver, index);
	}
	flush(receiver);
	return receiver->has_requests;
}
