/* mgmt/cm/index.h: finds listeners and connections by what a message says, in O(log n). */
#pragma once

#include "base/util.h"

enum cm_key_kind {
	CM_KEY_NONE,
	CM_KEY_SERVICE,	   /* scope: the service ID */
	CM_KEY_LOCAL_ID,   /* no scope */
	CM_KEY_REMOTE_ID,  /* scope: the peer's GUID */
	CM_KEY_REMOTE_QPN, /* scope: the peer's GUID */
	CM_KEY_LOOKUP_ID,  /* scope: the peer's address */
};

/* Embed it, and find the owner with container_of. It has no padding. */
struct cm_key {
	uint64_t scope;
	uint32_t number;
	uint16_t node;
	uint16_t kind; /* enum cm_key_kind; CM_KEY_NONE while it is in no index */
};

struct cm_index {
	void *tree;
};

/* Stores `value` in `key`. Returns 0, -EEXIST or -ENOMEM. */
int cm_index_add(struct cm_index *index, struct cm_key *key, struct cm_key value);
/* Harmless on a key that is in no index. */
void cm_index_remove(struct cm_index *index, struct cm_key *key);
/* NULL if there is none. */
struct cm_key *cm_index_find(const struct cm_index *index, struct cm_key value);
