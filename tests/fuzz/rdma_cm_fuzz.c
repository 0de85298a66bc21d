/* rdma_cm's commands, with the CM's messages and the administrator's answers damaged, lost or
 * repeated on their way. */
#include "fuzz/fuzz.h"
#include "fuzz/site.h"
#include "fuzz/taps.h"
#include "mgmt/cm/internal.h"
#include "mgmt/mad/mad.h"
#include "mgmt/stack.h"
#include "proto/mad/cm.h"
#include "uapi/ucma/ucma.h"

#include <errno.h>
#include <ifaddrs.h>

#define CHANNELS 3
#define IDS 8
#define KEPT 4
#define PORT 7471
#define COMMAND(name) RDMA_USER_CM_CMD_##name

const struct fuzz_target fuzz_target = { 200, CHOICES_MAX_BYTES, NULL, choices_make_seeds };

typedef __typeof__(((struct ucma_command *)0)->in) command_body;

static struct site_file channels[CHANNELS];
static uint32_t kept_count;
static struct kept {
	struct gsi_datagram datagram;
	uint8_t mad[MAD_SIZE];
} kept[KEPT];

/* In place of libc's, so that the host's addresses do not count. */
int getifaddrs(UNUSED struct ifaddrs **all)
{
	errno = ENOSYS;
	return -1;
}

static void receive_damaged(struct kept message)
{
	message.datagram.mad = BYTES_OF(message.mad);
	if (take_flag())
		field_set((struct writable_bytes){ message.mad, MAD_SIZE }, MAD_ATTRIBUTE,
			  CM_ATTRIBUTE_REQ + take8() % 12U);
	tamper(message.mad + MAD_STATUS.offset / 8, MAD_SIZE - MAD_STATUS.offset / 8);
	cm_receive(stack_of(site.fabric)->cm, &message.datagram);
}

static void tap(void *cm, const struct gsi_datagram *datagram)
{
	struct kept *copy = &kept[kept_count++ % KEPT];

	copy->datagram = *datagram;
	memcpy(copy->mad, datagram->mad.data, MAD_SIZE);
	if (!tap_is_due())
		cm_receive(cm, datagram);
	else if (take8() % 4)
		receive_damaged(*copy);
}

static void repeat_message(void)
{
	if (kept_count)
		receive_damaged(kept[take8() % MIN(kept_count, KEPT)]);
}

/* That of a program, a wildcard or a group. Returns its size. */
static uint16_t put_address(void *to, size_t room, uint8_t choice)
{
	static const sa_family_t families[] = { AF_INET, AF_INET, AF_INET6, AF_IB };
	const sa_family_t family = families[choice / 4 % 4];
	const uint32_t program = choice % 2;
	const union ibv_gid group = { .raw = { 0xff, 0x12, [12] = 0xe0, [15] = 1 } };
	union ibv_gid gid = family == AF_INET ? gid_from_ipv4(site.processes[program].node->address)
					      : site_port(program)->gids[0].gid;

	if (choice & 2)
		gid = program ? group : (union ibv_gid){ 0 };

	union cma_address address = cma_address_from_gid(family, &gid);

	if (family == AF_IB) {
		address.ib.sib_pkey = PKEY_DEFAULT;
		address.ib.sib_sid = htobe64((uint64_t)RDMA_PS_IB << 16);
	}
	cma_address_set_port(&address, choice & 16 ? 0 : PORT);
	memcpy(to, &address, MIN(cma_address_size(&address), room));
	return (uint16_t)cma_address_size(&address);
}

#define PUT_ADDRESS(field, choice) put_address(&(field), sizeof(field), choice)

static struct rdma_ucm_conn_param parameters(uint8_t choice)
{
	return (struct rdma_ucm_conn_param){ .qp_num = HCA_RESERVED_QPNS + choice % 4U,
					     .private_data_len = choice,
					     .valid = choice != 1 };
}

