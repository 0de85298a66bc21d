/* verbs_speed: the time of one operation between two processes. pair.h has the usage, and WAY is
 * verbs, wr, cm or kernel. `kernel` needs no adapter: it connects by TCP, and registers by mlock.
 * perftest takes ibv_wr_* only on adapters that it knows, and spends most of a short run on timing
 * its clock. */
#include "pair.h"

#include <arpa/inet.h>
#include <errno.h>
#include <rdma/rdma_cma.h>
#include <sys/mman.h>

#define READS_IN_FLIGHT 16
#define ALL_ACCESS                                                                                 \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC)

enum interface {
	VERBS,
	WR,
	CM,
	KERNEL
};

/* What each side tells the other. */
struct address {
	union ibv_gid gid;
	uint64_t buffer;
	uint32_t rkey;
	uint32_t qpns[MOST_QPS];
};

static enum interface interface;
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static struct ibv_mr *mr;
static struct ibv_ah *ah;
static enum ibv_mtu mtu;
static uint8_t gid_index;
static struct ibv_qp *qps[MOST_QPS];
static struct rdma_cm_id *cm_listener, *ids[MOST_QPS];
static struct rdma_addrinfo *cm_address;
static struct address own, peer;
static uint32_t sends_in_flight, unclaimed_receives;

/* Adapters differ in where they keep the GID of RoCE v2 over IPv4. */
static void choose_gid(int table_length)
{
	for (int i = 0; i < table_length; i++) {
		struct ibv_gid_entry entry;
		struct in6_addr address;

		if (ibv_query_gid_ex(pd->context, 1, (uint32_t)i, &entry, 0))
			continue;
		memcpy(&address, &entry.gid, sizeof(address));
		if (entry.gid_type == IBV_GID_TYPE_ROCE_V2 && IN6_IS_ADDR_V4MAPPED(&address)) {
			own.gid = entry.gid;
			gid_index = (uint8_t)i;
			return;
		}
	}
	errx(EXIT_FAILURE, "the port has no IPv4 address; use a RoCE fabric");
}

static void open_device(void)
{
	struct ibv_context **contexts = rdma_get_devices(NULL);
	struct ibv_comp_channel *channel = NULL;
	struct ibv_port_attr port;

	require(contexts && contexts[0], "open a device");
	if (uses_events)
		channel = ibv_create_comp_channel(contexts[0]);
	pd = ibv_alloc_pd(contexts[0]);
	cq = ibv_create_cq(contexts[0], 4 * STREAM_WINDOW, NULL, channel, 0);
	require(pd && cq && (!uses_events || !ibv_req_notify_cq(cq, 0)), "make a CQ");
	require(!ibv_query_port(pd->context, 1, &port), "query the port");
	choose_gid(port.gid_tbl_len);
	mtu = port.active_mtu;
	rdma_free_devices(contexts);
	if (operation == REGISTER)
		return;
	mr = ibv_reg_mr(pd, outgoing, buffer_bytes, ALL_ACCESS);
	require(mr, "register");
	own.buffer = (uintptr_t)incoming;
	own.rkey = mr->rkey;
	swap(&own, &peer, sizeof(own));
}

static struct ibv_qp_init_attr qp_attributes(void)
{
	return (struct ibv_qp_init_attr){
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { STREAM_WINDOW, STREAM_WINDOW, 1, 1, 0 },
		.qp_type = operation == DATAGRAM ? IBV_QPT_UD : IBV_QPT_RC,
	};
}

/* The server's GID holds its IPv4 address. */
static void prepare_cm(const char *port)
{
	struct ibv_qp_init_attr attributes = qp_attributes();
	const struct rdma_addrinfo hints = {
		.ai_flags = is_client ? 0 : RAI_PASSIVE,
		.ai_qp_type = (int)attributes.qp_type,
		.ai_port_space = operation == DATAGRAM ? RDMA_PS_UDP : RDMA_PS_TCP,
	};
	char host[INET_ADDRSTRLEN];

	inet_ntop(AF_INET, &(is_client ? &peer : &own)->gid.raw[12], host, sizeof(host));
	require(!rdma_getaddrinfo(host, port, &hints, &cm_address), "resolve the server");
	if (!is_client)
		require(!rdma_create_ep(&cm_listener, cm_address, pd, &attributes) &&
				!rdma_listen(cm_listener, MOST_QPS),
			"listen by rdma_cm");
	agree(0);
}

static struct ibv_qp *connect_by_cm(struct rdma_cm_id **id)
{
	struct ibv_qp_init_attr attributes = qp_attributes();
	struct rdma_conn_param parameters = { .responder_resources = READS_IN_FLIGHT,
					      .initiator_depth = READS_IN_FLIGHT,
					      .retry_count = 7,
					      .rnr_retry_count = 7 };

