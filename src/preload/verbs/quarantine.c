#include "preload/verbs/quarantine.h"

#include "preload/imports.h"
#include "preload/unwind.h"
#include "preload/verbs/hooks.h"
#include "preload/verbs/verbs.h"
#include "providers/adapters.h"

#include <rdma/ib_user_verbs.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>

#define KEPT_MAX 4096U
#define MOST_LEADING_BYTES 8U
/* An object that is kept gets this handle, plus its place. The service gives out none so high. */
#define FIRST_KEPT_HANDLE UINT32_C(0xdead0000)

/* Each command that destroys has the handle first, or after the address of its response. */
#define KIND(command, handle_at, type, name, call)                                                 \
	{                                                                                          \
		IB_USER_VERBS_CMD_##command, handle_at, offsetof(struct type, handle), name, call  \
	}

static const struct kind {
	uint32_t command;
	size_t command_handle_at, object_handle_at;
	const char *name, *call;
} kinds[] = {
	KIND(DESTROY_QP, sizeof(uint64_t), ibv_qp, "queue pair", "ibv_destroy_qp"),
	KIND(DESTROY_CQ, sizeof(uint64_t), ibv_cq, "CQ", "ibv_destroy_cq"),
	KIND(DESTROY_SRQ, sizeof(uint64_t), ibv_srq, "SRQ", "ibv_destroy_srq"),
	KIND(DEREG_MR, 0, ibv_mr, "memory region", "ibv_dereg_mr"),
	KIND(DEALLOC_MW, 0, ibv_mw, "memory window", "ibv_dealloc_mw"),
	KIND(DESTROY_AH, 0, ibv_ah, "address handle", "ibv_destroy_ah"),
	KIND(DEALLOC_PD, 0, ibv_pd, "protection domain", "ibv_dealloc_pd"),
};

static const struct kind id_kind = { .name = "identifier", .call = "rdma_destroy_id" };

static struct kept {
	struct rdma_event_channel channel; /* of an identifier, so that any other call fails */
	void *_Atomic object;
	const struct kind *kind;
	stack_id destroyed;
	_Atomic bool is_explained;
} kept[KEPT_MAX];

static _Atomic bool is_started;

/* What this thread has just destroyed, and its library is about to free. */
static _Thread_local struct {
	const struct kind *kind;
	uint32_t handle;
	struct open_device device;
	struct rdma_cm_id *id;
} expected;

/* The oldest object is freed in its stead. */
static struct kept *keep(void *object, const struct kind *kind)
{
	static _Atomic uint32_t count;
	struct kept *place = &kept[count++ % KEPT_MAX];

	place->channel.fd = -1;
	place->kind = kind;
	place->destroyed = unwind_capture();
	place->is_explained = false;
	free(atomic_exchange(&place->object, object));
	return place;
}

/* A provider may put a few words of its own before the object. NULL if the block holds none. */
static uint32_t *expected_handle_in(char *block)
{
	const struct kind *kind = expected.kind;

	for (size_t start = 0; kind && block && start <= MOST_LEADING_BYTES;
	     start += sizeof(void *)) {
		uint32_t *handle = (uint32_t *)(block + start + kind->object_handle_at);

		if (program_object(&expected.device, (uintptr_t)block + start,
				   kind->object_handle_at + sizeof(*handle)) &&
		    *handle == expected.handle)
			return handle;
	}
	return NULL;
}

static void keep_or_free(void *block)
{
	const struct kind *kind = expected.kind;
	uint32_t *handle = expected_handle_in(block);

	if (handle) {
		expected.kind = NULL;
		*handle = FIRST_KEPT_HANDLE + (uint32_t)(keep(block, kind) - kept);
	} else if (block && block == expected.id) {
		expected.id->channel = &keep(block, &id_kind)->channel;
	} else {
		free(block);
	}
}

static void wrap_free(const char *name, struct import import)
{
	if (strcmp(name, "free") == 0)
		import_redirect(&import, (void *)keep_or_free);
}

extern void address_sanitizer(void) __asm__("__asan_init") __attribute__((weak));

/* These tools keep freed memory themselves, and see every access to it. */
static bool has_memory_checker(void)
{
	return is_under_valgrind || address_sanitizer;
}

void quarantine_start(const struct hca *hca)
{
	static _Atomic bool is_tried[ADAPTER_KINDS];
	const char *library = program_part_of(hca)->library;

	if (settings_get()->check && library && !atomic_exchange(&is_tried[hca->adapter], true) &&
	    !has_memory_checker() && imports_visit(library, wrap_free))
		is_started = true;
}

static RARE void explain_use(const struct file *file, const char *call, struct kept *used)
{
	if (!used->kind || attach() || atomic_exchange(&used->is_explained, true))
		return;
	explain_with_stacks(
		&attachment.view, FINDING_USE_AFTER_DESTROY,
		&(struct stacks){ .of[STACK_DESTROYED] = used->destroyed }, own_subject(file, 0),
		"%s is given the %s that %s has freed, which on hardware crashes or hits "
		"another object; stop every use of it first, and clear the pointers to it",
		call, used->kind->name, used->kind->call);
}

