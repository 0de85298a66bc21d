/* Management datagrams to the subnet and performance agents, RMPP, and umad's commands. */
#include "fuzz/fuzz.h"
#include "fuzz/umad_user.h"
#include "net/subnet/forward.h"
#include "proto/mad/directed.h"
#include "proto/mad/mad.h"
#include "proto/mad/smp.h"
#include "proto/service/mgmt_abi.h"
#include "service/control/commands.h"

const struct fuzz_target fuzz_target = { 200, CHOICES_MAX_BYTES, NULL, choices_make_seeds };

static uint32_t take_modifier(void)
{
	const uint8_t choice = take8();
	/* Omni-Path counts ports or blocks in the top byte. */
	const uint32_t count = site_port(0)->traits.has_wide_lids ? 1U << 24 : 0;

	return choice >= 0xc0 ? take32()
			      : choice % 4U | (choice & 4U) << 14 | (choice & 8 ? 0 : count);
}

/* Reads an attribute, and may write it back with changes. */
static void get_and_set(struct mad *mad)
{
	struct umad_user *user = take_umad_user();

	if (umad_user_send(user, mad) && user->received.length <= mad->length) {
		const size_t start = (size_t)(mad_attribute(mad).data - mad->data);

		memcpy(mad->data + start, user->received.data + start,
		       mad->length > MAD_SIZE ? mad->length - start : mad_attribute(mad).length);
	}
	if (take8() % 4 == 0)
		return;
	field_set(MAD_ROOM(mad), MAD_METHOD, take_near(MAD_METHOD_SET));
	field_set(MAD_ROOM(mad), SMP_M_KEY, field_get(MAD_BYTES(mad), SMP_M_KEY) ^ take_near(0));
	tamper(mad_attribute(mad).data, take_rarely() ? 512 : mad_attribute(mad).length);
	umad_user_send(user, mad);
}

static void ask_subnet_agent(void)
{
	static const uint16_t attributes[] = {
		0x15, 0x15, 0x15, 0x12, 0x19, 0x1b, 0x16, 0x17, 0x18,	0x1a,	0x14,
		0x11, 0x10, 0x02, 0x01, 0x20, 0x30, 0x31, 0x32, 0x33,	0x80,	0x81,
		0x82, 0x83, 0x84, 0x85, 0x87, 0x88, 0x89, 0x8a, 0xff21, 0xff22, 0xff90,
	};
	const bool is_directed = take_flag();
	const uint16_t attribute = CHOOSE(attributes);
	struct mad mad;

	mad_begin(&mad, is_directed ? MAD_CLASS_SUBNET_DIRECTED : MAD_CLASS_SUBNET, MAD_METHOD_GET,
		  attribute, take_lid());
	field_set(MAD_ROOM(&mad), MAD_MODIFIER, take_modifier());
	if (is_directed) {
		const uint8_t hops = take8() % 4;
		const struct writable_bytes path =
			field_writable(MAD_ROOM(&mad), site_port(0)->traits.has_wide_lids
							       ? OPA_DIRECTED_INITIAL_PATH
							       : DIRECTED_INITIAL_PATH);

		field_set(MAD_ROOM(&mad), DIRECTED_HOP_COUNT, hops);
		for (uint8_t hop = 1; hop <= hops; hop++)
			path.data[hop] = hop == 1 ? 1 : take8() % 5;
	}
	if (take_rarely())
		tamper(mad_attribute(&mad).data, mad_attribute(&mad).length);
	get_and_set(&mad);
}

static void ask_performance_agent(void)
{
	static const uint16_t attributes[] = { 0x01, 0x12, 0x1d, 0x40, 0x41, 0x42, 0x43, 0x44 };
	const uint16_t attribute = (uint16_t)take_near(CHOOSE(attributes));
	struct mad mad;

	mad_begin(&mad, MAD_CLASS_PERFORMANCE, MAD_METHOD_GET, attribute, take_lid());
	field_set(MAD_ROOM(&mad), MAD_MODIFIER, take_modifier());

	const struct writable_bytes data = mad_attribute(&mad);

	/* Each form of the request chooses its ports in one of these bytes. */
	data.data[0] = data.data[1] = data.data[31] = take8() % 4;
	tamper(data.data, data.length);
	get_and_set(&mad);
}

