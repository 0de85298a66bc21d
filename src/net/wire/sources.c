#include "net/wire/sources.h"

#include "base/clock.h"
#include "datapath/framing.h"
#include "datapath/qp.h"

#include <errno.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define MOST_SOURCES 256
#define DYNAMIC_PORT_COUNT (1U << UDP_DYNAMIC_PORT_BITS)
#define PORT_ATTEMPTS 8
#define PORT_STRIDE 4099 /* far from the ports of the next queue pairs */
#define SWEEP_NS (5 * NS_PER_S)
#define PACKET_OVERHEAD_BYTES 1024 /* about what the kernel charges besides the payload */

struct source {
	struct wire_socket socket; /* its port is 0 while it is closed */
	bool was_used;		   /* since the last sweep */
	bool may_hold_packets;
	uint32_t export; /* 0 until programs may have it */
	struct message_fds fds;
};

struct wire_sources {
	struct registry *registry;
	struct timers *timers;
	const struct wire_address *address;
	const struct wire_interface *interface;
	struct timer sweep;
	uint64_t held_bytes, most_bytes;      /* the first is an estimate, which errs upwards */
	struct source all[1 + MOST_SOURCES];  /* the listener is first */
	uint16_t by_port[DYNAMIC_PORT_COUNT]; /* an index in `all` plus one, or 0 */
};

static void withdraw(struct wire_sources *sources, struct source *source)
{
	if (!source->export)
		return;
	registry_withdraw(sources->registry, source->export);
	wire_socket_retire(source->socket.fd);
}

static void close_source(struct wire_sources *sources, struct source *source)
{
	if (source->socket.port && source->socket.port != ROCE_UDP_PORT) {
		withdraw(sources, source);
		close(source->socket.fd);
		*source = (struct source){ 0 };
	}
}

/* A queue pair moves to another socket only after a long silence, so its packets stay in order. */
static void sweep(struct timer *timer)
{
	struct wire_sources *sources = container_of(timer, struct wire_sources, sweep);
	bool any_used = false;

	for (uint32_t i = 0; i < DYNAMIC_PORT_COUNT; i++)
		if (sources->by_port[i] && !sources->all[sources->by_port[i] - 1].was_used)
			sources->by_port[i] = 0;
	for (struct source *source = sources->all; source <= &sources->all[MOST_SOURCES];
	     source++) {
		if (!source->was_used)
			close_source(sources, source);
		any_used |= source->was_used;
		source->was_used = false;
	}
	if (any_used)
		timer_arm_after(sources->timers, timer, SWEEP_NS);
}

struct wire_sources *wire_sources_create(struct registry *registry,
					 const struct wire_address *address,
					 const struct wire_interface *interface, int listener)
{
	struct wire_sources *sources = calloc(1, sizeof(*sources));
	int buffer_bytes = INT_MAX;

	if (!sources)
		return NULL;
	(void)getsockopt(listener, SOL_SOCKET, SO_SNDBUF, &buffer_bytes,
			 &(socklen_t){ sizeof(buffer_bytes) });
	sources->registry = registry;
	sources->timers = &registry->loop->timers;
	sources->address = address;
	sources->interface = interface;
	sources->most_bytes = (uint64_t)buffer_bytes;
	sources->all[0].socket = (struct wire_socket){ listener, ROCE_UDP_PORT };
	timer_init(&sources->sweep, sweep);
	return sources;
}

void wire_sources_destroy(struct wire_sources *sources)
{
	timer_cancel(sources->timers, &sources->sweep);
	for (uint32_t i = 0; i <= MOST_SOURCES; i++)
		close_source(sources, &sources->all[i]);
	withdraw(sources, sources->all);
	free(sources);
}

static bool open_source(struct wire_sources *sources, struct source *source, uint16_t port)
{
	int fd = -EADDRINUSE;

	for (uint32_t attempt = 0; fd == -EADDRINUSE && attempt < PORT_ATTEMPTS; attempt++) {
		const uint16_t next =
			(uint16_t)(UDP_DYNAMIC_PORTS | (port + attempt * PORT_STRIDE));

		fd = wire_socket_open_source(sources->address, sources->interface, next);
		if (fd >= 0)
			source->socket = (struct wire_socket){ fd, next };
	}
	return fd >= 0;
}

/* Returns an index in `all`. */
static RARE uint16_t assign(struct wire_sources *sources, uint16_t port)
{
	if (!timer_armed(&sources->sweep))
		timer_arm_after(sources->timers, &sources->sweep, SWEEP_NS);
	for (uint16_t index = 1; index <= MOST_SOURCES; index++)
		if (!sources->all[index].socket.port)
			return open_source(sources, &sources->all[index], port) ? index : 0;
	return 1 + port % MOST_SOURCES;
}

/* The interface's queue drops what it cannot hold, and only has room for one socket's buffer. */
static bool has_room(struct wire_sources *sources)
{
	if (sources->held_bytes < sources->most_bytes)
		return true;
	sources->held_bytes = 0;
	for (struct source *source = sources->all; source <= &sources->all[MOST_SOURCES];
	     source++) {
		int bytes = 0;

		if (source->may_hold_packets)
			(void)ioctl(source->socket.fd, SIOCOUTQ, &bytes);
		source->may_hold_packets = bytes;
		sources->held_bytes += (uint64_t)bytes;
	}
	return sources->held_bytes < sources->most_bytes;
}

static struct source *use(struct wire_sources *sources, uint16_t port)
{
	uint16_t *entry = &sources->by_port[port % DYNAMIC_PORT_COUNT];

	if (!*entry)
		*entry = assign(sources, port) + 1;
	sources->all[*entry - 1].was_used = true;
	return &sources->all[*entry - 1];
}

bool wire_sources_lend(struct wire_sources *sources, uint16_t port, struct wire_source *lent)
{
	struct source *source = port == ROCE_UDP_PORT ? sources->all : use(sources, port);

	if (!source->export) {
		source->fds = (struct message_fds){ 1, { source->socket.fd } };
		source->export = registry_export(sources->registry, &source->fds, 0, 0);
	}
	lent->export = source->export;
	lent->port = source->socket.port;
	return source->export;
}

const struct wire_socket *wire_sources_take(struct wire_sources *sources,
					    const struct packet *packets, uint32_t count)
{
	if (!has_room(sources))
		return NULL;

	struct source *source = use(sources, packets->network.udp_source_port);

	source->may_hold_packets = true;
	for (uint32_t i = 0; i < count; i++)
		sources->held_bytes += packets[i].payload_bytes + PACKET_OVERHEAD_BYTES;
	return &source->socket;
}
