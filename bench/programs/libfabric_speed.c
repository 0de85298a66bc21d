/* libfabric_speed: the time of a message, a connection or a registration through libfabric's
 * connected endpoints. pair.h has the usage, and WAY is PROVIDER@ADDRESS, with the server's. */
#include "pair.h"

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>

static struct fi_info *info;
static struct fid_fabric *fabric;
static struct fid_domain *domain;
static struct fid_eq *eq;
static struct fid_cq *cq;
static struct fid_mr *mr;
static struct fid_ep *endpoints[MOST_QPS];
static struct sockaddr_in server;
static uint32_t sends_in_flight, unclaimed_receives;

static void succeed(ssize_t status, const char *what)
{
	if (status < 0)
		errx(EXIT_FAILURE, "%s: %s", what, fi_strerror((int)-status));
}

static void register_buffer(size_t length)
{
	succeed(fi_mr_reg(domain, outgoing, length, FI_SEND | FI_RECV, 0, 0, 0, &mr, NULL),
		"register");
}

static void open_domain(const char *provider, const char *address)
{
	struct fi_info *hints = fi_allocinfo();
	struct fi_cq_attr completions = { .size = (size_t)(qp_count + 3) * STREAM_WINDOW,
					  .format = FI_CQ_FORMAT_MSG,
					  .wait_obj = uses_events ? FI_WAIT_UNSPEC : FI_WAIT_NONE };

	require(hints, "allocate");
	hints->caps = FI_MSG;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_MSG;
	hints->tx_attr->size = hints->rx_attr->size = (size_t)2 * STREAM_WINDOW;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup(provider);
	succeed(fi_getinfo(FI_VERSION(1, 9), address, NULL, is_client ? 0 : FI_SOURCE, hints,
			   &info),
		"find the provider");
	fi_freeinfo(hints);
	succeed(fi_fabric(info->fabric_attr, &fabric, NULL), "open the fabric");
	succeed(fi_eq_open(fabric, &(struct fi_eq_attr){ .wait_obj = FI_WAIT_UNSPEC }, &eq, NULL),
		"make an event queue");
	succeed(fi_domain(fabric, info, &domain, NULL), "open the domain");
	succeed(fi_cq_open(domain, &completions, &cq, NULL), "make a CQ");
}

static void find_server(void)
{
	struct sockaddr_in own = { 0 };
	struct fid_pep *listener;

	if (!is_client) {
		succeed(fi_passive_ep(fabric, info, &listener, NULL), "make a listener");
		succeed(fi_pep_bind(listener, &eq->fid, 0), "bind the listener");
		succeed(fi_listen(listener), "listen");
		succeed(fi_getname(&listener->fid, &own, &(size_t){ sizeof(own) }), "get the port");
	}
	swap(&own, &server, sizeof(own));
	if (is_client)
		memcpy(info->dest_addr, &server, sizeof(server));
}

/* Earlier connections may yet report their ends. */
static struct fi_info *await_event(uint32_t wanted)
{
	union {
		struct fi_eq_cm_entry entry;
		uint8_t with_private_data[512];
	} got;
	uint32_t event = FI_SHUTDOWN;

	while (event != wanted) {
		const ssize_t status = fi_eq_sread(eq, &event, &got, sizeof(got), -1, 0);

		if (status != -FI_EAGAIN)
			succeed(status, "wait for a connection");
	}
	return got.entry.info;
}

static void connect_all(void)
{
	for (uint32_t i = 0; i < qp_count; i++) {
		struct fi_info *request = is_client ? NULL : await_event(FI_CONNREQ);

		succeed(fi_endpoint(domain, request ? request : info, &endpoints[i], NULL),
			"make an endpoint");
		succeed(fi_ep_bind(endpoints[i], &eq->fid, 0), "bind the event queue");
		succeed(fi_ep_bind(endpoints[i], &cq->fid, FI_SEND | FI_RECV), "bind the CQ");
		succeed(fi_enable(endpoints[i]), "enable the endpoint");
		succeed(is_client ? fi_connect(endpoints[i], &server, NULL, 0)
				  : fi_accept(endpoints[i], NULL, 0),
			"connect");
		await_event(FI_CONNECTED);
		fi_freeinfo(request);
		/* The next request must not overtake the server's FI_CONNECTED. */
		agree(0);
	}
}

static void post_receive(struct fid_ep *endpoint)
{
	succeed(fi_recv(endpoint, incoming, bytes, fi_mr_desc(mr), 0, endpoint), "post a receive");
}

/* The endpoints take turns. */
static void post(uint32_t length)
{
	static uint32_t turn;

	succeed(fi_send(endpoints[turn++ % qp_count], outgoing, length, fi_mr_desc(mr), 0, NULL),
		"send");
	sends_in_flight++;
}

/* Waits for all that was posted, and for so many messages. */
static void await(uint32_t receives)
{
	while (sends_in_flight || unclaimed_receives < receives) {
		struct fi_cq_msg_entry entries[STREAM_WINDOW];
		const ssize_t count = uses_events
					      ? fi_cq_sread(cq, entries, STREAM_WINDOW, NULL, -1)
					      : fi_cq_read(cq, entries, STREAM_WINDOW);

		if (count != -FI_EAGAIN)
			succeed(count, "poll");
		for (ssize_t i = 0; i < count; i++) {
			if (entries[i].flags & FI_RECV) {
				post_receive(entries[i].op_context);
				unclaimed_receives++;
			} else {
				sends_in_flight--;
			}
		}
	}
	unclaimed_receives -= receives;
}

static void transfer_round(void)
{
	if (is_client) {
		for (uint32_t i = 0; i < window; i++)
			post(bytes);
		await(1);
	} else {
		await(window);
		post(window == 1 ? bytes : 1);
		await(0);
	}
}

static void connect_round(void)
{
	connect_all();
	for (uint32_t i = 0; i < qp_count; i++)
		succeed(fi_close(&endpoints[i]->fid), "close an endpoint");
}

static void register_round(void)
{
	if (!is_client)
		return;
	register_buffer(bytes);
	succeed(fi_close(&mr->fid), "deregister");
}

static void time_transfers(void)
{
	register_buffer(buffer_bytes);
	connect_all();
	for (uint32_t i = 0; i < qp_count * STREAM_WINDOW; i++)
		post_receive(endpoints[i % qp_count]);
	time_rounds(is_client, agree, transfer_round, window == 1 ? 2 : window);
}

int main(int argc, char **argv)
{
	char *address = pair_parse(argc, argv);
	const char *provider = strsep(&address, "@");

	if (!address || (operation != SEND && operation < CONNECT))
		errx(2,
		     "this program needs PROVIDER@ADDRESS, and only sends, connects and registers");
	/* Other providers take long to start. */
	setenv("FI_PROVIDER", provider, true);
	pair_meet();
	open_domain(provider, address);
	if (operation == REGISTER) {
		time_rounds(is_client, agree, register_round, 1);
		return 0;
	}
	find_server();
	if (operation == CONNECT)
		time_rounds(is_client, agree, connect_round, qp_count);
	else
		time_transfers();
	return 0;
}
