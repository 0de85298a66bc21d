/* The commands that open and describe a device, and those for its PDs, regions and memory windows.
 */
#include "core/region.h"
#include "core/registry.h"
#include "datapath/registration.h"
#include "proto/service/uverbs_abi.h"
#include "topology/topology.h"
#include "uapi/properties.h"
#include "uapi/uverbs/command.h"

#include <errno.h>
#include <unistd.h>

int uverbs_open_context(struct command *command)
{
	struct uverbs_file *file = command->file;
	const int fd =
		ucontext_open(file->file.device, file->file.id, command->call->pid, &file->context);

	if (fd < 0)
		return fd;
	file->events_fd = fd;
	context_chaos_init(&file->context->chaos,
			   process_chaos_salt(file->file.device->registry, command->call->process));
	command->context = file->context;

	const int status = DRIVER_CALL(command, context);

	/* A provider may try again, and ask for less. With no resources, closing takes one step. */
	if (status) {
		ucontext_close(file->context);
		close(fd);
		file->events_fd = -1;
		file->context = command->context = NULL;
	}
	return status;
}

int uverbs_give_events(struct command *command, uint64_t address)
{
	const int fd = command->file->events_fd < 0
			       ? event_pipe_add_reader(&command->context->events)
			       : command->file->events_fd;

	if (fd < 0)
		return fd;
	call_give_fd(command->call, fd, FD_ASYNC_EVENTS, 0, address);
	command->file->events_fd = -1;
	return 0;
}

int uverbs_get_context(struct command *command)
{
	const struct ib_uverbs_get_context_resp response = {
		.num_comp_vectors = device_comp_vectors(command->file->file.device)
	};
	const uint64_t fd_address =
		command->out.address + offsetof(struct ib_uverbs_get_context_resp, async_fd);
	const int status = uverbs_open_context(command) ?: uverbs_give_events(command, fd_address);

	return status ?: command_respond(command, &response, sizeof(response));
}

static uint32_t offered_groups(const struct device *device)
{
	return device_adapter(device)->lacks_multicast ? 0 : device_limit(device, LIMIT_GROUPS);
}

static struct ib_uverbs_query_device_resp describe(const struct device *device)
{
	const struct device_identity *identity = &device->identity;
	const struct card *card = device_adapter(device)->card;

	return (struct ib_uverbs_query_device_resp){
		.node_guid = htobe64(identity->guid),
		.sys_image_guid = htobe64(identity->system_guid),
		.max_mr_size = limit_value(&identity->limits, LIMIT_REGION_BYTES),
		.page_size_cap = card ? card->page_sizes : HCA_PAGE_SIZES,
		.vendor_id = identity->vendor_id,
		.vendor_part_id = identity->part_id,
		.fw_ver = device_firmware(device),
		.hw_ver = identity->hardware_version,
		.max_qp = device->pools[RESOURCE_QP].numbers.count,
		.max_qp_wr = device_limit(device, LIMIT_QP_WR),
		.device_cap_flags = (uint32_t)device_capabilities(device),
		.max_sge = device_limit(device, LIMIT_SGE),
		.max_sge_rd = device_limit(device, LIMIT_SGE),
		.max_cq = device->pools[RESOURCE_CQ].numbers.count,
		.max_cqe = device_limit(device, LIMIT_CQE),
		.max_mr = device->pools[RESOURCE_MR].numbers.count,
		.max_pd = device->pools[RESOURCE_PD].numbers.count,
		.max_qp_rd_atom = device_limit(device, LIMIT_RESPONDER_DEPTH),
		.max_res_rd_atom = HCA_RESPONDER_UNIT << HCA_RESPONDER_ORDER,
		.max_qp_init_rd_atom = device_limit(device, LIMIT_REQUESTER_DEPTH),
		.atomic_cap = IBV_ATOMIC_HCA,
		.max_mw = device->pools[RESOURCE_MW].numbers.count,
		.max_mcast_grp = offered_groups(device),
		.max_mcast_qp_attach = device_limit(device, LIMIT_GROUP_MEMBERS),
		.max_total_mcast_qp_attach =
			offered_groups(device) * device_limit(device, LIMIT_GROUP_MEMBERS),
		.max_ah = device->pools[RESOURCE_AH].numbers.count,
		.max_srq = device->pools[RESOURCE_SRQ].numbers.count,
		.max_srq_wr = device_limit(device, LIMIT_SRQ_WR),
		.max_srq_sge = device_limit(device, LIMIT_SRQ_SGE),
		.max_pkeys = device->hca->ports[0].pkey_count,
		.local_ca_ack_delay = HCA_ACK_DELAY,
		.phys_port_cnt = identity->port_count,
	};
}

