/* Management datagrams between two hosts on neighbouring switches, in simulated time. */
#include "fault/faults.h"
#include "mgmt/mad/mad.h"
#include "mgmt/stack.h"
#include "net/subnet/subnet.h"
#include "net/subnet/tables.h"
#include "proto/mad/directed.h"
#include "proto/mad/mad.h"
#include "seeded.h"

#include <errno.h>

#define OUI 0x123456
#define VENDOR_CLASS MAD_CLASS_OUI_FIRST
#define TIMEOUT_MS 100
#define MESSAGE_MAX 40000

/* A client, and the last thing that it heard. */
struct client {
	struct mad_agent *agent;
	bool echoes;
	uint32_t received, failed;
	int failure;
	uint64_t context;
	struct mad_datagram last;
	uint8_t message[MESSAGE_MAX];
};

static struct loop loop;
static struct fabric *fabric;
static struct subnet_port *near, *far; /* the hosts' ports */
static struct subnet_port *bridge;     /* from near's switch to far's */
static struct client asker, server;
static uint8_t message[MESSAGE_MAX];
static const struct writable_bytes MESSAGE = { message, sizeof(message) };

static void receive(void *owner, const struct mad_datagram *datagram,
		    const struct mad_request *request)
{
	struct client *client = owner;
	const struct writable_bytes copy = { client->message, datagram->mad.length };

	client->received++;
	client->context = request ? request->context : 0;
	client->last = *datagram;
	client->last.mad.data = memcpy(copy.data, datagram->mad.data, copy.length);
	if (!client->echoes)
		return;
	if (rmpp_is_active(datagram->mad)) {
		field_set(copy, MAD_METHOD, MAD_METHOD_GET_RESPONSE);
		mad_agent_send(client->agent, &(struct mad_request){ datagram->sender,
								     client->last.mad, 0, 20, 0 });
	} else {
		mad_reply(datagram, copy, MAD_STATUS_OK);
	}
}

static void note_failure(void *owner, const struct mad_request *request, int status)
{
	struct client *client = owner;

	client->failed++;
	client->failure = status;
	client->context = request->context;
}

static const struct mad_client CALLBACKS = { receive, note_failure };

static struct mad_registration wish(uint8_t class, uint64_t methods)
{
	return (struct mad_registration){ .qpn = !mad_class_is_subnet(class),
					  .class = class,
					  .class_version = 1,
					  .rmpp_version = class == VENDOR_CLASS,
					  .oui = OUI,
					  .methods = { methods },
					  .client = &CALLBACKS };
}

static int join(struct client *client, struct subnet_port *port, struct mad_registration wanted)
{
	wanted.owner = client;
	return mad_agent_register(mad_port_of_subnet(port), &wanted, &client->agent);
}