static inline bool is_kept(const struct file *file, const char *call, uint32_t handle)
{
	if (likely(handle - FIRST_KEPT_HANDLE >= KEPT_MAX))
		return false;
	explain_use(file, call, &kept[handle - FIRST_KEPT_HANDLE]);
	return true;
}

static uint32_t number_of(const void *command)
{
	uint32_t number;

	memcpy(&number, command, sizeof(number));
	return number;
}

/* The word at that offset in the body of a plain or an extended command, or UINT32_MAX. */
static uint32_t handle_in(const void *command, size_t length, size_t offset)
{
	uint32_t word;

	offset += sizeof(struct ib_uverbs_cmd_hdr);
	if (number_of(command) & IB_USER_VERBS_CMD_FLAG_EXTENDED)
		offset += sizeof(struct ib_uverbs_ex_cmd_hdr);
	if (offset + sizeof(word) > length)
		return UINT32_MAX;
	memcpy(&word, (const char *)command + offset, sizeof(word));
	return word;
}

static const struct kind *kind_destroyed_by(const void *command)
{
	for (const struct kind *kind = kinds; kind < kinds + ARRAY_SIZE(kinds); kind++)
		if (kind->command == number_of(command))
			return kind;
	return NULL;
}

#define USE(command, name, field)                                                                  \
	{                                                                                          \
		IB_USER_VERBS_CMD_##command, offsetof(struct ib_uverbs_##name, field),             \
			"ibv_" #name                                                               \
	}

/* The service refuses any other command with such a handle, and says less. */
int quarantine_check(const struct open_device *device, const void *command, size_t length)
{
	static const struct use {
		uint32_t command;
		size_t handle_at;
		const char *call;
	} uses[] = {
		USE(MODIFY_QP, modify_qp, qp_handle),
		USE(QUERY_QP, query_qp, qp_handle),
		USE(REG_MR, reg_mr, pd_handle),
		USE(CREATE_AH, create_ah, pd_handle),
		USE(CREATE_QP, create_qp, pd_handle),
		USE(CREATE_QP, create_qp, send_cq_handle),
		USE(CREATE_QP, create_qp, recv_cq_handle),
	};

	if (!is_started)
		return 0;

	const struct kind *kind = kind_destroyed_by(command);

	if (kind &&
	    is_kept(device->file, kind->call, handle_in(command, length, kind->command_handle_at)))
		return -ENOENT;
	for (const struct use *use = uses; use < uses + ARRAY_SIZE(uses); use++)
		if (use->command == number_of(command) &&
		    is_kept(device->file, use->call, handle_in(command, length, use->handle_at)))
			return -ENOENT;
	return 0;
}

void quarantine_expect(const struct open_device *device, const void *command, size_t length)
{
	const struct kind *kind = is_started ? kind_destroyed_by(command) : NULL;

	if (!kind)
		return;
	expected.kind = kind;
	expected.handle = handle_in(command, length, kind->command_handle_at);
	expected.device = *device;
}

void quarantine_start_ids(void)
{
	if (!has_memory_checker())
		imports_visit("/librdmacm.so", wrap_free);
}

void quarantine_expect_id(struct rdma_cm_id *id)
{
	expected.id = id;
}

bool quarantine_refuses_id(const char *call, const struct rdma_cm_id *id)
{
	if ((uintptr_t)id->channel - (uintptr_t)kept >= sizeof(kept))
		return false;
	explain_use(NULL, call, container_of(id->channel, struct kept, channel));
	errno = EINVAL;
	return true;
}

static int refuse_kept(struct hooked_call *call)
{
	static const char *const names[] = {
		[HOOKED_POST_SEND] = "ibv_post_send",
		[HOOKED_WR_COMPLETE] = "ibv_wr_complete",
		[HOOKED_POST_RECV] = "ibv_post_recv",
		[HOOKED_POST_SRQ_RECV] = "ibv_post_srq_recv",
		[HOOKED_POLL_CQ] = "ibv_poll_cq",
		[HOOKED_START_POLL] = "ibv_start_poll",
		[HOOKED_NEXT_POLL] = "ibv_next_poll",
		[HOOKED_END_POLL] = "ibv_end_poll",
		[HOOKED_REQ_NOTIFY_CQ] = "ibv_req_notify_cq",
	};

	return is_kept(call->file, names[call->function], call->handle) ? EINVAL : 0;
}

static uint64_t wants(void)
{
	return is_started ? VERB_BIT(VERB_post_send) | VERB_BIT(VERB_post_recv) |
				    VERB_BIT(VERB_post_srq_recv) | VERB_BIT(VERB_poll_cq) |
				    VERB_BIT(VERB_req_notify_cq)
			  : 0;
}

const struct hook quarantine_hook = { wants, refuse_kept, NULL };
