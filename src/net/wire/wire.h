/* net/wire/wire.h: RoCEv2 between the default node and other machines, over UDP sockets.
 * Each rail listens on one, and on one more for each group and each port of plain datagrams. */
#pragma once

#include "base/loop.h"
#include "net/wire/host.h"
#include "proto/ib/packet.h"

struct fabric;
struct view;
struct wire;

/* Datagrams that got no further than the wire. */
struct wire_drops {
	uint64_t malformed, bad_crc;
	uint64_t overflow; /* the socket had no room for them */
};

/* The packets' CRCs are right, and their payloads are borrowed for the call. */
typedef void wire_delivery(void *fabric, const struct packet *packets, uint32_t count);

struct wire_hooks {
	wire_delivery *deliver;
	/* A socket that wire_send found full has room again. */
	void (*has_room)(struct fabric *fabric);
};

/* Listens at the addresses in the fabric's options. It must come before the default node. NULL on
 * failure. */
struct wire *wire_create(struct fabric *fabric, const struct wire_hooks *hooks, struct error *err);
void wire_destroy(struct wire *wire);
/* For the guardian: frees the addresses, although programs may hold their sockets. */
void wire_retire_listeners(struct view *view);

/* The address is not set for a rail that stays inside the fabric. */
const struct wire_address *wire_address_of(const struct wire *wire, uint8_t rail);
const struct wire_interface *wire_interface(const struct wire *wire, uint8_t rail);
/* The rail whose address shares the longest prefix with the peer's. */
uint8_t wire_rail_toward(const struct wire *wire, const union ibv_gid *peer);

/* Opens a socket for the plain datagrams of one UDP port. Returns 0 or -errno. */
int wire_open_port(struct wire *wire, uint8_t rail, uint16_t port, struct error *err);
void wire_close_port(struct wire *wire, uint8_t rail, uint16_t port);

/* Has the host join a multicast group on the rail's interface, unless the group is of the other IP
 * version. Its packets are delivered with the rail, plus one, as their `entry_port`. Returns 0 or
 * -errno. */
int wire_join(struct wire *wire, uint8_t rail, const union ibv_gid *group);
void wire_leave(struct wire *wire, uint8_t rail, const union ibv_gid *group);
/* Whether the packet is for a group and crosses the wire too. False if `wire` is NULL. */
bool wire_takes_copy(const struct wire *wire, const struct packet *packet);

/* Whether packets between these GIDs can cross the wire. Ask only about a destination that no
 * local port has. False if `wire` is NULL. */
bool wire_reaches(const struct wire *wire, const union ibv_gid *sgid, const union ibv_gid *dgid);

/* For a GID that the wire reaches. Returns as wire_find_next_hop does. */
int wire_resolve(struct wire *wire, const union ibv_gid *sgid, const union ibv_gid *dgid,
		 uint8_t *hop_limit);

/* Returns how many packets it took, which is fewer than `count` while the socket is full. One
 * that cannot be delivered counts as taken, and is dropped. */
uint32_t wire_send(struct wire *wire, const struct packet *packets, uint32_t count);