	if (is_client)
		require(!rdma_create_ep(id, cm_address, pd, &attributes) &&
				!rdma_connect(*id, &parameters),
			"connect");
	else
		require(!rdma_get_request(cm_listener, id) && !rdma_accept(*id, &parameters),
			"accept");
	return (*id)->qp;
}

static struct ibv_qp *create_qp(void)
{
	struct ibv_qp_init_attr plain = qp_attributes();
	struct ibv_qp_init_attr_ex extended = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = plain.cap,
		.qp_type = plain.qp_type,
		.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS,
		.pd = pd,
		.send_ops_flags = IBV_QP_EX_WITH_SEND,
	};

	if (operation != DATAGRAM)
		extended.send_ops_flags |=
			IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM |
			IBV_QP_EX_WITH_RDMA_READ | IBV_QP_EX_WITH_ATOMIC_FETCH_AND_ADD;

	struct ibv_qp *qp = interface == WR ? ibv_create_qp_ex(pd->context, &extended)
					    : ibv_create_qp(pd, &plain);

	require(qp, "make a queue pair");
	return qp;
}

static struct ibv_ah_attr route_to_peer(void)
{
	return (struct ibv_ah_attr){
		.is_global = 1,
		.port_num = 1,
		.grh = { .dgid = peer.gid, .sgid_index = gid_index, .hop_limit = 64 },
	};
}

static void make_ready(struct ibv_qp *qp, uint32_t peer_qpn)
{
	static const struct {
		enum ibv_qp_state state;
		int connected, datagram;
	} steps[] = {
		{ IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
		  IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY },
		{ IBV_QPS_RTR,
		  IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			  IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		  0 },
		{ IBV_QPS_RTS,
		  IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			  IBV_QP_MAX_QP_RD_ATOMIC,
		  IBV_QP_SQ_PSN },
	};
	struct ibv_qp_attr attributes = { .port_num = 1,
					  .qkey = RDMA_UDP_QKEY,
					  .qp_access_flags = ALL_ACCESS,
					  .ah_attr = route_to_peer(),
					  .path_mtu = mtu,
					  .dest_qp_num = peer_qpn,
					  .max_dest_rd_atomic = READS_IN_FLIGHT,
					  .max_rd_atomic = READS_IN_FLIGHT,
					  .min_rnr_timer = 12,
					  .timeout = 14,
					  .retry_cnt = 7,
					  .rnr_retry = 7 };

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++) {
		const int mask = operation == DATAGRAM ? steps[i].datagram : steps[i].connected;

		attributes.qp_state = steps[i].state;
		errno = ibv_modify_qp(qp, &attributes, IBV_QP_STATE | mask);
		require(!errno, "modify a queue pair");
	}
}

static void connect_all(void)
{
	for (uint32_t i = 0; i < qp_count; i++) {
		qps[i] = interface == CM ? connect_by_cm(&ids[i]) : create_qp();
		own.qpns[i] = qps[i]->qp_num;
	}
	swap(&own, &peer, sizeof(own));
	for (uint32_t i = 0; interface != CM && i < qp_count; i++)
		make_ready(qps[i], peer.qpns[i]);
}

static void post_receive(uint64_t qp_index)
{
	struct ibv_sge sge = { (uintptr_t)incoming, bytes + GRH_BYTES, mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = qp_index, .sg_list = &sge, .num_sge = 1 }, *bad;

	errno = ibv_post_recv(qps[qp_index], &wr, &bad);
	require(!errno, "post a receive");
}

static int post_by_verbs(uint32_t index, enum ibv_wr_opcode opcode, struct ibv_sge *sge)
{
	struct ibv_send_wr *bad;
	struct ibv_send_wr wr = {
		.sg_list = sge, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED
	};

	if (operation == DATAGRAM)
		wr.wr.ud = (typeof(wr.wr.ud)){ ah, peer.qpns[index], RDMA_UDP_QKEY };
	else if (operation == ATOMIC)
		wr.wr.atomic = (typeof(wr.wr.atomic)){ peer.buffer, 1, 0, peer.rkey };
	else
		wr.wr.rdma = (typeof(wr.wr.rdma)){ peer.buffer, peer.rkey };
	return ibv_post_send(qps[index], &wr, &bad);
}

static int post_by_wr(uint32_t index, enum ibv_wr_opcode opcode, const struct ibv_sge *sge)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(qps[index]);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	if (opcode == IBV_WR_RDMA_WRITE)
		ibv_wr_rdma_write(qp, peer.rkey, peer.buffer);
	else if (opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		ibv_wr_rdma_write_imm(qp, peer.rkey, peer.buffer, 0);
	else if (opcode == IBV_WR_RDMA_READ)
		ibv_wr_rdma_read(qp, peer.rkey, peer.buffer);
	else if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD)
		ibv_wr_atomic_fetch_add(qp, peer.rkey, peer.buffer, 1);
	else
		ibv_wr_send(qp);
	if (operation == DATAGRAM)
		ibv_wr_set_ud_addr(qp, ah, peer.qpns[index], RDMA_UDP_QKEY);
	ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
	return ibv_wr_complete(qp);
}