/* For the commands that have no address for a response. */
static void describe_order(command_body *in, uint32_t number, uint32_t id, uint8_t choice)
{
	switch (number) {
	case COMMAND(BIND_IP):
		in->bind_ip = (struct rdma_ucm_bind_ip){ .id = id };
		PUT_ADDRESS(in->bind_ip.addr, choice);
		break;
	case COMMAND(BIND):
		in->bind = (struct rdma_ucm_bind){ .id = id };
		in->bind.addr_size = PUT_ADDRESS(in->bind.addr, choice);
		break;
	case COMMAND(RESOLVE_IP):
		in->resolve_ip = (struct rdma_ucm_resolve_ip){ .id = id, .timeout_ms = 10 };
		PUT_ADDRESS(in->resolve_ip.dst_addr, choice);
		break;
	case COMMAND(RESOLVE_ADDR):
		in->resolve_addr = (struct rdma_ucm_resolve_addr){ .id = id, .timeout_ms = 10 };
		in->resolve_addr.dst_size = PUT_ADDRESS(in->resolve_addr.dst_addr, choice);
		if (choice & 32)
			in->resolve_addr.src_size =
				PUT_ADDRESS(in->resolve_addr.src_addr, choice ^ 17);
		break;
	case COMMAND(CONNECT):
		in->connect = (struct rdma_ucm_connect){ parameters(choice), .id = id };
		break;
	case COMMAND(ACCEPT):
		in->accept = (struct rdma_ucm_accept){ 1, parameters(choice), .id = id };
		break;
	case COMMAND(SET_OPTION):
		in->set_option = (struct rdma_ucm_set_option){ .id = id,
							       .level = choice % 2U,
							       .optname = choice / 2U % 4 };
		break;
	case UCMA_CMD_WRITE_EVENT:
		in->write_event = (struct ucma_write_event){ .id = id, .event = choice % 32U };
		break;
	default:
		/* The others have the identifier and a number. */
		in->listen = (struct rdma_ucm_listen){ id, choice };
	}
}

static void describe(command_body *in, uint32_t number, uint32_t id, uint8_t choice)
{
	static const uint16_t spaces[] = { RDMA_PS_TCP, RDMA_PS_UDP, RDMA_PS_IPOIB, RDMA_PS_IB };

	switch (number) {
	case COMMAND(CREATE_ID):
		in->create_id =
			(struct rdma_ucm_create_id){ 1, ANSWER_ADDRESS, spaces[choice % 4],
						     (uint8_t)(IBV_QPT_RC + choice / 4 % 10) };
		break;
	case COMMAND(JOIN_IP_MCAST):
		in->join_ip_mcast = (struct rdma_ucm_join_ip_mcast){ ANSWER_ADDRESS, .id = id };
		PUT_ADDRESS(in->join_ip_mcast.addr, choice ^ 3);
		break;
	case COMMAND(JOIN_MCAST):
		in->join_mcast = (struct rdma_ucm_join_mcast){ ANSWER_ADDRESS, .id = id,
							       .join_flags = choice >> 7 };
		in->join_mcast.addr_size = PUT_ADDRESS(in->join_mcast.addr, choice ^ 3);
		break;
	case COMMAND(MIGRATE_ID):
		in->migrate_id =
			(struct rdma_ucm_migrate_id){ ANSWER_ADDRESS, id, channels[choice % 2].id };
		break;
	case COMMAND(DESTROY_ID):
	case COMMAND(LEAVE_MCAST):
	case COMMAND(QUERY):
	case COMMAND(QUERY_ROUTE):
	case COMMAND(INIT_QP_ATTR):
	case COMMAND(GET_EVENT):
		in->query = (struct rdma_ucm_query){ ANSWER_ADDRESS, id, choice % 8U };
		break;
	default:
		describe_order(in, number, id, choice);
	}
}

static void call(const struct site_file *channel, uint32_t number, uint32_t id, uint8_t choice,
		 bool tampers)
{
	struct {
		struct rdma_ucm_cmd_hdr header;
		command_body in;
	} command;
	struct ib_path_rec_data option = { IB_PATH_GMP | IB_PATH_PRIMARY | IB_PATH_BIDIRECTIONAL };
	size_t option_bytes = 0;

	memset(&command, 0, sizeof(command));
	command.header =
		(struct rdma_ucm_cmd_hdr){ number, sizeof(command.in), sizeof(site.answer) };
	describe(&command.in, number, id, choice);
	if (tampers)
		tamper(&command, sizeof(command));
	if (number == COMMAND(SET_OPTION)) {
		option_bytes = choice % 2 ? sizeof(option) : choice & 8 ? 1 : sizeof(int);
		tamper(&option, option_bytes);
	}
	site_file_write(channel, BYTES_OF(command),
			(struct bytes){ (const uint8_t *)&option, option_bytes });
	tap_builtin_agents();
}

