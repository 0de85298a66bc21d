/* core/registry.h: the service's hold on everything that a fabric's adapters share.
 * All of core/ runs in the service's one thread. A function there that returns -EINPROGRESS
 * has met a poster at work or waits for a neighbour, and is to be called again a little later. */
#pragma once

#include "base/error.h"
#include "base/loop.h"
#include "core/counters.h"
#include "core/device.h"
#include "core/heap.h"
#include "core/takeover.h"
#include "core/taps.h"
#include "datapath/adapter.h"
#include "datapath/path.h"
#include "proto/field.h"
#include "proto/ib/packet.h"

#include <errno.h>

struct outlet_operations;
struct qp;
struct qp_record;
struct wire_source;

enum frame_passage {
	FRAME_REFUSED, /* the link is full */
	FRAME_TAKEN,
	FRAME_COULD_GO_DIRECTLY, /* it is taken too */
};

/* What the layers above do for this one. */
struct registry_hooks {
	void *owner;
	const struct adapter *const *adapters;
	struct route (*route)(void *owner, const struct device *from, const struct path *path);
	/* Finds the way to a unicast GID on RoCE, and its hop limit. Returns 0, -ENETUNREACH,
	 * -ETIMEDOUT if nobody answers, -EHOSTUNREACH for a link-local GID of another subnet, or
	 * -EINPROGRESS. May be NULL. */
	int (*resolve_gid)(const struct device *from, const union ibv_gid *sgid,
			   const union ibv_gid *dgid, uint8_t *hop_limit);
	/* On Ethernet with switches, the private address that the path's GID leads to now. May be
	 * NULL. */
	uint32_t (*find_dlid)(const struct device *from, const struct path *path);
	/* Expires for the `work` timer of a queue pair. */
	void (*qp_work)(struct timer *timer);
	/* Sends packets from a port, and returns how many it took. It copies what it keeps, and
	 * delivers nothing from inside the call. */
	uint32_t (*transmit)(void *owner, struct device *from, uint8_t port,
			     const struct packet *packets, uint32_t count);
	/* Room for the payloads of packets to a local port, which `transmit` then need not copy. It
	 * lasts until the caller returns to the loop. May be NULL, and give NULL. */
	uint8_t *(*lend)(void *owner, uint32_t bytes);
	/* Finds the socket for a connection over the wire that nothing has to watch; or gives
	 * false. This and the next are NULL without a wire. */
	bool (*lend_socket)(void *owner, const struct device *from, const struct qp *qp,
			    struct wire_source *source);
	/* Serves REQUEST_OF_WIRE. */
	void (*take_socket_back)(void *owner, uint32_t rail);
	/* For ports that pull: all but ACKs and CNPs wait for them there. May be NULL. */
	const struct outlet_operations *outlets;
	/* Sends one Ethernet frame of a usNIC, and brings its route up to date for posters. */
	enum frame_passage (*transmit_frame)(void *owner, struct device *from, struct bytes frame);
	/* Delivers what waits in the network now, lest a poster overtake it. It is called only from
	 * the loop, and only for routes that posters may use. */
	void (*deliver_waiting)(void *owner);
	/* Captures a packet of a VERDICT_CARRIED route, which has left the port at that time. */
	void (*capture_carried)(struct device *from, uint8_t port, struct packet *packet,
				uint64_t time_of_day_ns);
	/* For a route that posters may use. It may be NULL, and give NULL. */
	struct trail *(*lay_trail)(const struct device *from, const struct path *path,
				   const struct device *to);
	/* Adds what the network has yet to count to its ports' counters. May be NULL. */
	void (*update_counters)(void *owner);
	/* An InfiniBand port has counted a wrong key. May be NULL. */
	void (*key_violated)(struct device *device, uint8_t port, enum packet_key kind,
			     const struct key_violation *violation);
	/* Fills in a zeroed report. May be NULL. */
	void (*report_route)(const struct device *from, const struct qp *qp,
			     struct route_report *report);
	/* A usNIC takes a UDP port, or gives it up. Returns 0 or -errno. */
	int (*claim_udp_port)(void *owner, const struct device *device, uint16_t port,
			      bool claimed);
	/* A group gets its first member on a device, or loses its last. Returns 0 or -errno. May be
	 * NULL. */
	int (*join_group)(const struct device *device, const union ibv_gid *gid, bool joined);
};

