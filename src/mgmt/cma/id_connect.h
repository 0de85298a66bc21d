/* mgmt/cma/id_connect.h: an identifier's dealings with its peer, from request to disconnection.
 * One for UD looks up the peer's queue pair where the others connect. */
#pragma once

#include "mgmt/cma/id.h"

struct cm_id_parameters {
	struct cm_offer offer; /* we choose the PSN */
	struct cm_private_data private_data;
	uint32_t qkey; /* 0 for the usual one */
	uint8_t retry_count;
};

int cm_id_listen(struct cm_id *id);
int cm_id_connect(struct cm_id *id, const struct cm_id_parameters *parameters);
/* With NULL, the active side confirms the reply. A failure rejects the peer. */
int cm_id_accept(struct cm_id *id, const struct cm_id_parameters *parameters);
int cm_id_reject(struct cm_id *id, enum cm_reject_reason reason, struct cm_private_data data);
int cm_id_disconnect(struct cm_id *id);
/* Passes on an event that its queue pair has had. */
int cm_id_notify(struct cm_id *id, enum ibv_event_type event);
