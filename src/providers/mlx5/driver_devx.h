/* providers/mlx5/driver_devx.h: the firmware's commands, as rows of tables, and the life of the
 * objects that they make. A command decodes into the calls of core/ that uverbs makes. */
#pragma once

#include "providers/driver.h"
#include "providers/mlx5/devx.h"

#define OUTCOME_FIELDS(X)                                                                          \
	X(OUTCOME_STATUS, 0x0, 0, 8, HEX)                                                          \
	X(OUTCOME_SYNDROME, 0x4, 0, 32, HEX)
DEFINE_LAYOUT(OUTCOME, 0x10);

enum firmware_status {
	FIRMWARE_BAD_OPERATION = 0x2,
	FIRMWARE_BAD_PARAMETER = 0x3,
	FIRMWARE_BAD_RESOURCE = 0x5,
	FIRMWARE_RESOURCE_BUSY = 0x6,
	FIRMWARE_LIMIT_EXCEEDED = 0x8,
	FIRMWARE_BAD_RESOURCE_STATE = 0x9,
	FIRMWARE_BAD_INPUT_LENGTH = 0x50,
	FIRMWARE_BAD_OUTPUT_LENGTH = 0x51,
};

/* What a context keeps for DEVX. */
struct devx {
	struct ucontext *context;
	bool is_enabled;
	struct pool umems;
	struct list channels;
	struct list subscriptions; /* to the events of the whole device */
	struct device_watcher watcher;
};

/* Memory that the program has registered for its rings and records. */
struct devx_umem {
	struct resource pinned; /* only its context and its charge count */
	uint64_t address, length;
	uint32_t id, users;
	bool is_dmabuf;
};

#define DEVX_OBJECT_UMEMS 2

/* The owner of a resource that a command has made. */
struct devx_object {
	struct resource_owner owner;
	struct resource *resource;
	struct devx_umem *umems[DEVX_OBJECT_UMEMS];
	struct list subscriptions;
	bool awaits_wrong_key; /* a DC target is armed for one event */
};

struct devx_call {
	struct udata *udata;
	struct ucontext *context;
	struct device *device;
	struct bytes in;
	struct writable_bytes out; /* it starts as zeros */
	/* What a modification or query is about. A creation sets it, or else `handle`. */
	struct resource *resource;
	uint32_t handle;
	struct devx_umem *umems[DEVX_OBJECT_UMEMS]; /* that devx_locate has found */
	enum firmware_status status; /* of a failure; unless it is set, the errno decides */
};

enum devx_role {
	DEVX_GENERAL,
	DEVX_CREATES,
	DEVX_MODIFIES,
	DEVX_QUERIES
};

struct devx_command {
	enum devx_opcode opcode;
	const char *name;
	enum devx_role role;
	/* Returns 0, or -errno from `decline`. A creation puts the number into COMMAND_NUMBER. */
	int (*run)(struct devx_call *call);
	size_t in_bytes;	 /* the least */
	enum resource_kind kind; /* of the object that it modifies or queries */
};

/* The start of a row. */
#define DEVX_COMMAND(name, role, function)                                                         \
	DEVX_##name, "DEVX's " #name, DEVX_##role, .run = (function)

/* Each table ends with a row of zeros. */
extern const struct devx_command devx_device_commands[], devx_queue_commands[], devx_qp_commands[];
extern const struct devx_command devx_key_commands[];

struct devx *devx_of(const struct ucontext *context);
void devx_start(struct devx *devx, struct ucontext *context, bool is_enabled);
/* Call it once the context's resources have gone. */
void devx_end(struct devx *devx);

/* These are a driver's `method` and `name_method`. */
int devx_execute_method(struct method_call *method);
enum verb devx_name_method(const struct call *call, uint32_t *qpn);

/* The resource that a command names by its number. Otherwise it declines with ENOENT. */
void *devx_find(const struct devx_call *call, enum resource_kind kind, uint32_t number);
/* Finds the address of so many bytes of a UMEM, which the object will hold. Its ring comes
 * first, and is all that a modification may replace. */
int devx_locate(struct devx_call *call, const char *what, uint32_t id, uint64_t offset,
		uint64_t bytes, uint64_t *address);
/* The same for the doorbell record that those fields of the command place. */
int devx_locate_record(struct devx_call *call, struct field umem, struct field offset,
		       uint64_t *address);
struct xrc_handle *devx_find_xrc_domain(const struct devx_call *call, uint32_t number);
/* Declines a field that asks for a feature which is not offered. */
int devx_check_unset(const struct devx_call *call, const char *name, struct field field);
/* Ends a creation. Returns 0, or -ENOMEM if there is no resource. */
int devx_made(struct devx_call *call, struct resource *resource);
/* NULL unless DEVX has made the object with that handle. */
struct devx_object *devx_object_find(const struct ucontext *context, uint64_t handle);
/* The number by which commands and events name a resource. */
uint32_t devx_number_of(const struct resource *resource);

static inline struct writable_bytes writable_after(struct writable_bytes bytes, size_t count)
{
	count = MIN(count, bytes.length);
	return (struct writable_bytes){ bytes.data + count, bytes.length - count };
}

/* driver_devx_events.c has the channels of events and of commands' results. */

int devx_open_event_channel(struct method_call *method);
int devx_open_result_channel(struct method_call *method);
int devx_subscribe(struct method_call *method);
/* Sends a query's output to the channel that the call has lent. */
int devx_send_result(struct method_call *method, uint64_t wr_id, struct bytes output);
void devx_notice(struct resource_owner *owner, enum ibv_event_type type);
void devx_notice_completion(struct resource_owner *owner);
void devx_notice_wrong_key(struct resource_owner *owner);
void devx_notice_drained(struct resource_owner *owner);
void devx_notice_device(struct device_watcher *watcher, enum ibv_event_type type, uint8_t port);
void devx_unsubscribe_all(struct list *subscriptions);
void devx_close_channels(struct devx *devx);

/* A completion vector's event queue comes after those of the driver itself. */
#define DEVX_FIRST_EVENT_QUEUE 8
#define DEVX_CONTEXT_BYTES 0x110      /* of most commands that carry an object's context */
#define DEVX_MESSAGE_ORDER 30	      /* UCX refuses any other */
#define DEVX_FIRST_SOURCE_PORT 0xc000 /* of RoCEv2 */