/* The asker is on the near host, and a server that echoes Gets is at `port`. */
static void join_both(uint8_t class, struct subnet_port *port)
{
	assert_int_equal(join(&asker, near, wish(class, 0)), 0);
	assert_int_equal(join(&server, port, wish(class, 1 << MAD_METHOD_GET)), 0);
	server.echoes = true;
	memset(message, 0, sizeof(message));
	field_set(MESSAGE, MAD_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(MESSAGE, MAD_CLASS, class);
	field_set(MESSAGE, MAD_CLASS_VERSION, 1);
	field_set(MESSAGE, MAD_METHOD, MAD_METHOD_GET);
	field_set(MESSAGE, VENDOR_OUI, OUI);
}

static void write_routes(const struct subnet_port *to_near, const struct subnet_port *to_far)
{
	uint8_t ports[LINEAR_BLOCK] = { NO_PORT, to_near->number, to_far->number };

	ports[3] = to_near == near->peer ? 0 : to_near->number;
	ports[4] = to_far == far->peer ? 0 : to_far->number;
	to_near->node->tables->linear_top = 4;
	assert_int_equal(switch_write_linear(to_near->node, 0, ports), 0);
}

/* LIDs 1 and 2 are the hosts, and 3 and 4 their switches. */
static void give_lids(void)
{
	near->lid = 1;
	far->lid = 2;
	subnet_end_port(near->peer)->lid = 3;
	subnet_end_port(far->peer)->lid = 4;
	write_routes(near->peer, bridge);
	write_routes(bridge->peer, far->peer);
}

static void activate(void)
{
	struct subnet_port *const ports[] = {
		near, near->peer, bridge, bridge->peer, far->peer, far
	};

	give_lids();
	for (enum ibv_port_state state = IBV_PORT_ARMED; state <= IBV_PORT_ACTIVE; state++)
		for (size_t i = 0; i < ARRAY_SIZE(ports); i++)
			subnet_port_enter(ports[i], state);
}

static int set_up_on(const struct link_layer *link_layer)
{
	assert_int_equal(loop_init(&loop), 0);
	fabric = &stack_create(&loop,
			       &(struct fabric_options){ .topology = "ring:3",
							 .link_layer = link_layer,
							 .manager = MANAGER_NONE },
			       NULL)
			  ->fabric;
	assert_non_null(fabric);
	mad_set_handler(fabric, MAD_CLASS_SUBNET, NULL, NULL);
	mad_set_handler(fabric, MAD_CLASS_SUBNET_DIRECTED, NULL, NULL);
	near = &fabric->subnet->nodes[0].ports[1];
	far = near;
	for (uint32_t host = 1; far->peer->node == near->peer->node; host++)
		far = &fabric->subnet->nodes[host].ports[1];
	for (bridge = near->peer->node->ports;
	     !bridge->peer || bridge->peer->node != far->peer->node;)
		bridge++;
	asker = server = (struct client){ 0 };
	return 0;
}

static int set_up(UNUSED void **state)
{
	return set_up_on(&ib_link_layer);
}

static int set_up_opa(UNUSED void **state)
{
	return set_up_on(&opa_link_layer);
}

static int tear_down(UNUSED void **state)
{
	mad_agent_unregister(asker.agent);
	mad_agent_unregister(server.agent);
	stack_destroy(stack_of(fabric));
	loop_destroy(&loop);
	return 0;
}

static void wait_ms(uint64_t ms)
{
	const uint64_t end_ns = loop.timers.now_ns + ms * NS_PER_MS;

	while (timers_next_ns(&loop.timers) <= end_ns)
		timers_run(&loop.timers, timers_next_ns(&loop.timers));
	loop.timers.now_ns = end_ns;
}

static int ask(uint32_t lid, size_t length, uint32_t retries)
{
	const struct mad_request request = { { .lid = lid, .qpn = GSI_QPN, .qkey = GSI_QKEY },
					     { message, length },
					     TIMEOUT_MS,
					     retries,
					     77 };
	const int status = mad_agent_send(asker.agent, &request);

	wait_ms(1);
	return status;
}

static void direct(uint32_t slid, uint32_t dlid, const uint8_t *path, uint8_t hops)
{
	field_set(MESSAGE, DIRECTED_SLID, slid);
	field_set(MESSAGE, DIRECTED_DLID, dlid);
	field_set(MESSAGE, DIRECTED_HOP_COUNT, hops);
	memcpy(field_writable(MESSAGE, DIRECTED_INITIAL_PATH).data + 1, path, hops);
}

static void add_fault(const char *text)
{
	struct rule rule;

	assert_int_equal(rule_parse(text, &rule, NULL), 0);
	assert_non_null(faults_add(faults_of(fabric), &rule, 1, NULL));
}

static void a_directed_route_crosses_links_in_init(UNUSED void **state)
{
	const uint8_t way_back[] = { 0, near->peer->number, bridge->peer->number, 1 };

	join_both(MAD_CLASS_SUBNET_DIRECTED, far);
	direct(0xffff, 0xffff, (uint8_t[]){ 1, bridge->number, far->peer->number }, 3);
	assert_int_equal(ask(0xffff, MAD_SIZE, 0), 0);
	assert_int_equal(asker.received, 1);
	assert_int_equal(asker.context, 77);
	assert_int_equal(field_get(asker.last.mad, DIRECTED_HOP_POINTER), 0);
	assert_memory_equal(field_bytes(asker.last.mad, DIRECTED_RETURN_PATH).data, way_back, 4);
	assert_int_equal(subnet_port_counters(bridge)->values[COUNTER_XMIT_PACKETS], 1);
	assert_int_equal(subnet_port_counters(bridge)->values[COUNTER_RCV_PACKETS], 1);
}

static void a_directed_route_does_the_same_as_packets(void **state)
{
	add_fault("drop nth=1000");
	a_directed_route_crosses_links_in_init(state);
}

static void a_route_may_begin_by_lid(UNUSED void **state)
{
	give_lids();
	join_both(MAD_CLASS_SUBNET_DIRECTED, far->peer);
	direct(1, 0xffff, &bridge->number, 1);
	assert_int_equal(ask(3, MAD_SIZE, 0), 0);
	assert_int_equal(server.last.entry_port, bridge->peer->number);
	assert_int_equal(asker.received, 1);
}

static void a_route_may_end_by_lid(UNUSED void **state)
{
	give_lids();
	join_both(MAD_CLASS_SUBNET_DIRECTED, far);
	direct(0xffff, 2, (uint8_t[]){ 1 }, 1);
	assert_int_equal(ask(0xffff, MAD_SIZE, 0), 0);
	assert_int_equal(server.last.sender.lid, 3);
	assert_int_equal(asker.received, 1);
}

static void bad_routes_are_refused_or_lost(UNUSED void **state)
{
	join_both(MAD_CLASS_SUBNET_DIRECTED, far);
	direct(0xffff, 0xffff, (uint8_t[]){ 2 }, 1);
	assert_int_equal(ask(0xffff, MAD_SIZE, 0), -EINVAL);
	direct(0xffff, 0xffff, (uint8_t[]){ 1, bridge->number, far->peer->number, 1 }, 4);
	assert_int_equal(ask(0xffff, MAD_SIZE, 0), 0);
	wait_ms(TIMEOUT_MS);
	direct(0xffff, 0xffff, (uint8_t[]){ 1, 250 }, 2);
	assert_int_equal(ask(0xffff, MAD_SIZE, 0), 0);
	wait_ms(TIMEOUT_MS);
	field_set(MESSAGE, DIRECTED_HOP_COUNT, 64);
	assert_int_equal(ask(0xffff, MAD_SIZE, 0), -EINVAL);
	assert_int_equal(asker.failed, 2);
	assert_int_equal(asker.received + server.received, 0);
}

static void qp1_waits_for_active_ports_by_its_retries(UNUSED void **state)
{
	give_lids();
	join_both(VENDOR_CLASS, far);
	assert_int_equal(ask(2, MAD_SIZE, 1), 0);
	assert_int_equal(ask(2, MAD_SIZE, 1), -EINVAL);
	assert_int_equal(server.received, 0);
	activate();
	wait_ms(TIMEOUT_MS);
	assert_int_equal(asker.received, 1);
}

static void an_unanswered_request_times_out_after_its_retries(UNUSED void **state)
{
	activate();
	join_both(VENDOR_CLASS, far);
	server.echoes = false;
	ask(2, MAD_SIZE, 2);
	wait_ms(3 * TIMEOUT_MS - 2);
	assert_int_equal(asker.failed, 0);
	wait_ms(1);
	assert_int_equal(asker.failure, -ETIMEDOUT);
	assert_int_equal(server.received, 3);
}

static void a_get_that_nobody_takes_is_unsupported(UNUSED void **state)
{
	activate();
	join_both(VENDOR_CLASS, far);
	field_set(MESSAGE, VENDOR_OUI, OUI + 1);
	ask(2, MAD_SIZE, 0);
	assert_int_equal(server.received, 0);
	assert_int_equal(field_get(asker.last.mad, MAD_STATUS), MAD_STATUS_BAD_ATTRIBUTE);
}

static void a_method_has_one_taker_on_each_port(UNUSED void **state)
{
	struct client other = { 0 };

	join_both(VENDOR_CLASS, far);
	assert_int_equal(join(&other, far, wish(VENDOR_CLASS, 6)), -EINVAL);
	assert_int_equal(join(&other, near, wish(VENDOR_CLASS, 6)), 0);
	mad_agent_unregister(other.agent);
}

static void a_wrong_q_key_is_counted(UNUSED void **state)
{
	const struct device *device = subnet_node_device(far->node);

	activate();
	join_both(VENDOR_CLASS, far);
	mad_send(mad_port_of_subnet(near),
		 &(struct mad_address){ .lid = 2, .qpn = GSI_QPN, .qkey = 5 },
		 (struct bytes){ message, MAD_SIZE });
	wait_ms(1);
	assert_int_equal(server.received, 0);
	assert_int_equal(device->hca->ports[0].bad_qkeys, 1);
}

static void prepare_rmpp(void)
{
	activate();
	join_both(VENDOR_CLASS, far);
	field_set(MESSAGE, RMPP_ACTIVE, 1);
	for (size_t i = VENDOR_LAYOUT.size; i < sizeof(message); i++)
		message[i] = (uint8_t)random_below(256);
}

static void echo_lengths(void)
{
	static const size_t lengths[] = { 40, 41, 255, 256, 257, 472, 473, 14080, MESSAGE_MAX };
	const size_t header = VENDOR_LAYOUT.size;

	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		field_set(MESSAGE, MAD_TRANSACTION_ID, i);
		assert_int_equal(
			mad_agent_send(asker.agent,
				       &(struct mad_request){
					       { .lid = 2, .qpn = GSI_QPN, .qkey = GSI_QKEY },
					       { message, lengths[i] },
					       5000,
					       20,
					       0 }),
			0);
		wait_ms(200000);
		assert_int_equal(asker.received, i + 1);
		assert_int_equal(asker.last.mad.length, lengths[i]);
		assert_memory_equal(asker.message + header, message + header, lengths[i] - header);
	}
}

