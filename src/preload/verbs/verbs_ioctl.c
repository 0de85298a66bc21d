/* The program's side of RDMA_VERBS_IOCTL, and ibv_advise_mr, which faults in the pages of on-demand
 * regions ahead of their use. */
#include "datapath/key.h"
#include "preload/attachment.h"
#include "preload/devices/devices.h"
#include "preload/memory/pins.h"
#include "preload/verbs/verbs.h"
#include "proto/service/uverbs_abi.h"

#include <rdma/ib_user_ioctl_verbs.h>
#include <rdma/ib_user_verbs.h>
#include <stdalign.h>
#include <stdlib.h>

/* Finds where the entry's bytes lie in this process. */
static int locate(const struct key_user *user, const struct ibv_sge *sge, uint64_t *address)
{
	const struct key_entry *entry = key_find(&attachment.view, user->hca, sge->lkey);
	int status = 0;

	/* A prefetch changes no data, so a verdict that has just become stale does no harm. */
	switch (entry && sge->lkey ? key_judge(entry, user, sge->lkey, sge->addr, sge->length)
				   : KEY_UNKNOWN) {
	case KEY_OK:
		*address = entry->range.address + (sge->addr - entry->range.iova);
		if (!(entry->range.umem.on_demand || entry->range.umem.is_dmabuf) ||
		    entry->range.umem.process != attachment.view.self)
			status = -EINVAL;
		break;
	case KEY_UNKNOWN:
		status = -ENOENT;
		break;
	case KEY_OUT_OF_BOUNDS:
		status = -EFAULT;
		break;
	default:
		status = -EPERM;
	}
	return status;
}