static void give_command(void)
{
	const uint32_t id = take8() % IDS, number = take8() % UCMA_COMMANDS;
	const struct cma_id *found = pool_find(&stack_of(site.fabric)->cma->ids, id);
	const uint8_t manner = take8();
	const struct site_file *channel = &channels[manner % CHANNELS];

	for (size_t i = 0; found && manner < 0xc0 && i < CHANNELS; i++)
		if (container_of(found, struct user_id, id)->channel->file.id == channels[i].id)
			channel = &channels[i];
	call(channel, number, id, take8(), true);
	if (manner & 4)
		site_wait_ns(100 * NS_PER_US);
}

/* Returns the first word of the last response, or of the event that follows it. */
static uint32_t advance(const struct site_file *channel, uint32_t number, uint32_t id,
			uint8_t choice)
{
	struct rdma_ucm_event_resp event;

	call(channel, number, id, choice, false);
	site_wait_ns(100 * NS_PER_US);
	memcpy(&event, site.answer, sizeof(event));
	return number == COMMAND(GET_EVENT) ? event.id : (uint32_t)event.uid;
}

/* Takes a new client and a new listener a chosen part of the way to a connection.
 * The client may join a group too. */
static void start_connection(void)
{
	const struct site_file *client = &channels[0], *server = &channels[CHANNELS - 1];
	const uint8_t space = take8(), address = (take8() & 0x2c) | 1, stages = take8() % 8;
	const uint32_t listener = advance(server, COMMAND(CREATE_ID), 0, space);
	const uint32_t id = advance(client, COMMAND(CREATE_ID), 0, space);

	advance(server, COMMAND(BIND), listener, space & 0x80 ? address ^ 3 : address);
	advance(server, COMMAND(LISTEN), listener, 2);
	advance(client, COMMAND(RESOLVE_ADDR), id, address);
	if (space & 4)
		advance(client, COMMAND(JOIN_MCAST), id, (address & 0x0c) | (space & 0x80));
	if (stages > 0)
		advance(client, COMMAND(RESOLVE_ROUTE), id, 10);
	if (stages > 1)
		advance(client, COMMAND(CONNECT), id, (uint8_t)(id * 2));
	if (stages > 2)
		advance(server, COMMAND(ACCEPT), advance(server, COMMAND(GET_EVENT), 0, 0),
			(uint8_t)(id * 2));
	if (stages > 3)
		advance(client, COMMAND(ACCEPT), id, 1);
}

static void open_channel(size_t index)
{
	site_file_open(&channels[index], index == CHANNELS - 1, "rdma_cm");
}

static void reopen_channel(void)
{
	const size_t index = take8() % CHANNELS;

	site_file_close(&channels[index]);
	open_channel(index);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const char *const fabrics[] = { "", SUBNET, "ports=2 gids=pairs,ipv6-first", "",
					       (SUBNET "link-layer=opa first-lid=0x10000") };
	static fuzz_step *const steps[] = {
		give_command, give_command,	give_command,	  give_command,
		give_command, start_connection, start_connection, repeat_message,
		aim_tap,      reopen_channel,	site_wait,	  site_disturb,
	};

	choices_begin(data, size);
	site_open(CHOOSE(fabrics));
	taps_reset();
	kept_count = 0;
	gsi_set_handler(site.fabric, MAD_CLASS_CM, tap, stack_of(site.fabric)->cm);
	for (size_t index = 0; index < CHANNELS; index++)
		open_channel(index);
	choices_run(steps, ARRAY_SIZE(steps));
	for (size_t index = 0; index < CHANNELS; index++)
		site_file_close(&channels[index]);
	site_close();
	return 0;
}
