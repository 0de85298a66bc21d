/* mgmt/sm/dialect.h: how the manager's SMPs look on the wire. The stages and the model use
 * InfiniBand's layouts, in which a LID is cut to 16 bits, and a dialect translates. */
#pragma once

#include "mgmt/sm/requests.h"
#include "proto/opa/mad.h"

struct sm_dialect {
	uint8_t base_version, class_version;
	/* In the model's SwitchInfo, which has room for wider ones after InfiniBand's fields. */
	const struct field *linear_cap, *linear_top;
	/* In these two, `request` is NULL for an exchange that another began, and the result is
	 * `smp` itself or lies in `room`. */
	struct bytes (*encode)(const struct sm *sm, const struct sm_request *request,
			       struct bytes smp, uint8_t room[OPA_MAD_SIZE]);
	/* Shorter than MAD_SIZE if it is to be ignored. */
	struct bytes (*decode)(struct sm *sm, const struct sm_request *request, struct bytes smp,
			       uint8_t room[MAD_SIZE]);
	/* The whole LID that a port last said it has. */
	uint32_t (*held_lid)(const struct sm *sm, struct port_ref port);
};

const struct sm_dialect *sm_dialect(const struct sm *sm);

/* Sends an SMP of MAD_SIZE bytes in the dialect that its base version names. */
void sm_send_smp(struct sm *sm, const struct sm_request *request, const struct sm_address *to,
		 const uint8_t *smp, uint32_t timeout_ms);