/* Returns 0 or -errno. */
static int advice_follow(const struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_attr *list = attribute_find(header, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
	const struct ibv_sge *sges = attribute_bytes(list);
	const uint64_t advice = attribute_number(header, UVERBS_ATTR_ADVISE_MR_ADVICE);
	const uint64_t flags = attribute_number(header, UVERBS_ATTR_ADVISE_MR_FLAGS);
	const bool writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	int status = attributes_check(header, FIRST_ATTRIBUTES(4), FIRST_ATTRIBUTES(4)) ?: attach();

	if (status)
		return status;
	if (!list->len || list->len % sizeof(*sges) || flags & ~(uint64_t)IBV_ADVISE_MR_FLAG_FLUSH)
		return -EINVAL;
	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return -EOPNOTSUPP;

	const struct key_user user = {
		.hca = view_hca(&attachment.view, file->device),
		.pd = (uint32_t)attribute_number(header, UVERBS_ATTR_ADVISE_MR_PD_HANDLE),
		.access = writing ? IBV_ACCESS_LOCAL_WRITE : 0,
	};

	for (size_t i = 0; !status && i < list->len / sizeof(*sges); i++) {
		uint64_t address = 0;

		status = locate(&user, &sges[i], &address);
		/* Without the flag the call would have returned before any page failed. */
		if (!status && advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT &&
		    region_prefetch(address, sges[i].length, writing) && flags)
			status = -EFAULT;
	}
	return status;
}

/* Several times the longest command, or response, with its provider's part. */
#define WRITE_MAX_BYTES 1024

/* The core's and the driver's part of the input, or of the output, of INVOKE_WRITE. */
struct parts {
	const struct ib_uverbs_attr *core, *driver;
};

static size_t parts_bytes(struct parts parts)
{
	return (size_t)parts.core->len + parts.driver->len;
}

/* Writes the headers that `write` would have had, and returns their size. */
static size_t put_headers(uint8_t *frame, uint32_t number, struct parts in, struct parts out,
			  uint64_t response)
{
	struct ib_uverbs_cmd_hdr header = { .command = number };

	if (!(number & IB_USER_VERBS_CMD_FLAG_EXTENDED)) {
		header.in_words = (uint16_t)((sizeof(header) + parts_bytes(in)) / 4);
		header.out_words = (uint16_t)(parts_bytes(out) / 4);
		memcpy(frame, &header, sizeof(header));
		return sizeof(header);
	}

	const struct ib_uverbs_ex_cmd_hdr extension = { .response = response,
							.provider_in_words = in.driver->len / 8,
							.provider_out_words = out.driver->len / 8 };

	header.in_words = in.core->len / 8;
	header.out_words = out.core->len / 8;
	memcpy(frame, &header, sizeof(header));
	memcpy(frame + sizeof(header), &extension, sizeof(extension));
	return sizeof(header) + sizeof(extension);
}

static void store_output(const struct ib_uverbs_attr *attr, const void *data, size_t bytes)
{
	if (!attr->len || !attr->data)
		return;
	memcpy((void *)attr->data, data, MIN(bytes, attr->len));
	((struct ib_uverbs_attr *)attr)->flags |= UVERBS_ATTR_F_VALID_OUTPUT;
}

static bool lacks_buffer(const struct ib_uverbs_attr *attr)
{
	return attr->len && !attr->data;
}

/* Executes a `write` command. Its provider's parts are those of the ioctl. */
static NOINLINE int execute_write(struct file *file, const struct ib_uverbs_ioctl_hdr *header,
				  uint32_t number, const struct ib_uverbs_attr *core_in,
				  const struct ib_uverbs_attr *core_out)
{
	const struct parts in = { core_in, attribute_find(header, UVERBS_ATTR_UHW_IN) };
	const struct parts out = { core_out, attribute_find(header, UVERBS_ATTR_UHW_OUT) };
	uint8_t frame[sizeof(struct ib_uverbs_cmd_hdr) + sizeof(struct ib_uverbs_ex_cmd_hdr) +
		      WRITE_MAX_BYTES];
	/* `write` has one buffer for both outputs. */
	alignas(uint64_t) uint8_t response[WRITE_MAX_BYTES];
	const uint64_t response_address = (uintptr_t)response;

	if (parts_bytes(in) > WRITE_MAX_BYTES || parts_bytes(out) > WRITE_MAX_BYTES)
		return -EINVAL;
	if (!attribute_bytes(in.core) || !attribute_bytes(in.driver) || lacks_buffer(out.core) ||
	    lacks_buffer(out.driver))
		return -EFAULT;

	const size_t headers = put_headers(frame, number, in, out, response_address);

	memcpy(frame + headers, attribute_bytes(in.core), in.core->len);
	if (in.driver->len)
		memcpy(frame + headers + in.core->len, attribute_bytes(in.driver), in.driver->len);
	if (out.core->len) {
		memset(response, 0, parts_bytes(out));
		/* A plain command that has a response begins with its address. */
		if (!(number & IB_USER_VERBS_CMD_FLAG_EXTENDED))
			memcpy(frame + headers, &response_address, sizeof(response_address));
	}

	const int result = verbs_execute(file, frame, headers + parts_bytes(in));

	if (!result && out.core->len) {
		store_output(out.core, response, out.core->len);
		store_output(out.driver, response + out.core->len, out.driver->len);
	}
	return result;
}

static int invoke_write(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	return attributes_check(header, FIRST_ATTRIBUTES(3), ATTRIBUTE(UVERBS_ATTR_WRITE_CMD))
		       ?: execute_write(file, header,
					(uint32_t)attribute_number(header, UVERBS_ATTR_WRITE_CMD),
					attribute_find(header, UVERBS_ATTR_CORE_IN),
					attribute_find(header, UVERBS_ATTR_CORE_OUT));
}

/* The methods that make and destroy objects say no more than their `write` commands, so each is
 * turned into that. These macros read the ioctl `header`, and describe a variable as an attribute.
 */
#define IN(id) ((uint32_t)attribute_number(header, UVERBS_ATTR_##id))
#define HAS(id) (attribute_find(header, UVERBS_ATTR_##id)->attr_id == UVERBS_ATTR_##id)
#define OUT(id, value)                                                                             \
	store_output(attribute_find(header, UVERBS_ATTR_##id), &(value), sizeof(value))
#define AS_ATTRIBUTE(object, bytes)                                                                \
	(&(struct ib_uverbs_attr){ .len = (bytes), .data = (uintptr_t) & (object) })
#define NEEDS(id) ATTRIBUTE(UVERBS_ATTR_##id)

/* A new object's handle comes back in the attribute itself, which is the first of each method. */
static int give_handle(const struct ib_uverbs_ioctl_hdr *header, uint32_t handle)
{
	((struct ib_uverbs_attr *)attribute_find(header, 0))->data = handle;
	return 0;
}

/* After its response address, a plain command is the start of the extended one, and so is its
 * response. It is used wherever it will do, so that messages name the call that the program made.
 */
static int execute_plain(struct file *file, const struct ib_uverbs_ioctl_hdr *header,
			 uint32_t number, const void *extended, size_t bytes,
			 const struct ib_uverbs_attr *out)
{
	uint64_t plain[sizeof(struct ib_uverbs_create_qp) / sizeof(uint64_t)] = { 0 };

	memcpy(&plain[1], extended, bytes - sizeof(plain[0]));
	return execute_write(file, header, number, AS_ATTRIBUTE(plain, (uint16_t)bytes), out);
}

static int create_cq(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_ex_create_cq in = {
		.user_handle = attribute_number(header, UVERBS_ATTR_CREATE_CQ_USER_HANDLE),
		.cqe = IN(CREATE_CQ_CQE),
		.comp_vector = IN(CREATE_CQ_COMP_VECTOR),
		.comp_channel =
			HAS(CREATE_CQ_COMP_CHANNEL) ? (int32_t)IN(CREATE_CQ_COMP_CHANNEL) : -1,
		.flags = IN(CREATE_CQ_FLAGS),
	};
	struct ib_uverbs_ex_create_cq_resp out = { 0 };
	int status = attributes_check(
		header, FIRST_ATTRIBUTES(UVERBS_ATTR_CREATE_CQ_EVENT_FD + 1),
		NEEDS(CREATE_CQ_HANDLE) | NEEDS(CREATE_CQ_CQE) | NEEDS(CREATE_CQ_USER_HANDLE) |
			NEEDS(CREATE_CQ_COMP_VECTOR) | NEEDS(CREATE_CQ_RESP_CQE));

	if (status)
		return status;
	status = in.flags
			 ? execute_write(
				   file, header,
				   IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_CQ,
				   AS_ATTRIBUTE(in, sizeof(in)), AS_ATTRIBUTE(out, sizeof(out)))
			 : execute_plain(file, header, IB_USER_VERBS_CMD_CREATE_CQ, &in,
					 sizeof(struct ib_uverbs_create_cq),
					 AS_ATTRIBUTE(out, sizeof(out.base)));

	if (status)
		return status;
	OUT(CREATE_CQ_RESP_CQE, out.base.cqe);
	return give_handle(header, out.base.cq_handle);
}

static int create_srq(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_create_xsrq in = {
		.user_handle = attribute_number(header, UVERBS_ATTR_CREATE_SRQ_USER_HANDLE),
		.srq_type = IN(CREATE_SRQ_TYPE),
		.pd_handle = IN(CREATE_SRQ_PD_HANDLE),
		.max_wr = IN(CREATE_SRQ_MAX_WR),
		.max_sge = IN(CREATE_SRQ_MAX_SGE),
		.srq_limit = IN(CREATE_SRQ_LIMIT),
		.max_num_tags = IN(CREATE_SRQ_MAX_NUM_TAGS),
		.xrcd_handle = IN(CREATE_SRQ_XRCD_HANDLE),
		.cq_handle = IN(CREATE_SRQ_CQ_HANDLE),
	};
	const struct ib_uverbs_create_srq basic = { .user_handle = in.user_handle,
						    .pd_handle = in.pd_handle,
						    .max_wr = in.max_wr,
						    .max_sge = in.max_sge,
						    .srq_limit = in.srq_limit };
	const bool is_basic = in.srq_type == IB_UVERBS_SRQT_BASIC;
	struct ib_uverbs_create_srq_resp out = { 0 };
	const int status =
		attributes_check(header, FIRST_ATTRIBUTES(UVERBS_ATTR_CREATE_SRQ_RESP_SRQ_NUM + 1),
				 NEEDS(CREATE_SRQ_HANDLE) | NEEDS(CREATE_SRQ_PD_HANDLE) |
					 NEEDS(CREATE_SRQ_TYPE) | NEEDS(CREATE_SRQ_USER_HANDLE) |
					 NEEDS(CREATE_SRQ_MAX_WR) | NEEDS(CREATE_SRQ_MAX_SGE))
			?: execute_write(file, header,
					 is_basic ? IB_USER_VERBS_CMD_CREATE_SRQ
						  : IB_USER_VERBS_CMD_CREATE_XSRQ,
					 is_basic ? AS_ATTRIBUTE(basic, sizeof(basic))
						  : AS_ATTRIBUTE(in, sizeof(in)),
					 AS_ATTRIBUTE(out, sizeof(out)));

	if (status)
		return status;
	OUT(CREATE_SRQ_RESP_MAX_WR, out.max_wr);
	OUT(CREATE_SRQ_RESP_MAX_SGE, out.max_sge);
	OUT(CREATE_SRQ_RESP_SRQ_NUM, out.srqn);
	return give_handle(header, out.srq_handle);
}

static int create_qp(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_attr *asked = attribute_find(header, UVERBS_ATTR_CREATE_QP_CAP);
	int status =
		attributes_check(header, FIRST_ATTRIBUTES(UVERBS_ATTR_CREATE_QP_RESP_QP_NUM + 1),
				 NEEDS(CREATE_QP_HANDLE) | NEEDS(CREATE_QP_USER_HANDLE) |
					 NEEDS(CREATE_QP_CAP) | NEEDS(CREATE_QP_TYPE) |
					 NEEDS(CREATE_QP_RESP_CAP) | NEEDS(CREATE_QP_RESP_QP_NUM));
	struct ib_uverbs_qp_cap cap;

	if (status || asked->len < sizeof(cap) || !asked->data)
		return status ?: -EINVAL;
	memcpy(&cap, attribute_bytes(asked), sizeof(cap));

	const struct ib_uverbs_ex_create_qp in = {
		.user_handle = attribute_number(header, UVERBS_ATTR_CREATE_QP_USER_HANDLE),
		.pd_handle = HAS(CREATE_QP_XRCD_HANDLE) ? IN(CREATE_QP_XRCD_HANDLE)
							: IN(CREATE_QP_PD_HANDLE),
		.send_cq_handle = IN(CREATE_QP_SEND_CQ_HANDLE),
		.recv_cq_handle = IN(CREATE_QP_RECV_CQ_HANDLE),
		.srq_handle = IN(CREATE_QP_SRQ_HANDLE),
		.max_send_wr = cap.max_send_wr,
		.max_recv_wr = cap.max_recv_wr,
		.max_send_sge = cap.max_send_sge,
		.max_recv_sge = cap.max_recv_sge,
		.max_inline_data = cap.max_inline_data,
		.sq_sig_all = (IN(CREATE_QP_FLAGS) & IB_UVERBS_QP_CREATE_SQ_SIG_ALL) != 0,
		.qp_type = (uint8_t)IN(CREATE_QP_TYPE),
		.is_srq = HAS(CREATE_QP_SRQ_HANDLE),
		.comp_mask =
			HAS(CREATE_QP_IND_TABLE_HANDLE) ? IB_UVERBS_CREATE_QP_MASK_IND_TABLE : 0,
		.create_flags = (IN(CREATE_QP_FLAGS) & ~(uint32_t)IB_UVERBS_QP_CREATE_SQ_SIG_ALL) |
				(HAS(CREATE_QP_SOURCE_QPN) ? IBV_QP_CREATE_SOURCE_QPN : 0),
	};
	struct ib_uverbs_ex_create_qp_resp out = { 0 };

	status = in.comp_mask || in.create_flags
			 ? execute_write(
				   file, header,
				   IB_USER_VERBS_CMD_FLAG_EXTENDED | IB_USER_VERBS_EX_CMD_CREATE_QP,
				   AS_ATTRIBUTE(in, sizeof(in)), AS_ATTRIBUTE(out, sizeof(out)))
			 : execute_plain(file, header, IB_USER_VERBS_CMD_CREATE_QP, &in,
					 sizeof(struct ib_uverbs_create_qp),
					 AS_ATTRIBUTE(out, sizeof(out.base)));
	if (status)
		return status;
	cap = (struct ib_uverbs_qp_cap){ out.base.max_send_wr, out.base.max_recv_wr,
					 out.base.max_send_sge, out.base.max_recv_sge,
					 out.base.max_inline_data };
	OUT(CREATE_QP_RESP_CAP, cap);
	OUT(CREATE_QP_RESP_QP_NUM, out.base.qpn);
	return give_handle(header, out.base.qp_handle);
}

/* The method of ibv_reg_mr_ex, which is newer than the oldest headers that we build with. */
#define METHOD_REG_MR (UVERBS_METHOD_REG_DMABUF_MR + 1)

enum {
	REG_HANDLE,
	REG_PD,
	REG_DMA_HANDLE,
	REG_IOVA,
	REG_ADDRESS,
	REG_LENGTH,
	REG_ACCESS,
	REG_FD,
	REG_FD_OFFSET,
	REG_LKEY,
	REG_RKEY,
	REG_ATTRIBUTES,
};

static int register_address(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_reg_mr in = {
		.start = attribute_number(header, REG_ADDRESS),
		.length = attribute_number(header, REG_LENGTH),
		.hca_va = attribute_number(header, REG_IOVA),
		.pd_handle = (uint32_t)attribute_number(header, REG_PD),
		.access_flags = (uint32_t)attribute_number(header, REG_ACCESS),
	};
	struct ib_uverbs_reg_mr_resp out = { 0 };
	const int status =
		execute_write(file, header, IB_USER_VERBS_CMD_REG_MR, AS_ATTRIBUTE(in, sizeof(in)),
			      AS_ATTRIBUTE(out, sizeof(out)));

	if (status)
		return status;
	store_output(attribute_find(header, REG_LKEY), &out.lkey, sizeof(out.lkey));
	store_output(attribute_find(header, REG_RKEY), &out.rkey, sizeof(out.rkey));
	return give_handle(header, out.mr_handle);
}

/* The older method for a dma-buf has the same attributes under other numbers. */
static int register_descriptor(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	static const uint16_t sources[] = {
		[UVERBS_ATTR_REG_DMABUF_MR_HANDLE] = REG_HANDLE,
		[UVERBS_ATTR_REG_DMABUF_MR_PD_HANDLE] = REG_PD,
		[UVERBS_ATTR_REG_DMABUF_MR_OFFSET] = REG_FD_OFFSET,
		[UVERBS_ATTR_REG_DMABUF_MR_LENGTH] = REG_LENGTH,
		[UVERBS_ATTR_REG_DMABUF_MR_IOVA] = REG_IOVA,
		[UVERBS_ATTR_REG_DMABUF_MR_FD] = REG_FD,
		[UVERBS_ATTR_REG_DMABUF_MR_ACCESS_FLAGS] = REG_ACCESS,
		[UVERBS_ATTR_REG_DMABUF_MR_RESP_LKEY] = REG_LKEY,
		[UVERBS_ATTR_REG_DMABUF_MR_RESP_RKEY] = REG_RKEY,
	};
	const uint16_t count = ARRAY_SIZE(sources);
	const size_t bytes = sizeof(*header) + count * sizeof(*header->attrs);
	struct ib_uverbs_ioctl_hdr *older = malloc(bytes);

	if (!older)
		return -ENOMEM;
	*older = *header;
	older->length = (uint16_t)bytes;
	older->method_id = UVERBS_METHOD_REG_DMABUF_MR;
	older->num_attrs = count;
	for (uint16_t id = 0; id < count; id++) {
		older->attrs[id] = *attribute_find(header, sources[id]);
		older->attrs[id].attr_id = id;
	}

	const int status = registration_add_dmabuf(file, older)
				   ?: give_handle(header, (uint32_t)older->attrs[0].data);

	free(older);
	return status;
}

static int register_either(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const uint32_t of_descriptor = ATTRIBUTE(REG_FD) | ATTRIBUTE(REG_FD_OFFSET);
	const bool has_fd = attribute_find(header, REG_FD)->attr_id == REG_FD;
	const uint32_t attributes = FIRST_ATTRIBUTES(REG_ATTRIBUTES) & ~ATTRIBUTE(REG_DMA_HANDLE) &
				    ~(has_fd ? ATTRIBUTE(REG_ADDRESS) : of_descriptor);

	return attributes_check(header, attributes, attributes)
		       ?: (has_fd ? register_descriptor : register_address)(file, header);
}

static const struct object_methods {
	uint16_t object, destroy;
	uint32_t destroy_command;
	uint16_t response_bytes; /* of that command */
	int (*create)(struct file *file, const struct ib_uverbs_ioctl_hdr *header); /* method 0 */
} objects[] = {
	{ UVERBS_OBJECT_CQ, UVERBS_METHOD_CQ_DESTROY, IB_USER_VERBS_CMD_DESTROY_CQ,
	  sizeof(struct ib_uverbs_destroy_cq_resp), create_cq },
	{ UVERBS_OBJECT_SRQ, UVERBS_METHOD_SRQ_DESTROY, IB_USER_VERBS_CMD_DESTROY_SRQ,
	  sizeof(struct ib_uverbs_destroy_srq_resp), create_srq },
	{ UVERBS_OBJECT_QP, UVERBS_METHOD_QP_DESTROY, IB_USER_VERBS_CMD_DESTROY_QP,
	  sizeof(struct ib_uverbs_destroy_qp_resp), create_qp },
	{ UVERBS_OBJECT_PD, UVERBS_METHOD_PD_DESTROY,
	  .destroy_command = IB_USER_VERBS_CMD_DEALLOC_PD },
	{ UVERBS_OBJECT_MR, UVERBS_METHOD_MR_DESTROY,
	  .destroy_command = IB_USER_VERBS_CMD_DEREG_MR },
	{ UVERBS_OBJECT_MW, UVERBS_METHOD_MW_DESTROY,
	  .destroy_command = IB_USER_VERBS_CMD_DEALLOC_MW },
	{ UVERBS_OBJECT_AH, UVERBS_METHOD_AH_DESTROY,
	  .destroy_command = IB_USER_VERBS_CMD_DESTROY_AH },
	{ UVERBS_OBJECT_XRCD, UVERBS_METHOD_XRCD_DESTROY,
	  .destroy_command = IB_USER_VERBS_CMD_CLOSE_XRCD },
};

/* Each such method has the handle as its first attribute, and any response as its second. */
static int destroy(struct file *file, const struct ib_uverbs_ioctl_hdr *header,
		   const struct object_methods *methods)
{
	const uint32_t attributes = FIRST_ATTRIBUTES(methods->response_bytes ? 2 : 1);
	const uint64_t handle = MIN(attribute_number(header, 0), UINT32_MAX);
	/* The commands that have a response are laid out like this one. */
	const struct ib_uverbs_destroy_cq in = { .cq_handle = (uint32_t)handle };
	struct ib_uverbs_destroy_cq_resp out;
	const int status =
		attributes_check(header, attributes, attributes)
			?: execute_write(file, header, methods->destroy_command,
					 methods->response_bytes
						 ? AS_ATTRIBUTE(in, sizeof(in))
						 : &(struct ib_uverbs_attr){ .len = sizeof(handle),
									     .data = handle },
					 AS_ATTRIBUTE(out, methods->response_bytes));

	if (!status && methods->response_bytes)
		store_output(attribute_find(header, 1), &out, methods->response_bytes);
	return status;
}

static bool invokes_write(const struct ib_uverbs_ioctl_hdr *header)
{
	return header->object_id == UVERBS_OBJECT_DEVICE &&
	       header->method_id == UVERBS_METHOD_INVOKE_WRITE;
}

/* Programs arm a CQ once for each message, so libibverbs's way of asking skips the general one. */
int verbs_ioctl_at_once(struct file *file, unsigned long request, void *argument)
{
	const struct ib_uverbs_ioctl_hdr *header = argument;

	if ((uint32_t)request != RDMA_VERBS_IOCTL || !header || ioctl_check_header(header))
		return NOT_RECOGNIZED;

	const struct ib_uverbs_attr *attrs = header->attrs;

	if (invokes_write(header) && header->num_attrs == 2 &&
	    attrs[0].attr_id == UVERBS_ATTR_WRITE_CMD &&
	    attrs[0].data == IB_USER_VERBS_CMD_REQ_NOTIFY_CQ &&
	    attrs[1].attr_id == UVERBS_ATTR_CORE_IN &&
	    attrs[1].len == sizeof(struct ib_uverbs_req_notify_cq) &&
	    verbs_cq_to_arm(file, attribute_bytes(&attrs[1])))
		return verbs_arm(file, attribute_bytes(&attrs[1]));
	return NOT_RECOGNIZED;
}

int verbs_pass_method(struct file *file, const struct ib_uverbs_ioctl_hdr *header,
		      const struct method_inputs *inputs)
{
	const struct ib_uverbs_attr *input =
		attribute_find(header, inputs->attribute ?: UVERBS_ATTR_UHW_IN);

	if (!attribute_bytes(input))
		return -EFAULT;

	const size_t trailing = attribute_is_inline(input) ? 0 : input->len;
	const size_t bytes = sizeof(struct ioctl_extra) + header->length + trailing;
	struct ioctl_extra *extra = malloc(bytes);

	if (!extra)
		return -ENOMEM;
	*extra = (struct ioctl_extra){ .address = (uintptr_t)header };
	if (inputs->backing)
		extra->backing = *inputs->backing;
	memcpy(mempcpy(extra + 1, header, header->length), attribute_bytes(input), trailing);

	const int status = device_ioctl(
		file, (struct iovec){ extra, bytes },
		method_is_vendors(header) ? COMMAND_TEARDOWN : COMMAND_QUERY, inputs->lent);

	free(extra);
	provider_mmap_reclaim();
	return status;
}

static int pass_on(struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	return verbs_pass_method(file, header, &(struct method_inputs){ 0 });
}

int verbs_ioctl(struct file *file, int fd UNUSED, unsigned long request, void *argument)
{
	const struct ib_uverbs_ioctl_hdr *header = argument;

	if ((uint32_t)request != RDMA_VERBS_IOCTL)
		return -ENOTTY;

	const int status = header ? ioctl_check_header(header) : -EFAULT;

	if (status)
		return status;
	if (invokes_write(header))
		return invoke_write(file, header);
	if (method_is_vendors(header))
		return verbs_execute_method(file, header);
	if (header->object_id == UVERBS_OBJECT_MR && header->method_id == UVERBS_METHOD_ADVISE_MR)
		return (call_is_intercepted(attachment.view.root, VERB_advise_mr)
				? pass_on(file, header)
				: 0)
			       ?: advice_follow(file, header);
	if (header->object_id == UVERBS_OBJECT_MR &&
	    header->method_id == UVERBS_METHOD_REG_DMABUF_MR)
		return registration_add_dmabuf(file, header);
	if (header->object_id == UVERBS_OBJECT_MR && header->method_id == UVERBS_METHOD_DM_MR_REG)
		return registration_add_device_memory(file, header);
	if (header->object_id == UVERBS_OBJECT_MR && header->method_id == METHOD_REG_MR)
		return register_either(file, header);
	for (const struct object_methods *at = objects; at < objects + ARRAY_SIZE(objects); at++) {
		if (at->object == header->object_id && at->destroy == header->method_id)
			return destroy(file, header, at);
		if (at->object == header->object_id && at->create && !header->method_id)
			return at->create(file, header);
	}
	return pass_on(file, header);
}