static struct ib_uverbs_odp_caps describe_paging(const struct device *device)
{
	if (!device_adapter(device)->pages_on_demand)
		return (struct ib_uverbs_odp_caps){ 0 };
	return (struct ib_uverbs_odp_caps){
		.general_caps = IBV_ODP_SUPPORT | IBV_ODP_SUPPORT_IMPLICIT,
		.per_transport_caps = { .rc_odp_caps = ON_DEMAND_RELIABLE,
					.uc_odp_caps = ON_DEMAND_UNRELIABLE,
					.ud_odp_caps = ON_DEMAND_DATAGRAM },
	};
}

/* The plain response is the start of the extended one. */
int uverbs_query_device(struct command *command)
{
	const struct ib_uverbs_ex_query_device *in = command->in;
	const struct device *device = command->context->device;
	const struct adapter *adapter = device_adapter(device);
	const struct ib_uverbs_ex_query_device_resp response = {
		.base = describe(device),
		.response_length = command_response_length(command, sizeof(response)),
		.odp_caps = describe_paging(device),
		.xrc_odp_caps =
			adapter->pages_on_demand && adapter_has_qp_type(adapter, IBV_QPT_XRC_RECV)
				? ON_DEMAND_RELIABLE & ~(uint32_t)IBV_ODP_SUPPORT_RECV
				: 0,
		.timestamp_mask = adapter->clock_khz ? INT64_MAX : 0,
		.hca_core_clock = adapter->clock_khz,
		.cq_moderation_caps = { adapter->longest_moderation_us ? UINT16_MAX : 0,
					.max_cq_moderation_period =
						adapter->longest_moderation_us },
		.device_cap_flags_ex = device_capabilities(device),
		.max_dm_size = device_adapter(device)->memory_bytes,
	};

	if (command->extended && (in->comp_mask || in->reserved))
		return -EINVAL;
	return command_respond(command, &response, sizeof(response))
		       ?: DRIVER_CALL(command, device);
}

struct ib_uverbs_query_port_resp uverbs_describe_port(const struct device *device,
						      const struct port *port)
{
	return (struct ib_uverbs_query_port_resp){
		.port_cap_flags = port->cap_flags,
		.max_msg_sz = adapter_max_message(device_adapter(device)),
		.bad_pkey_cntr = port->bad_pkeys,
		.qkey_viol_cntr = port->bad_qkeys,
		.gid_tbl_len = port->gid_count,
		.pkey_tbl_len = port->pkey_count,
		.lid = port_verbs_lid(port, port->lid),
		.sm_lid = port_verbs_lid(port, port->sm_lid),
		.state = (uint8_t)port->state,
		.max_mtu = (uint8_t)port->max_mtu,
		.active_mtu = (uint8_t)port->active_mtu,
		.lmc = port->lmc,
		.max_vl_num = port->traits.has_lids ? VL_CODE_FOR_8 : 1,
		.sm_sl = port->sm_sl,
		.subnet_timeout = port->subnet_timeout,
		.active_width = port->active_width,
		/* The field has no bit for a faster one. */
		.active_speed = (uint8_t)MIN(port->active_speed, 1U << SPEED_NDR),
		.phys_state = (uint8_t)port->phys_state,
		.link_layer = port->traits.verbs_type,
		.flags = port->traits.needs_grh ? IB_UVERBS_QPF_GRH_REQUIRED : 0,
	};
}

int uverbs_query_port(struct command *command)
{
	const struct ib_uverbs_query_port *in = command->in;
	const struct port *port = hca_port(command->context->device->hca, in->port_num);

	if (!port)
		return check_port(command->context->device, in->port_num);

	const struct ib_uverbs_query_port_resp response =
		uverbs_describe_port(command->context->device, port);

	return command_respond(command, &response, sizeof(response));
}

