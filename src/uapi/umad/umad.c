#include "uapi/umad/umad.h"

#include "core/registry.h"
#include "uapi/umad/umad_file.h"
#include "uapi/umad/units.h"

#include <errno.h>

static struct umad_file *umad_of(struct ufile *file)
{
	return container_of(file, struct umad_file, file);
}

/* Both forms of the request begin with the id, which is stored at `address`. */
static int add_agent(struct umad_file *file, const struct ib_user_mad_reg_req2 *request,
		     struct call *call, uint64_t address)
{
	uint32_t id = 0;

	if (request->qpn > GSI_QPN)
		return -EINVAL;
	if (request->flags & ~(uint32_t)IB_USER_MAD_REG_FLAGS_CAP)
		return call_put(call, address + offsetof(struct ib_user_mad_reg_req2, flags),
				&(uint32_t){ IB_USER_MAD_REG_FLAGS_CAP }, sizeof(uint32_t))
			       ?: -EINVAL;
	while (id < UMAD_MAX_AGENTS && file->slots[id].agent)
		id++;
	if (id == UMAD_MAX_AGENTS)
		return -ENOMEM;
	if (request->mgmt_class && request->oui > MAD_OUI_MAX)
		return -EINVAL;

	struct umad_slot *slot = &file->slots[id];
	const struct mad_registration registration = {
		.qpn = (uint8_t)request->qpn,
		.class = request->mgmt_class,
		.class_version = request->mgmt_class_version,
		.rmpp_version = request->rmpp_version,
		.does_own_rmpp = request->flags & IB_USER_MAD_USER_RMPP,
		.oui = request->oui,
		.methods = { request->method_mask[0], request->method_mask[1] },
		.client = &umad_client,
		.owner = slot,
	};
	struct mad_agent *agent;
	const int status = mad_agent_register(
		mad_port_of_device(file->file.device, file->port->number), &registration, &agent);

	if (status)
		return status;
	*slot = (struct umad_slot){ file, agent, registration.qpn };
	file->header_settled = true;
	return call_put(call, address, &id, sizeof(id));
}

static int register_agent(struct umad_file *file, struct call *call, uint64_t address)
{
	struct ib_user_mad_reg_req old;

	if (call->extra_bytes != sizeof(old))
		return -EINVAL;
	memcpy(&old, call->extra, sizeof(old));

	const struct ib_user_mad_reg_req2 request = {
		.qpn = old.qpn,
		.mgmt_class = old.mgmt_class,
		.mgmt_class_version = old.mgmt_class_version,
		.method_mask = { old.method_mask[0], old.method_mask[1] },
		.oui = (uint32_t)(old.oui[0] << 16 | old.oui[1] << 8 | old.oui[2]),
		.rmpp_version = old.rmpp_version,
	};

	return add_agent(file, &request, call, address);
}

static int register_agent2(struct umad_file *file, struct call *call, uint64_t address)
{
	struct ib_user_mad_reg_req2 request;
	const bool is_first = !file->header_settled;

	if (call->extra_bytes != sizeof(request))
		return -EINVAL;
	memcpy(&request, call->extra, sizeof(request));

	const int status = add_agent(file, &request, call, address);

	if (!status && is_first)
		file->header_bytes = sizeof(struct ib_user_mad_hdr);
	return status;
}

static int unregister_agent(struct umad_file *file, const struct call *call)
{
	uint32_t id;

	if (call->extra_bytes != sizeof(id))
		return -EINVAL;
	memcpy(&id, call->extra, sizeof(id));
	if (id >= UMAD_MAX_AGENTS || !file->slots[id].agent)
		return -EINVAL;
	mad_agent_unregister(file->slots[id].agent);
	file->slots[id].agent = NULL;
	return 0;
}

static int enable_pkey(struct umad_file *file)
{
	if (file->header_settled)
		return -EINVAL;
	file->header_bytes = sizeof(struct ib_user_mad_hdr);
	return 0;
}

static int give_terms(const struct umad_file *file, struct call *call, uint64_t address)
{
	struct umad_terms terms;

	memset(&terms, 0, sizeof(terms));
	terms.header_bytes = file->header_bytes;
	terms.pkey_count = file->port->pkey_count;
	terms.datagram_bytes = file->is_opa ? OPA_MAD_SIZE : MAD_SIZE;
	terms.port = file->port->number;
	terms.needs_grh = port_is_roce(file->port);
	for (uint32_t id = 0; id < UMAD_MAX_AGENTS; id++) {
		const uint32_t bit = file->slots[id].agent ? UINT32_C(1) << id : 0;

		terms.agents |= bit;
		terms.subnet_agents |= file->slots[id].qpn == SMI_QPN ? bit : 0;
	}
	return call_put(call, address, &terms, sizeof(terms));
}

static int execute(struct ufile *ufile, struct call *call)
{
	struct umad_file *file = umad_of(ufile);
	struct umad_command command;

	if (call->in_bytes != sizeof(command))
		return -EINVAL;
	memcpy(&command, call->in, sizeof(command));
	/* A call must not overtake the writes before it. */
	mailbox_collect(&file->mailbox);
	switch (command.operation) {
	case UMAD_REGISTER:
		return register_agent(file, call, command.address);
	case UMAD_REGISTER2:
		return register_agent2(file, call, command.address);
	case UMAD_UNREGISTER:
		return unregister_agent(file, call);
	case UMAD_ENABLE_PKEY:
		return enable_pkey(file);
	case UMAD_GET_TERMS:
		return give_terms(file, call, command.address);
	case UMAD_WRITE_PIECE:
		return umad_write_piece(file, &command,
					(struct bytes){ call->extra, call->extra_bytes });
	case UMAD_READ_PIECE:
		return mailbox_read_piece(&file->mailbox, &command, call);
	default:
		return -EINVAL;
	}
}

static void written(struct mailbox *mailbox, struct bytes record)
{
	umad_send(container_of(mailbox, struct umad_file, mailbox), record);
}

static int open_umad(struct ufile *ufile, uint32_t unit)
{
	struct umad_file *file = umad_of(ufile);

	file->port = umad_unit_port(ufile->node, unit, &ufile->device);
	if (!file->port)
		return -ENXIO;
	file->header_bytes = sizeof(struct ib_user_mad_hdr_old);
	file->is_opa = mad_port_is_opa(mad_port_of_device(ufile->device, file->port->number));
	list_init(&file->uploads);

	const int fd = mailbox_open(&file->mailbox, ufile->node->fabric->registry->loop, written);

	ufile->our_end = file->mailbox.watch.fd;
	return fd;
}

static int close_umad(struct ufile *ufile)
{
	struct umad_file *file = umad_of(ufile);

	mailbox_collect(&file->mailbox);
	for (size_t id = 0; id < UMAD_MAX_AGENTS; id++)
		mad_agent_unregister(file->slots[id].agent);
	umad_drop_uploads(file);
	mailbox_close(&file->mailbox);
	return 0;
}

const struct ufile_ops umad_ops = { .name = "umad",
				    .bytes = sizeof(struct umad_file),
				    .open = open_umad,
				    .write = execute,
				    .close = close_umad };
