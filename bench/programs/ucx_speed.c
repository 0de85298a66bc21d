/* ucx_speed: the time of a tagged message, a connection or a registration through UCX. pair.h has
 * the usage, and WAY is `tag`. Each of the QUEUE_PAIRS is an endpoint. */
#include "pair.h"

#include <ucp/api/ucp.h>

#define ADDRESS_BYTES 1024

static ucp_context_h context;
static ucp_worker_h worker;
static int worker_fd;
static _Alignas(uint64_t) uint8_t peer_address[ADDRESS_BYTES];
static ucp_ep_h endpoints[MOST_QPS];

static void succeed(ucs_status_t status, const char *what)
{
	if (status != UCS_OK)
		errx(EXIT_FAILURE, "%s: %s", what, ucs_status_string(status));
}

static void progress(void)
{
	ucp_worker_progress(worker);
}

static void start(void)
{
	const ucp_params_t wanted = { .field_mask = UCP_PARAM_FIELD_FEATURES,
				      .features = UCP_FEATURE_TAG |
						  (uses_events ? UCP_FEATURE_WAKEUP : 0) };
	uint8_t own_address[ADDRESS_BYTES] = { 0 };
	ucp_address_t *address;
	size_t length;

	succeed(ucp_init(&wanted, NULL, &context), "start UCX");
	if (operation == REGISTER)
		return;
	succeed(ucp_worker_create(context, &(ucp_worker_params_t){ 0 }, &worker), "make a worker");
	if (uses_events)
		succeed(ucp_worker_get_efd(worker, &worker_fd), "get the worker's descriptor");
	succeed(ucp_worker_get_address(worker, &address, &length), "get the worker's address");
	if (length > sizeof(own_address))
		errx(EXIT_FAILURE, "the worker's address is too long; choose fewer transports");
	memcpy(own_address, address, length);
	ucp_worker_release_address(worker, address);
	swap(own_address, peer_address, sizeof(own_address));
	while_waiting = progress;
}

/* Arming ignores earlier completions, so a last look comes between it and the sleep. */
static void finish(ucs_status_ptr_t request)
{
	if (!UCS_PTR_IS_PTR(request)) {
		succeed(UCS_PTR_STATUS(request), "start a request");
		return;
	}
	while (ucp_request_check_status(request) == UCS_INPROGRESS)
		if (!ucp_worker_progress(worker) && uses_events &&
		    ucp_worker_arm(worker) == UCS_OK && !ucp_worker_progress(worker) &&
		    ucp_request_check_status(request) == UCS_INPROGRESS)
			poll(&(struct pollfd){ worker_fd, POLLIN, 0 }, 1, -1);
	succeed(ucp_request_check_status(request), "finish a request");
	ucp_request_free(request);
}

/* The endpoints take turns. */
static void transfer(bool sends, uint32_t count, uint32_t length)
{
	static const ucp_request_param_t plain;
	static uint32_t turn;
	ucs_status_ptr_t requests[STREAM_WINDOW];

	for (uint32_t i = 0; i < count; i++)
		requests[i] = sends ? ucp_tag_send_nbx(endpoints[turn++ % qp_count], outgoing,
						       length, 0, &plain)
				    : ucp_tag_recv_nbx(worker, incoming, length, 0, 0, &plain);
	for (uint32_t i = 0; i < count; i++)
		finish(requests[i]);
}

static void transfer_round(void)
{
	transfer(is_client, window, bytes);
	transfer(!is_client, 1, window == 1 ? bytes : 1);
}

static void ignore_closing(void *argument, ucp_ep_h endpoint, ucs_status_t status)
{
	(void)argument, (void)endpoint, (void)status;
}

/* UCX connects for the first message. It really closes only an endpoint that handles errors. */
static void connect_all(void)
{
	const ucp_ep_params_t wanted = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS |
			      (operation == CONNECT ? UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
							      UCP_EP_PARAM_FIELD_ERR_HANDLER
						    : 0),
		.address = (const ucp_address_t *)peer_address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler.cb = ignore_closing,
	};

	for (uint32_t i = 0; i < qp_count; i++)
		succeed(ucp_ep_create(worker, &wanted, &endpoints[i]), "make an endpoint");
	for (uint32_t i = 0; i < qp_count; i++) {
		transfer(is_client, 1, 1);
		transfer(!is_client, 1, 1);
	}
	agree(0);
}

static void connect_round(void)
{
	static const ucp_request_param_t at_once = { .op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
						     .flags = UCP_EP_CLOSE_FLAG_FORCE };

	connect_all();
	for (uint32_t i = 0; i < qp_count; i++)
		finish(ucp_ep_close_nbx(endpoints[i], &at_once));
}

static void register_round(void)
{
	const ucp_mem_map_params_t wanted = { .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS |
							    UCP_MEM_MAP_PARAM_FIELD_LENGTH,
					      .address = outgoing,
					      .length = bytes };
	ucp_mem_h memory;

	if (!is_client)
		return;
	succeed(ucp_mem_map(context, &wanted, &memory), "register");
	succeed(ucp_mem_unmap(context, memory), "deregister");
}

int main(int argc, char **argv)
{
	parse_choice(pair_parse(argc, argv), (const char *[]){ "tag", NULL });
	if (operation != SEND && operation < CONNECT)
		errx(2, "this program only sends, connects and registers");
	pair_meet();
	start();
	if (operation == REGISTER) {
		time_rounds(is_client, agree, register_round, 1);
	} else if (operation == CONNECT) {
		time_rounds(is_client, agree, connect_round, qp_count);
	} else {
		connect_all();
		time_rounds(is_client, agree, transfer_round, window == 1 ? 2 : window);
	}
	return 0;
}
