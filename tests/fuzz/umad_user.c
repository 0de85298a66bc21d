#include "fuzz/umad_user.h"

#include "mgmt/mad/mad.h"
#include "proto/mad/directed.h"
#include "proto/mad/mad.h"
#include "proto/mad/sa.h"
#include "proto/mad/smp.h"
#include "proto/service/mgmt_abi.h"

#include <stdlib.h>
#include <sys/socket.h>

#define PIECE_BYTES 1000

struct umad_user umad_users[SITE_PROGRAMS];

/* An agent's id is its place here. */
static const uint8_t classes[] = { MAD_CLASS_SUBNET_DIRECTED, MAD_CLASS_SUBNET,
				   MAD_CLASS_PERFORMANCE,     MAD_CLASS_SUBNET_ADMINISTRATION,
				   CLASS_WITH_RMPP,	      CLASS_WITH_OWN_RMPP };

static bool is_opa(uint8_t class)
{
	return site_port(0)->traits.has_wide_lids &&
	       (mad_class_is_subnet(class) || class == MAD_CLASS_PERFORMANCE);
}

static uint8_t version_of(uint8_t class)
{
	if (is_opa(class))
		return OPA_CLASS_VERSION;
	return class == MAD_CLASS_SUBNET_ADMINISTRATION ? SA_CLASS_VERSION : 1;
}

static int call(const struct umad_user *user, struct umad_command command, struct bytes extra)
{
	command.address = ANSWER_ADDRESS;
	return site_file_write(&user->file, BYTES_OF(command), extra);
}

/* The first program shares its port with the manager, and leaves it the requests. */
void umad_users_open(void)
{
	for (uint32_t program = 0; program < SITE_PROGRAMS; program++) {
		struct umad_user *user = &umad_users[program];

		user->received.length = 0;
		if (site_file_open(&user->file, program, "umad0"))
			abort();
		for (size_t i = 0; i < ARRAY_SIZE(classes); i++) {
			const struct ib_user_mad_reg_req2 request = {
				.qpn = !mad_class_is_subnet(classes[i]),
				.mgmt_class = classes[i],
				.mgmt_class_version = version_of(classes[i]),
				.flags = classes[i] == CLASS_WITH_OWN_RMPP ? IB_USER_MAD_USER_RMPP
									   : 0,
				.method_mask = { program || mad_class_has_oui(classes[i]) ? 0xff
											  : 0 },
				.oui = 1,
				.rmpp_version = rmpp_data_offset(classes[i]) != 0,
			};

			call(user, (struct umad_command){ UMAD_REGISTER2 }, BYTES_OF(request));
		}
	}
}

void umad_users_close(void)
{
	for (uint32_t program = 0; program < SITE_PROGRAMS; program++)
		site_file_close(&umad_users[program].file);
}

void mad_begin(struct mad *mad, uint8_t class, uint8_t method, uint16_t attribute, uint32_t lid)
{
	*mad = (struct mad){ lid, is_opa(class) ? OPA_MAD_SIZE : MAD_SIZE };

	const struct writable_bytes to = MAD_ROOM(mad);

	field_set(to, MAD_BASE_VERSION, is_opa(class) ? MAD_BASE_VERSION_OPA : MAD_BASE_VERSION_IB);
	field_set(to, MAD_CLASS, class);
	field_set(to, MAD_CLASS_VERSION, version_of(class));
	field_set(to, MAD_METHOD, method);
	field_set(to, MAD_TRANSACTION_ID, take8());
	field_set(to, MAD_ATTRIBUTE, attribute);
	if (mad_class_has_oui(class))
		field_set(to, VENDOR_OUI, 1);
	if (class != MAD_CLASS_SUBNET_DIRECTED)
		return;
	mad->lid = LID_PERMISSIVE;
	field_set(to, is_opa(class) ? OPA_DIRECTED_SLID : DIRECTED_SLID, UINT32_MAX);
	field_set(to, is_opa(class) ? OPA_DIRECTED_DLID : DIRECTED_DLID, UINT32_MAX);
}

struct writable_bytes mad_attribute(struct mad *mad)
{
	const uint8_t class = field_get8(MAD_BYTES(mad), MAD_CLASS);
	size_t offset = rmpp_data_offset(class) ?: SMP_DATA_OFFSET;

	if (is_opa(class))
		offset = mad_class_is_subnet(class) ? opa_smp_data_offset(MAD_BYTES(mad))
						    : MAD_HEADER_SIZE;
	else if (mad_class_is_subnet(class))
		return smp_writable_data(mad->data);
	return (struct writable_bytes){ mad->data + offset, MAD_SIZE - offset };
}