static void rmpp_carries_any_length_both_ways(UNUSED void **state)
{
	prepare_rmpp();
	echo_lengths();
	assert_int_equal(asker.failed + server.failed, 0);
}

static void rmpp_survives_loss(UNUSED void **state)
{
	prepare_rmpp();
	add_fault("drop rate=0.02");
	echo_lengths();
}

static void a_client_may_do_rmpp_itself_and_abort(UNUSED void **state)
{
	struct mad_registration own = wish(VENDOR_CLASS, 1 << MAD_METHOD_GET);
	const struct writable_bytes answer = { server.message, MAD_SIZE };

	prepare_rmpp();
	mad_agent_unregister(server.agent);
	own.does_own_rmpp = true;
	join(&server, far, own);
	server.echoes = false;
	ask(2, 1000, 3);
	assert_int_equal(server.received, 1);
	assert_int_equal(field_get(server.last.mad, RMPP_LENGTH_OR_WINDOW), 960 + 5 * 4);

	field_set(answer, RMPP_TYPE, RMPP_TYPE_ACK);
	field_set(answer, RMPP_LENGTH_OR_WINDOW, 3);
	mad_reply(&server.last, answer, 0);
	wait_ms(1);
	assert_int_equal(server.received, 3);

	field_set(answer, RMPP_TYPE, RMPP_TYPE_ABORT);
	mad_reply(&server.last, answer, 0);
	wait_ms(1);
	assert_int_equal(asker.failure, -ECONNABORTED);
}

