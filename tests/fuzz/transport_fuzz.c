/* Packets that arrive for a queue pair of any type and state: over the link, through the wire's
 * receiver, and through a program that polls. */
#include "core/transport/flow.h"
#include "datapath/wire.h"
#include "fuzz/fuzz.h"
#include "fuzz/pair.h"
#include "fuzz/posting.h"
#include "net/eth/eth.h"
#include "net/wire/socket.h"
#include "proto/ib/codec.h"
#include "proto/ib/packet.h"

#include <netinet/udp.h>
#include <stdlib.h>
#include <sys/socket.h>

#define UNUSED_QPN 0xfffffe
#define MOST_SEGMENTS 4

const struct fuzz_target fuzz_target = { 200, CHOICES_MAX_BYTES, NULL, choices_make_seeds };

static struct registry_hooks real_hooks;
static bool is_muted[SITE_PROGRAMS]; /* what it sends is lost, so that the input answers for it */
static uint32_t awaited_psn[SITE_PROGRAMS];
static struct outlet_operations outlets;

/* Notes what the packets await, and returns whether they are to be lost. */
static bool intercept(const struct device *from, const struct packet *packets, uint32_t count)
{
	const uint32_t program = from == site_device(1);

	if (count && opcode_is_request(packets->opcode))
		awaited_psn[program] = packets->psn;
	return is_muted[program];
}

static uint32_t transmit(void *owner, struct device *from, uint8_t port,
			 const struct packet *packets, uint32_t count)
{
	return intercept(from, packets, count)
		       ? count
		       : real_hooks.transmit(owner, from, port, packets, count);
}

/* The transport waits for a port to pull its packets, so muted ones leave, for no queue pair. */
static uint32_t push(struct outlet *outlet, struct device *from, uint8_t port,
		     const struct packet *packets, uint32_t count)
{
	if (!intercept(from, packets, count))
		return real_hooks.outlets->push(outlet, from, port, packets, count);
	for (uint32_t i = 0; i < count; i++) {
		struct packet stray = packets[i];

		stray.dest_qpn = UNUSED_QPN;
		if (!real_hooks.outlets->push(outlet, from, port, &stray, 1))
			return i;
	}
	return count;
}

static void mute(void)
{
	const uint8_t choice = take8();

	is_muted[0] = choice & 1;
	is_muted[1] = choice & 2;
}

static struct network_header network_towards(const struct pair_end *end)
{
	const uint32_t program = end->user.file.program;
	const enum framing on_subnet = take_flag() ? FRAMING_IB_GLOBAL : FRAMING_IB_LOCAL;

	return (struct network_header){
		.framing = site.fabric->subnet ? on_subnet : FRAMING_ROCE_IPV4,
		.sgid = verbs_peer_gid(&end->user),
		.dgid = verbs_peer_gid(&pair_peer(end)->user),
		.hop_limit = 1,
		.udp_source_port = USER_UDP_PORT,
		.plain_port = end->bar && take8() % 4 ? USER_UDP_PORT : 0,
		.slid = site_port(!program)->lid,
		.dlid = site_port(program)->lid,
	};
}

static struct packet forge(const struct pair_end *end)
{
	static const uint8_t payload[PACKET_PAYLOAD_MAX];
	const struct qp *qp = end->record->qp;
	const struct ibv_sge target = take_sge(end);
	const uint32_t mtu = mtu_bytes(end->user.mtu);
	struct packet packet = { .network = network_towards(end),
				 .pkey = PKEY_DEFAULT,
				 .dest_qpn = take_rarely() ? GSI_QPN : qp->number,
				 .qkey = USER_QKEY,
				 .source_qpn = pair_peer(end)->record->qp->number,
				 .xrc_srq = end->srq ? end->srq->resource.number : 0,
				 .iova = target.addr,
				 .rkey = target.lkey,
				 .dma_length = target.length,
				 .immediate = target.lkey,
				 .payload = payload };
	const uint8_t manner = take8();

	packet.opcode = (uint8_t)take_near(qp->service.transport | take8() % 32U);
	if (!OPCODES[packet.opcode].name)
		packet.opcode = (uint8_t)(qp->service.transport | OPCODE_SEND_ONLY);
	packet.psn = opcode_is_response(packet.opcode) ? awaited_psn[end->user.file.program]
						       : qp->receiver.psn;
	packet.psn = (uint32_t)take_near(packet.psn + (manner / 4U + 4) % 8 - 4) & PSN_MASK;
	packet.ack_request = manner & 1;
	packet.syndrome = manner & 2 ? take8() : SYNDROME_ACK | CREDIT_CODE_INVALID;
	if (packet_is_plain(&packet) || opcode_has(packet.opcode, HAS_PAYLOAD))
		packet.payload_bytes = (uint32_t)take_size(
			OPCODES[packet.opcode].last ? target.length % (mtu + 1) : mtu,
			sizeof(payload));
	return packet;
}

/* Its headers go through the codec, so the packet is one that bytes can give. */
static void send_on_link(void)
{
	const struct pair_end *end = &CHOOSE(pair);
	struct packet packet = forge(end);
	const size_t start = framing_bytes(packet.network.framing);
	uint8_t bytes[PACKET_BYTES_MAX];
	const struct bytes transport = { bytes + start, packet_transport_bytes(&packet) };

	packet_encode(&packet, (struct writable_bytes){ bytes, sizeof(bytes) });
	tamper(bytes + start, MIN(transport.length, TRANSPORT_HEADERS_MAX));
	if ((packet_is_plain(&packet) ? packet_decode_plain : packet_decode_transport)(transport,
										       &packet))
		return;
	fabric_operations(site.fabric)
		->transmit_one(site.fabric,
			       (struct endpoint){ site_device(!end->user.file.program), 1 },
			       &packet);
	if (take8() % 4 != 3)
		site_wait_ns(10 * NS_PER_US);
}