struct record {
	struct ib_user_mad_hdr header;
	uint8_t mad[UMAD_USER_MAD_BYTES];
};

bool umad_user_receive(struct umad_user *user)
{
	struct record record;
	bool got_any = false;
	ssize_t bytes;

	while ((bytes = recv(user->file.fds.fd[0], &record, sizeof(record), MSG_DONTWAIT)) >
	       (ssize_t)sizeof(record.header)) {
		struct umad_command rest = { UMAD_READ_PIECE, .length = record.header.length };

		got_any = true;
		user->received = (struct mad){ be16toh(record.header.lid),
					       (size_t)bytes - sizeof(record.header) };
		memcpy(user->received.data, record.mad, user->received.length);
		while (rest.length > (uint64_t)bytes && rest.offset < rest.length &&
		       call(user, rest, NO_BYTES) == 0)
			rest.offset += UMAD_PIECE_BYTES;
	}
	return got_any;
}

static void write_in_pieces(const struct umad_user *user, struct bytes record)
{
	struct umad_command command = { UMAD_WRITE_PIECE, .length = record.length };
	const size_t most =
		record.length > OPA_MAD_SIZE + PIECE_BYTES ? PIECE_BYTES : record.length;

	for (; command.offset < record.length; command.offset += most)
		call(user, command,
		     (struct bytes){ record.data + command.offset,
				     MIN(most, record.length - command.offset) });
}

bool umad_user_send(struct umad_user *user, const struct mad *mad)
{
	const uint8_t class = field_get8(MAD_BYTES(mad), MAD_CLASS);
	const uint8_t *place =
		memchr(classes, mad->is_raw ? CLASS_WITH_OWN_RMPP : class, sizeof(classes))
			?: classes;
	const uint8_t manner = take8();
	struct record record = { { .id = (uint32_t)(place - classes),
				   .timeout_ms = mad_is_response(MAD_BYTES(mad)) ? 0 : 5,
				   .retries = manner % 2,
				   .qpn = htobe32(!mad_class_is_subnet(class)),
				   .lid = htobe16((uint16_t)mad->lid),
				   .pkey_index = site_port(0)->traits.has_wide_lids } };
	size_t bytes = sizeof(record.header) + mad->length;

	memcpy(record.mad, mad->data, mad->length);
	if (manner >= 0xc0) {
		tamper(&record.header, sizeof(record.header));
		tamper(record.mad, manner & 4 ? MAD_SIZE : RMPP_HEADERS_SIZE);
		bytes = take_size(bytes, sizeof(record));
	}
	if (manner & 2 && bytes <= UMAD_RECORD_MAX) {
		send(user->file.fds.fd[0], &record, bytes, MSG_DONTWAIT);
		site_turn();
	} else {
		write_in_pieces(user, (struct bytes){ (const uint8_t *)&record, bytes });
	}
	site_wait_ns(100 * NS_PER_US);
	umad_user_receive(&umad_users[!user->file.program]);
	return umad_user_receive(user);
}

uint32_t take_lid(void)
{
	const struct subnet *subnet = site.fabric->subnet;
	struct subnet_node *node = &subnet->nodes[take8() % subnet->topology.node_count];

	return (uint32_t)take_near(subnet_end_port(&node->ports[1])->lid);
}

struct umad_user *take_umad_user(void)
{
	return &CHOOSE(umad_users);
}

void umad_user_respond(void)
{
	struct umad_user *user = take_umad_user();

	umad_user_receive(user);
	umad_user_answer(user);
}

void umad_user_answer(struct umad_user *user)
{
	struct mad mad = user->received;

	if (mad.length < MAD_HEADER_SIZE)
		return;
	mad.length = MAX(mad.length, MAD_SIZE);
	mad.data[MAD_METHOD.offset / 8] ^= MAD_METHOD_RESPONSE_BIT;
	if (field_get(MAD_BYTES(&mad), MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED)
		field_set(MAD_ROOM(&mad), DIRECTED_RETURNING, 1);
	if (rmpp_is_active(MAD_BYTES(&mad))) {
		field_set(MAD_ROOM(&mad), RMPP_TYPE, take_near(RMPP_TYPE_ACK));
		field_set(MAD_ROOM(&mad), RMPP_LENGTH_OR_WINDOW, take8());
	}
	tamper(mad_attribute(&mad).data, mad_attribute(&mad).length);
	umad_user_send(user, &mad);
}