static void direct_opa_to_far(void)
{
	const uint8_t path[] = { 0, 1, bridge->number, far->peer->number };

	join_both(MAD_CLASS_SUBNET_DIRECTED, far);
	memset(message + MAD_HEADER_SIZE, 0, MAD_DATA_SIZE);
	field_set(MESSAGE, MAD_BASE_VERSION, MAD_BASE_VERSION_OPA);
	field_set(MESSAGE, OPA_DIRECTED_SLID, OPA_DIRECTED_PERMISSIVE_LID);
	field_set(MESSAGE, OPA_DIRECTED_DLID, OPA_DIRECTED_PERMISSIVE_LID);
	field_set(MESSAGE, DIRECTED_HOP_COUNT, 3);
	memcpy(field_writable(MESSAGE, OPA_DIRECTED_INITIAL_PATH).data, path, sizeof(path));
}

static void an_opa_smp_keeps_its_length(UNUSED void **state)
{
	static const size_t lengths[] = { OPA_SMP_DIRECTED_DATA_OFFSET, 264, OPA_MAD_SIZE };
	const uint8_t way_back[] = { 0, near->peer->number, bridge->peer->number, 1 };

	direct_opa_to_far();
	for (uint32_t i = 0; i < ARRAY_SIZE(lengths); i++) {
		assert_int_equal(ask(LID_WIDE_PERMISSIVE, lengths[i], 0), 0);
		assert_int_equal(asker.received, i + 1);
		assert_int_equal(asker.last.mad.length, lengths[i]);
		assert_memory_equal(asker.message + 104, way_back, sizeof(way_back));
	}
	assert_int_equal(ask(LID_WIDE_PERMISSIVE, OPA_MAD_SIZE + 1, 0), -EINVAL);
}

