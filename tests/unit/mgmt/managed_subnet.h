/* A subnet under its built-in manager, in simulated time, whose hosts can ask the SA. */
#pragma once

#include "mgmt/builtin_sm.h"
#include "mgmt/mad/mad.h"
#include "mgmt/stack.h"
#include "net/subnet/forward.h"
#include "net/subnet/subnet.h"
#include "net/subnet/tables.h"
#include "proto/mad/sa.h"
#include "proto/mad/smp.h"
#include "seeded.h"

#include <stdio.h>

#define NO_RESPONSE 0xffff
#define NODES_MAX 256
/* Eight hosts, which are nodes 0 to 7, two on each of four leaves; and two spines. */
#define SMALL_TREE "fat-tree:4,2"
#define HOSTS 8
#define NODES 14
#define MEMBERSHIP                                                                                 \
	(SA_COMPONENT(SA_MEMBER_MGID) | SA_COMPONENT(SA_MEMBER_PORT_GID) |                         \
	 SA_COMPONENT(SA_MEMBER_JOIN_STATE))
#define NEW_GROUP                                                                                  \
	(MEMBERSHIP | SA_COMPONENT(SA_MEMBER_QKEY) | SA_COMPONENT(SA_MEMBER_PKEY) |                \
	 SA_COMPONENT(SA_MEMBER_SL) | SA_COMPONENT(SA_MEMBER_FLOW_LABEL) |                         \
	 SA_COMPONENT(SA_MEMBER_TRAFFIC_CLASS))

static struct loop loop;
static struct fabric *fabric;
static struct subnet *subnet;
static struct subnet_port *home;
static struct bytes response; /* to the last call of `ask` */

static inline void pass(uint64_t ns)
{
	const uint64_t end_ns = loop.timers.now_ns + ns;

	while (timers_next_ns(&loop.timers) <= end_ns)
		timers_run(&loop.timers, MAX(timers_next_ns(&loop.timers), loop.timers.now_ns));
	timers_run(&loop.timers, end_ns);
}

static inline const struct sm *manager(void)
{
	return builtin_sm(stack_of(fabric)->sm);
}

static inline void settle(void)
{
	pass(20 * NS_PER_S);
	assert_true(sm_is_settled(manager()));
	assert_string_equal(builtin_trouble(stack_of(fabric)->sm) ?: "", "");
}

static inline void ignore(UNUSED void *owner)
{
}

/* Makes the subnet, with no manager yet. */
static inline void build(const char *shape, struct fabric_options options)
{
	(void)snprintf(options.topology, sizeof(options.topology), "%s", shape);
	assert_int_equal(loop_init(&loop), 0);
	fabric = &stack_create(&loop, &options, NULL)->fabric;
	subnet = fabric->subnet;
	home = &subnet->nodes[0].ports[1];
	assert_in_range(subnet->topology.node_count, 1, NODES_MAX);
}

static inline void manage(struct policy_options policy)
{
	struct sm_options options = sm_default_options();

	options.policy = policy;
	assert_int_equal(builtin_start(&stack_of(fabric)->sm, fabric, &options, ignore, NULL, NULL),
			 0);
	settle();
}

static inline void start(const char *shape, struct fabric_options options)
{
	build(shape, options);
	manage((struct policy_options){ 0 });
}

static inline void stop(void)
{

	stack_destroy(stack_of(fabric));
	loop_destroy(&loop);
}

static inline int build_small_tree(UNUSED void **state)
{
	build(SMALL_TREE, (struct fabric_options){ 0 });
	return 0;
}

static inline int start_small_tree(UNUSED void **state)
{
	start(SMALL_TREE, (struct fabric_options){ 0 });
	return 0;
}

static inline int stop_small_tree(UNUSED void **state)
{
	stop();
	return 0;
}

#define UNMANAGED_TEST(test)                                                                       \
	cmocka_unit_test_setup_teardown(test, build_small_tree, stop_small_tree)
#define MANAGED_TEST(test) cmocka_unit_test_setup_teardown(test, start_small_tree, stop_small_tree)

static inline struct subnet_port *end_port(uint32_t node)
{
	return subnet_end_port(&subnet->nodes[node].ports[1]);
}

static inline uint64_t guid_of(const struct subnet_port *port)
{
	return subnet_port_facts(port)->guid;
}

static inline void set_gid(struct writable_bytes record, struct field field,
			   const struct subnet_port *port)
{
	const union ibv_gid gid = gid_from_guid(port->gid_prefix, guid_of(port));

	field_set_bytes(record, field, gid.raw, sizeof(gid));
}

static inline void plug(struct subnet_port *port, bool plugged)
{
	subnet_port_plug(port, plugged);
	settle();
}

static inline void keep_response(UNUSED void *owner, const struct mad_datagram *datagram,
				 UNUSED const struct mad_request *request)
{
	static uint8_t kept[1 << 16];

	assert_in_range(datagram->mad.length, 0, sizeof(kept));
	response = (struct bytes){ memcpy(kept, datagram->mad.data, datagram->mad.length),
				   datagram->mad.length };
}

/* Sends a MAD to a LID, and returns the status of the response. */
static inline uint16_t ask_at(struct subnet_port *from, uint32_t lid, const uint8_t mad[MAD_SIZE])
{
	static const struct mad_client client = { .receive = keep_response };
	const uint8_t qpn = mad_class_is_subnet(mad[1]) ? SMI_QPN : GSI_QPN;
	const struct mad_registration wish = { .qpn = qpn, .rmpp_version = qpn, .client = &client };
	const struct mad_request request = { .to = { lid, qpn, GSI_QKEY },
					     .mad = { mad, MAD_SIZE },
					     .timeout_ms = 500 };
	struct mad_agent *agent;

	response.length = 0;
	assert_int_equal(mad_agent_register(mad_port_of_subnet(from), &wish, &agent), 0);
	assert_int_equal(mad_agent_send(agent, &request), 0);
	pass(NS_PER_S);
	mad_agent_unregister(agent);
	return response.length ? field_get16(response, MAD_STATUS) : NO_RESPONSE;
}

