/* Sends one message from a client to a server thread over rdma_cm, and checks that it arrives. */
#include <pthread.h>
#include <rdma/rdma_verbs.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char outbox[] = "hello", inbox[sizeof(outbox)];

static void require(int is_fine, const char *what)
{
	if (is_fine)
		return;
	(void)fprintf(stderr, "%s failed\n", what);
	_Exit(EXIT_FAILURE);
}

static struct rdma_cm_id *make_endpoint(int flags)
{
	const struct rdma_addrinfo hints = { .ai_flags = flags, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr shape = { .cap = { 1, 1, 1, 1, 0 }, .sq_sig_all = 1 };
	struct rdma_addrinfo *address;
	struct rdma_cm_id *id;

	require(!rdma_getaddrinfo("127.0.0.1", "7471", &hints, &address), "rdma_getaddrinfo");
	require(!rdma_create_ep(&id, address, NULL, &shape), "rdma_create_ep");
	rdma_freeaddrinfo(address);
	return id;
}

static void *receive(void *listener)
{
	struct rdma_cm_id *id;
	struct ibv_wc done;

	require(!rdma_get_request(listener, &id), "rdma_get_request");

	struct ibv_mr *region = rdma_reg_msgs(id, inbox, sizeof(inbox));

	require(region != NULL, "rdma_reg_msgs");
	require(!rdma_post_recv(id, NULL, inbox, sizeof(inbox), region), "rdma_post_recv");
	require(!rdma_accept(id, NULL), "rdma_accept");
	require(rdma_get_recv_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS, "the receive");
	require(!rdma_dereg_mr(region), "rdma_dereg_mr");
	return id;
}

int main(void)
{
	struct rdma_cm_id *listener = make_endpoint(RAI_PASSIVE), *id = make_endpoint(0);
	struct ibv_mr *region = rdma_reg_msgs(id, outbox, sizeof(outbox));
	struct ibv_wc done;
	pthread_t server;
	void *accepted;

	require(region != NULL, "rdma_reg_msgs");
	require(!rdma_listen(listener, 1), "rdma_listen");
	require(!pthread_create(&server, NULL, receive, listener), "pthread_create");
	require(!rdma_connect(id, NULL), "rdma_connect");
	require(!rdma_post_send(id, NULL, outbox, sizeof(outbox), region, 0), "rdma_post_send");
	require(rdma_get_send_comp(id, &done) == 1 && done.status == IBV_WC_SUCCESS, "the send");
	require(!pthread_join(server, &accepted), "pthread_join");
	require(memcmp(inbox, outbox, sizeof(inbox)) == 0, "the comparison");

	require(!rdma_dereg_mr(region), "rdma_dereg_mr");
	rdma_destroy_ep(id);
	rdma_destroy_ep(accepted);
	rdma_destroy_ep(listener);
	return EXIT_SUCCESS;
}