/* A write that is to be answered has immediate data, which can wake the other side. */
static enum ibv_wr_opcode chosen_opcode(void)
{
	if (operation == WRITE)
		return window == 1 ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
	if (operation == READ)
		return IBV_WR_RDMA_READ;
	return operation == ATOMIC ? IBV_WR_ATOMIC_FETCH_AND_ADD : IBV_WR_SEND;
}

static bool is_answered(void)
{
	return chosen_opcode() == IBV_WR_SEND || chosen_opcode() == IBV_WR_RDMA_WRITE_WITH_IMM;
}

/* The queue pairs take turns. */
static void post(uint32_t length)
{
	static uint32_t turn;
	struct ibv_sge sge = { (uintptr_t)outgoing, length, mr->lkey };
	const uint32_t index = turn++ % qp_count;

	errno = interface == WR ? post_by_wr(index, chosen_opcode(), &sge)
				: post_by_verbs(index, chosen_opcode(), &sge);
	require(!errno, "post a request");
	sends_in_flight++;
}

static void sleep_until_event(void)
{
	struct ibv_cq *woken;
	void *context;

	require(!ibv_get_cq_event(cq->channel, &woken, &context), "wait for an event");
	ibv_ack_cq_events(woken, 1);
	require(!ibv_req_notify_cq(woken, 0), "arm the CQ");
}

/* Waits for all that was posted, and for so many messages. */
static void await(uint32_t receives)
{
	while (sends_in_flight || unclaimed_receives < receives) {
		struct ibv_wc completions[STREAM_WINDOW];
		const int count = ibv_poll_cq(cq, STREAM_WINDOW, completions);

		require(count >= 0, "poll");
		if (count == 0 && uses_events)
			sleep_until_event();
		for (int i = 0; i < count; i++) {
			const struct ibv_wc *wc = &completions[i];

			if (wc->status != IBV_WC_SUCCESS)
				errx(EXIT_FAILURE, "%s", ibv_wc_status_str(wc->status));
			if (wc->opcode & IBV_WC_RECV) {
				post_receive(wc->wr_id);
				unclaimed_receives++;
			} else {
				sends_in_flight--;
			}
		}
	}
	unclaimed_receives -= receives;
}

/* A window of messages is answered before the next, so each finds a receive. */
static void transfer_round(void)
{
	if (is_client) {
		for (uint32_t i = 0; i < window; i++)
			post(bytes);
		await(is_answered());
	} else if (is_answered()) {
		await(window);
		post(window == 1 ? bytes : 1);
	}
}

static void connect_round(void)
{
	if (interface == KERNEL) {
		const int fd = connect_by_tcp();

		agree(0);
		close(fd);
		return;
	}
	connect_all();
	for (uint32_t i = 0; i < qp_count; i++) {
		if (interface == CM) {
			require(!rdma_disconnect(ids[i]), "disconnect");
			rdma_destroy_ep(ids[i]);
		} else {
			require(!ibv_destroy_qp(qps[i]), "destroy a queue pair");
		}
	}
}

static void register_round(void)
{
	if (!is_client)
		return;
	if (interface == KERNEL) {
		require(!mlock(outgoing, bytes) && !munlock(outgoing, bytes), "lock memory");
		return;
	}
	mr = ibv_reg_mr(pd, outgoing, bytes, ALL_ACCESS);
	require(mr && !ibv_dereg_mr(mr), "register");
}

static void time_transfers(void)
{
	struct ibv_ah_attr route = route_to_peer();

	connect_all();
	if (operation == DATAGRAM) {
		ah = ibv_create_ah(pd, &route);
		require(ah, "make an address handle");
	}
	for (uint32_t i = 0; i < qp_count * STREAM_WINDOW; i++)
		post_receive(i % qp_count);
	agree(0);
	time_rounds(is_client, agree, transfer_round, window == 1 && is_answered() ? 2 : window);
	await(0);
	agree(0);
}

int main(int argc, char **argv)
{
	interface = (enum interface)parse_choice(
		pair_parse(argc, argv), (const char *[]){ "verbs", "wr", "cm", "kernel", NULL });
	if (interface == KERNEL && operation < CONNECT)
		errx(2, "`kernel` only connects and registers");
	pair_meet();
	if (interface != KERNEL)
		open_device();
	if (interface == CM)
		prepare_cm(argv[2]);

	if (operation == REGISTER)
		time_rounds(is_client, agree, register_round, 1);
	else if (operation == CONNECT)
		time_rounds(is_client, agree, connect_round, qp_count);
	else
		time_transfers();
	return 0;
}