/* A Unix socket names no source, so the peer is put in its place. */
static void deliver(void *owner, const struct packet *packets, uint32_t count)
{
	const struct pair_end *end = owner;

	for (uint32_t i = 0; i < count; i++) {
		struct packet packet = packets[i];

		packet.network.sgid = verbs_peer_gid(&end->user);
		ethernet_receive(site.fabric, &packet, 1);
	}
}

static void send_on_wire(void)
{
	struct pair_end *end = &CHOOSE(pair);
	struct packet packet = forge(end);
	const size_t start = framing_bytes(packet.network.framing);
	uint8_t bytes[2 * PACKET_BYTES_MAX] = { 0 };
	int sockets[2];

	if (site.fabric->subnet || socketpair(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK, 0, sockets))
		return;
	packet.network.sgid = (union ibv_gid){ 0 };
	packet.network.udp_source_port = 0;

	const size_t length =
		packet_encode(&packet, (struct writable_bytes){ bytes, sizeof(bytes) });
	struct wire_receiver *receiver =
		wire_receiver_create(sockets[0], &packet.network.dgid,
				     packet.network.plain_port ?: ROCE_UDP_PORT, deliver, end);

	tamper(bytes + start, TRANSPORT_HEADERS_MAX);
	send(sockets[1], bytes + start, take_size(length - start, sizeof(bytes) - start), 0);
	wire_receiver_poll(receiver, &(struct wire_drops){ 0 });
	free(receiver);
	message_fds_close(&(struct message_fds){ 2, { sockets[0], sockets[1] } });
}

/* The kernel joins datagrams that are as long as the first. */
static void fill_inlet(struct inlet *inlet, const struct pair_end *end)
{
	struct udp_slot *slot = &inlet->slot;
	struct cmsghdr *joining = (struct cmsghdr *)slot->control;
	const uint32_t count = 1 + take8() % MOST_SEGMENTS;
	size_t length = 0;

	*joining = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(int)),
				     .cmsg_level = SOL_UDP,
				     .cmsg_type = UDP_GRO };
	for (uint32_t i = 0; i < count; i++) {
		struct packet packet = forge(end);
		const size_t start = framing_bytes(packet.network.framing);
		uint8_t bytes[PACKET_BYTES_MAX];

		packet.psn = (packet.psn + i) & PSN_MASK;

		const size_t size =
			packet_encode(&packet, (struct writable_bytes){ bytes, sizeof(bytes) }) -
			start;

		memcpy(slot->data + length, bytes + start, size);
		length += size;
		if (!i)
			memcpy(CMSG_DATA(joining), &(int){ (int)size }, sizeof(int));
	}
	wire_address_to_socket(&(struct wire_address){ verbs_peer_gid(&end->user), 0 },
			       USER_UDP_PORT, &slot->source);
	if (take_rarely())
		tamper(slot, offsetof(struct udp_slot, data) + TRANSPORT_HEADERS_MAX);
	inlet->lengths = (struct udp_lengths){ (uint16_t)take_size(length, UINT16_MAX),
					       CMSG_SPACE(sizeof(int)) };
	inlet->is_full = true;
}

/* The loan has no socket, so the service sends what the poller would. */
static void send_to_poller(void)
{
	static struct courier couriers[COURIERS];
	static struct inlet inlet;
	struct pair_end *end = &CHOOSE(pair);
	struct qp *qp = end->record->qp;
	struct flow *flow = qp->service.is_reliable ? flow_get(end->record) : NULL;

	if (site.fabric->subnet || !flow || qp->checked || replies_pending(flow))
		return;
	inlet = (struct inlet){ .hca = qp->hca,
				.port = 1,
				.gid = verbs_peer_gid(&pair_peer(end)->user) };
	fill_inlet(&inlet, end);
	qp->loan = (struct wire_loan){ .term = loan_term(&end->view, qp),
				       .watched_until_ns = TIME_NEVER,
				       .has_receiver = true,
				       .message = flow->message };
	end->view.couriers = couriers;

	struct courier *courier = courier_begin(&end->view, flow_now_ns(flow));

	if (courier) {
		courier_take_message(courier, &inlet);
		courier_end(courier);
	}
	assert(inlet.taken_bytes <= inlet.lengths.data);
	loan_send_held_ack(&flow->extension);
	qp->loan.term = 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static fuzz_step *const steps[] = {
		send_on_link, send_on_link,   send_on_link,   send_on_link,    send_on_link,
		send_on_link, send_on_wire,   post_send,      post_send,       post_receive,
		post_receive, mute,	      pair_move,      pair_deregister, poll_completions,
		site_wait,    send_to_poller, send_to_poller,
	};

	choices_begin(data, size);
	pair_open(!size || data[0] < 0xc0);
	real_hooks = site.fabric->registry->hooks;
	site.fabric->registry->hooks.transmit = transmit;
	if (real_hooks.outlets) {
		outlets = *real_hooks.outlets;
		outlets.push = push;
		site.fabric->registry->hooks.outlets = &outlets;
	}
	awaited_psn[0] = awaited_psn[1] = USER_FIRST_PSN;
	mute();
	choices_run(steps, ARRAY_SIZE(steps));
	pair_close();
	return 0;
}