/* The layer cuts a long message into segments, but for the class whose agent does that itself. */
static void send_rmpp(void)
{
	struct umad_user *user = take_umad_user();
	const uint8_t flags = take8();
	struct mad mad;

	mad_begin(&mad, flags & 1 ? CLASS_WITH_RMPP : CLASS_WITH_OWN_RMPP,
		  flags & 2 ? MAD_METHOD_GET : MAD_METHOD_SEND, 1,
		  site_port(!user->file.program)->lid);
	field_set(MAD_ROOM(&mad), RMPP_VERSION, RMPP_VERSION_1);
	field_set(MAD_ROOM(&mad), RMPP_TYPE, RMPP_TYPE_DATA);
	field_set(MAD_ROOM(&mad), RMPP_ACTIVE, 1);
	if (flags & 1) {
		mad.length = RMPP_HEADERS_SIZE + take8() * 15U;
	} else {
		field_set(MAD_ROOM(&mad), RMPP_FIRST, flags >> 2);
		field_set(MAD_ROOM(&mad), RMPP_LAST, flags >> 3);
		field_set(MAD_ROOM(&mad), RMPP_SEGMENT, take_near(flags & 4 ? 1 : take8() % 4));
		field_set(MAD_ROOM(&mad), RMPP_LENGTH_OR_WINDOW, take_near(take8() * 4U));
	}
	tamper(mad.data + MAD_HEADER_SIZE, RMPP_HEADERS_SIZE - MAD_HEADER_SIZE);
	mad.is_raw = !(flags & 1);
	/* Hand-made segments then meet the layer's reassembly. */
	if (flags & 0x10)
		field_set(MAD_ROOM(&mad), MAD_CLASS, CLASS_WITH_RMPP);
	umad_user_send(user, &mad);
}

static void give_command(void)
{
	static const size_t sizes[] = { 0, sizeof(uint32_t), sizeof(struct ib_user_mad_reg_req),
					sizeof(struct ib_user_mad_reg_req2), UMAD_RECORD_MAX };
	struct umad_command command = { take8() % (ISSM_QUEUE + 1), .address = ANSWER_ADDRESS,
					.length = take8() * 4U };
	uint8_t extra[UMAD_RECORD_MAX] = { take8() % 8 };
	const size_t bytes = CHOOSE(sizes);

	tamper(&command, sizeof(command));
	tamper(extra, bytes);
	site_file_write(&take_umad_user()->file, BYTES_OF(command), (struct bytes){ extra, bytes });
}

/* What a Set has stored must be safe to obey. */
static void walk_routes(void)
{
	const struct subnet *subnet = site.fabric->subnet;
	struct forward_header header = { .pkey = PKEY_DEFAULT, .sl = take8() % 16 };
	struct hop hops[TOPOLOGY_MAX_PORTS + 1];

	header.payload_bytes = take8() * 16U;
	for (uint32_t from = 0; from < subnet->topology.node_count; from++) {
		struct subnet_node *node = &subnet->nodes[from];

		for (uint32_t to = 0; to < subnet->topology.node_count; to++) {
			header.dlid = subnet_end_port(&subnet->nodes[to].ports[1])->lid;

			const struct walk walk =
				forward_walk(subnet_end_port(&node->ports[1]), &header, NULL, NULL);

			assert(!walk.drop != !walk.arrived);
		}
		header.dlid = subnet_has_wide_lids(subnet) ? LID_WIDE_MULTICAST_FIRST
							   : LID_MULTICAST_FIRST;
		if (node->kind == NODE_SWITCH)
			forward_multicast(&node->ports[1], &header, hops);
	}
}

static void dump(void)
{
	json_decref(dump_subnet(site.fabric->subnet, take_flag()));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const fabrics[] = {
		SUBNET,
		SUBNET "link-layer=opa",
		SUBNET "sm=none",
		SUBNET "link-layer=opa sm=none",
		SUBNET "forwarding=random",
		SUBNET "path=packet adaptive-routing lmc=1",
		SUBNET "link-layer=opa path=packet adaptive-routing",
		SUBNET "m-key=1",
	};
	static fuzz_step *const steps[] = {
		ask_subnet_agent,
		ask_subnet_agent,
		ask_subnet_agent,
		ask_subnet_agent,
		ask_subnet_agent,
		ask_performance_agent,
		send_rmpp,
		umad_user_respond,
		give_command,
		walk_routes,
		site_wait,
		site_disturb,
		dump,
	};

	choices_begin(data, size);
	site_open(CHOOSE(fabrics));
	umad_users_open();
	choices_run(steps, ARRAY_SIZE(steps));
	walk_routes();
	umad_users_close();
	site_close();
	return 0;
}