struct registry {
	struct view view;
	struct loop *loop;
	struct registry_hooks hooks;
	/* The clock that paces packets, in picoseconds. NULL if that is the fabric's. */
	const uint64_t *network_now_ps;
	struct congestion_port congestion; /* what each port starts with */
	bool is_timed; /* the fabric's clock is its network's, and adapters act as hardware does */
	uint64_t time_of_day_offset_ns; /* when timed: CLOCK_REALTIME less the fabric's clock */
	bool has_timed_programs;	/* they share that clock, and stamp their posts */
	struct heap heap;
	struct watchdog watchdog;
	struct taps taps;
	struct pool exports; /* of struct message_fds */
	uint32_t device_count;
	struct device **devices;
	uint32_t polled_qps, polled_contexts;
	uint32_t membership_changes; /* of multicast groups, ever */
	struct list placing_qps;     /* those that --chaos has left with data to place */
	struct list gatherings;	     /* that hold bytes; see core/gathering.h */
	struct list due_posts;	     /* see core/posts.h */
	const struct intercept_hooks *intercept_hooks; /* may be NULL */
	void (*device_is_used)(struct device *device); /* may be NULL */
	void (*qp_has_gone)(struct qp_record *record); /* may be NULL */
	struct ended_qps ended_qps;
	struct error refusal;		    /* of the command in hand; see `decline` */
	const struct limit *refusing_limit; /* if --limit has caused that; or NULL */
};

/* Returns NULL, with errno set, on failure. */
struct registry *registry_create(struct loop *loop, const struct registry_hooks *hooks);
/* Every device and export must be gone. */
void registry_destroy(struct registry *registry);

static inline struct registry *registry_of(struct view *view)
{
	return container_of(view, struct registry, view);
}

/* The fabric's clock, from which all protocol time comes. */
static inline uint64_t registry_now_ns(const struct registry *registry)
{
	return registry->loop->timers.now_ns;
}

/* The same clock, but not as of the start of the loop's turn. */
static inline uint64_t registry_read_clock_ns(const struct registry *registry)
{
	return registry->is_timed ? registry_now_ns(registry) : clock_now_ns();
}

/* What CLOCK_REALTIME shows to the fabric's programs. */
static inline uint64_t registry_time_of_day_ns(const struct registry *registry)
{
	return registry->is_timed ? registry_now_ns(registry) + registry->time_of_day_offset_ns
				  : clock_read_ns(CLOCK_REALTIME);
}

static inline const struct adapter *device_adapter(const struct device *device)
{
	return device->registry->view.adapters[device->identity.adapter];
}

/* 0 unless the process of that export runs under --chaos. */
static inline uint64_t process_chaos_salt(const struct registry *registry, uint32_t process)
{
	return registry->view.root->exports[export_index(process)].chaos_salt;
}

/* Lends descriptors, which stay the caller's, until registry_withdraw. Returns the id, or 0. */
uint32_t registry_export(struct registry *registry, struct message_fds *fds, int32_t pid,
			 uint64_t guard);
bool process_is_running(const struct export_entry *entry);
/* Withdrawing a process declares it dead: its locks and its unfinished work pass to others. */
void registry_withdraw(struct registry *registry, uint32_t id);
/* Returns NULL if there is no such export. */
const struct message_fds *registry_find_export(const struct registry *registry, uint32_t id);

void registry_serve_request(struct registry *registry,
			    const struct service_request *service_request);
/* Makes every cached route stale. */
void registry_reroute(struct registry *registry);

/* A check says why it refuses a command, for whoever reports the failure. */

/* Keeps the cause and remedy in the registry's `refusal`, and returns -code. */
#define decline(device, code, ...) fail(&(device)->registry->refusal, code, __VA_ARGS__)

/* Returns 0, or declines with EINVAL. */
static inline int check_range(const struct device *device, const char *name, uint64_t value,
			      uint64_t least, uint64_t most)
{
	if (value >= least && value <= most)
		return 0;
	return decline(device, EINVAL,
		       "%s is %ju, but the device allows %ju to %ju; choose a value in that range",
		       name, (uintmax_t)value, (uintmax_t)least, (uintmax_t)most);
}

/* Follows a refusal that is due to that limit, and returns `status`. If the user has set the limit,
 * the refusal says so, and is explained even without --check. */
int blame_limit(const struct device *device, int which, int status);
/* As check_range, up to a limit that functions do not divide. */
int check_limit(const struct device *device, const char *name, uint64_t value, uint64_t least,
		int which);

static inline int check_port(const struct device *device, uint64_t port)
{
	return check_range(device, "port_num", port, 1, device->identity.port_count);
}

/* Declines without a cause. Programs can learn some limits only by trying, which is no mistake. */
static inline int decline_probe(const struct device *device, int code)
{
	device->registry->refusal = (struct error){ .code = code };
	return -code;
}

/* Makes the depot for programs' call stacks, unless there is one or memory has run out. */
void registry_keep_stacks(struct registry *registry);