/* Sends a MAD to the port's master. */
static inline uint16_t ask(struct subnet_port *from, const uint8_t mad[MAD_SIZE])
{
	return ask_at(from, from->sm_lid, mad);
}

/* Sends a query with the SM_Key. */
static inline uint16_t ask_trusted(struct subnet_port *from, uint8_t mad[MAD_SIZE])
{
	field_set((struct writable_bytes){ mad, MAD_SIZE }, SA_SM_KEY, manager()->options.sm_key);
	return ask(from, mad);
}

/* Returns the query's record, for the caller to fill. */
static inline struct writable_bytes begin_query(uint8_t mad[MAD_SIZE], uint8_t method,
						uint16_t attribute, uint64_t mask)
{
	static uint32_t transaction;
	const struct writable_bytes to = { memset(mad, 0, MAD_SIZE), MAD_SIZE };

	field_set(to, MAD_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(to, MAD_CLASS, MAD_CLASS_SUBNET_ADMINISTRATION);
	field_set(to, MAD_CLASS_VERSION, SA_CLASS_VERSION);
	field_set(to, MAD_METHOD, method);
	field_set(to, MAD_TRANSACTION_ID, ++transaction);
	field_set(to, MAD_ATTRIBUTE, attribute);
	field_set(to, SA_COMPONENT_MASK, mask);
	return (struct writable_bytes){ mad + SA_HEADER_SIZE, SA_DATA_SIZE };
}

/* Counts the records in the response to a GetTable. */
static inline size_t record_count(void)
{
	const size_t stride = 8 * field_get(response, SA_ATTRIBUTE_OFFSET);

	return stride ? sa_data(response).length / stride : 0;
}

static inline struct bytes record_at(size_t index)
{
	return bytes_after(sa_data(response), index * 8 * field_get(response, SA_ATTRIBUTE_OFFSET));
}

/* Asks for all the records of a kind, and returns how many came. */
static inline size_t list(struct subnet_port *from, uint16_t attribute)
{
	uint8_t mad[MAD_SIZE];

	begin_query(mad, SA_METHOD_GET_TABLE, attribute, 0);
	assert_int_equal(ask(from, mad), 0);
	return record_count();
}

/* Begins a query for a path between two base LIDs, with any further components in `mask`. */
static inline struct writable_bytes begin_path(uint8_t mad[MAD_SIZE],
					       const struct subnet_port *from,
					       const struct subnet_port *to, uint64_t mask)
{
	const struct writable_bytes record =
		begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_PATH_RECORD,
			    mask | SA_COMPONENT(SA_PATH_SLID) | SA_COMPONENT(SA_PATH_DLID));

	field_set(record, SA_PATH_SLID, from->lid);
	field_set(record, SA_PATH_DLID, to->lid);
	return record;
}

/* Begins a port's full join or leave of the group ff12::NUMBER, in the default partition. */
static inline struct writable_bytes begin_member(uint8_t mad[MAD_SIZE], uint8_t method,
						 uint64_t mask, const struct subnet_port *port,
						 uint8_t number)
{
	const uint8_t mgid[GID_BYTES] = { 0xff, 0x12, [15] = number };
	const struct writable_bytes record =
		begin_query(mad, method, SA_ATTRIBUTE_MCMEMBER_RECORD, mask);

	field_set_bytes(record, SA_MEMBER_MGID, mgid, sizeof(mgid));
	set_gid(record, SA_MEMBER_PORT_GID, port);
	field_set(record, SA_MEMBER_PKEY, PKEY_DEFAULT);
	field_set(record, SA_MEMBER_JOIN_STATE, 1U << SA_JOIN_FULL);
	return record;
}

/* Joins the group ff12::NUMBER, which is made if need be. Returns its MLID. */
static inline uint32_t join_group(struct subnet_port *port, uint8_t number)
{
	uint8_t mad[MAD_SIZE];

	begin_member(mad, MAD_METHOD_SET, NEW_GROUP, port, number);
	assert_int_equal(ask(port, mad), 0);
	return field_get32(sa_data(response), SA_MEMBER_MLID);
}

static inline uint16_t leave_group(struct subnet_port *port, uint8_t number)
{
	uint8_t mad[MAD_SIZE];

	begin_member(mad, SA_METHOD_DELETE, MEMBERSHIP, port, number);
	return ask(port, mad);
}

/* Joins the first partition's broadcast group. */
static inline void join(struct subnet_port *port)
{
	size_t count;
	const struct policy_group *broadcast = policy_groups(manager(), &count);
	uint8_t mad[MAD_SIZE];

	field_set_bytes(begin_member(mad, MAD_METHOD_SET, MEMBERSHIP, port, 0), SA_MEMBER_MGID,
			broadcast->mgid, GID_BYTES);
	assert_int_equal(ask(port, mad), 0);
}

/* Returns why a packet does not get from one port to a LID, or DROP_NONE. */
static inline enum drop_reason drop_between(struct subnet_port *from, uint32_t lid, uint16_t pkey)
{
	return forward_walk(from, &(struct forward_header){ .dlid = lid, .pkey = pkey }, NULL, NULL)
		.drop;
}
