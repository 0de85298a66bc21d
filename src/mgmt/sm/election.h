/* mgmt/sm/election.h: settles with the subnet's other managers which one is the master
 * (IBA 14.4.1). The higher priority wins, then the lower GUID. */
#pragma once

#include "mgmt/sm/sm.h"

/* Another manager, as it last described itself. */
struct election_peer {
	struct port_ref port;
	uint64_t guid, key;
	uint32_t activity;
	uint8_t priority;
	enum sm_state state;
};

int election_create(struct sm *sm, struct error *err);
void election_destroy(struct sm *sm);

/* After discovery, in every sweep. The sweep goes on only if this manager is then the master. */
extern const struct sm_stage election_stage;

/* Takes a Get or Set of SMInfo. */
void election_receive(struct sm *sm, const struct sm_address *from, struct bytes smp);

/* While another manager has this one's own port, this one is inactive and silent. */
void election_stand_aside(struct sm *sm, bool aside);

/* This manager, once discovery has found its port. */
struct election_peer election_self(const struct sm *sm);
/* The others that answered in the last sweep. They last until the next. */
const struct election_peer *election_peers(const struct sm *sm, size_t *count);
/* The manager that a standby watches, or NULL in any other state. */
const struct election_peer *election_watched(const struct sm *sm);

bool election_outranks(const struct election_peer *a, const struct election_peer *b);
/* Fills an SMInfo. */
void election_encode(const struct election_peer *manager, struct writable_bytes info);