static void a_limited_member_may_ask_only_its_own_node(UNUSED void **state)
{
	const struct mad_request limited = { .to = { .lid = LID_WIDE_PERMISSIVE, .pkey_index = 1 },
					     .mad = { message, OPA_SMP_DIRECTED_DATA_OFFSET },
					     .timeout_ms = TIMEOUT_MS };

	direct_opa_to_far();
	assert_int_equal(subnet_port_pkey(near, 1), OPA_PKEY_LIMITED_MANAGEMENT);
	assert_int_equal(mad_agent_send(asker.agent, &limited), 0);
	wait_ms(2 * TIMEOUT_MS);
	assert_int_equal(asker.failure, -ETIMEDOUT);

	field_set(MESSAGE, DIRECTED_HOP_COUNT, 0);
	assert_int_equal(mad_agent_send(asker.agent, &limited), 0);
	wait_ms(1);
	assert_int_equal(asker.received, 1);
}

static void opa_rmpp_has_larger_segments(UNUSED void **state)
{
	prepare_rmpp();
	field_set(MESSAGE, MAD_BASE_VERSION, MAD_BASE_VERSION_OPA);
	echo_lengths();
	assert_in_range(subnet_port_counters(near)->values[COUNTER_XMIT_PACKETS], 1, 100);
}

#define OPA_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_opa, tear_down)
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_directed_route_crosses_links_in_init),
		TEST(a_directed_route_does_the_same_as_packets),
		TEST(a_route_may_begin_by_lid),
		TEST(a_route_may_end_by_lid),
		TEST(bad_routes_are_refused_or_lost),
		TEST(qp1_waits_for_active_ports_by_its_retries),
		TEST(an_unanswered_request_times_out_after_its_retries),
		TEST(a_get_that_nobody_takes_is_unsupported),
		TEST(a_method_has_one_taker_on_each_port),
		TEST(a_wrong_q_key_is_counted),
		TEST(rmpp_carries_any_length_both_ways),
		TEST(rmpp_survives_loss),
		TEST(a_client_may_do_rmpp_itself_and_abort),
		OPA_TEST(an_opa_smp_keeps_its_length),
		OPA_TEST(a_limited_member_may_ask_only_its_own_node),
		OPA_TEST(opa_rmpp_has_larger_segments),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