int uverbs_alloc_pd(struct command *command)
{
	const struct resource *pd =
		resource_create(command->context, RESOURCE_PD, sizeof(*pd), NULL);

	if (!pd)
		return -ENOMEM;

	const struct ib_uverbs_alloc_pd_resp response = { .pd_handle = pd->number };

	return command_respond(command, &response, sizeof(response))
		       ?: DRIVER_CALL(command, pd, pd);
}

int uverbs_dealloc_pd(struct command *command)
{
	const struct ib_uverbs_dealloc_pd *in = command->in;

	return command_destroy(command, RESOURCE_PD, in->pd_handle, NULL);
}

/* `request` points into `extra` afterwards. */
static int read_request(const struct command *command, const struct ib_uverbs_reg_mr *in,
			struct region_extra *extra, struct region_request *request)
{
	const struct device *device = command->context->device;

	if (command->call->extra_bytes != sizeof(*extra))
		return -EINVAL;
	if (in->access_flags & IBV_ACCESS_ON_DEMAND && !device_adapter(device)->pages_on_demand)
		return decline(
			device, EOPNOTSUPP,
			"this adapter has no on-demand paging; leave out IBV_ACCESS_ON_DEMAND");
	memcpy(extra, command->call->extra, sizeof(*extra));
	*request = (struct region_request){ .address = in->start,
					    .length = in->length,
					    .iova = in->hca_va,
					    .access = in->access_flags,
					    .pinner = call_pinner(command->call),
					    .pin_status = extra->pin_status ? -EFAULT : 0,
					    .read_only = extra->pin_status == -EACCES,
					    .shared = &extra->shared };
	return 0;
}

int uverbs_reg_mr(struct command *command)
{
	const struct ib_uverbs_reg_mr *in = command->in;
	struct resource *pd = resource_find(command->context, RESOURCE_PD, in->pd_handle);
	struct region_extra extra;
	struct region_request request;
	struct key_record *region;
	const int status = (pd ? read_request(command, in, &extra, &request) : -ENOENT)
				   ?: region_register(pd, &request, &region);

	if (status)
		return status;

	const struct ib_uverbs_reg_mr_resp response = { .mr_handle = region->resource.number,
							.lkey = region->entry->key,
							.rkey = key_remote(region->entry) };

	return command_respond(command, &response, sizeof(response));
}

int uverbs_rereg_mr(struct command *command)
{
	const struct ib_uverbs_rereg_mr *in = command->in;
	struct key_record *region = resource_find(command->context, RESOURCE_MR, in->mr_handle);

	if (!in->flags || in->flags & ~(uint32_t)IBV_REREG_MR_FLAGS_SUPPORTED)
		return -EINVAL;
	if (!region)
		return -ENOENT;

	struct resource *pd = in->flags & IBV_REREG_MR_CHANGE_PD
				      ? resource_find(command->context, RESOURCE_PD, in->pd_handle)
				      : region->resource.pd;
	struct ib_uverbs_reg_mr whole;
	const struct ib_uverbs_rereg_mr_resp response = { region->entry->key,
							  key_remote(region->entry) };
	struct region_extra extra;
	struct region_request request;
	const bool keeps_pages = region_after_change(region->entry, in, &whole);
	int status = pd ? read_request(command, &whole, &extra, &request) : -ENOENT;

	request.keeps_pages = keeps_pages;
	status = status ?: region_change(region, pd, &request);
	return status ?: command_respond(command, &response, sizeof(response));
}

int uverbs_dereg_mr(struct command *command)
{
	const struct ib_uverbs_dereg_mr *in = command->in;

	return command_destroy(command, RESOURCE_MR, in->mr_handle, NULL);
}

int uverbs_alloc_mw(struct command *command)
{
	const struct ib_uverbs_alloc_mw *in = command->in;
	struct resource *pd = resource_find(command->context, RESOURCE_PD, in->pd_handle);
	struct key_record *mw;
	const int status = pd ? mw_allocate(pd, in->mw_type, &mw) : -ENOENT;

	if (status)
		return status;

	const struct ib_uverbs_alloc_mw_resp response = { .mw_handle = mw->resource.number,
							  .rkey = mw->entry->key };

	return command_respond(command, &response, sizeof(response));
}

int uverbs_dealloc_mw(struct command *command)
{
	const struct ib_uverbs_dealloc_mw *in = command->in;

	return command_destroy(command, RESOURCE_MW, in->mw_handle, NULL);
}
