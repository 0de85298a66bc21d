/* mgmt/sm/internal.h: what the stages and the other parts of the subnet manager share. */
#pragma once

#include "mgmt/sa/internal.h"
#include "mgmt/sm/model.h"
#include "mgmt/sm/sm.h"
#include "proto/mad/smp.h"
#include "proto/opa/mad.h"
#include "routing/routing.h"

/* Turns what agents answer into the topology's terms, and keeps it. */

/* What NodeInfo says. */
struct identity {
	struct topology_node node;
	uint64_t port_guid;
	uint8_t entry_port;
};

/* False if no node can be like that. */
bool identity_decode(struct bytes node_info, struct identity *identity);

void model_keep_node_info(struct model *model, struct port_ref port, struct bytes node_info);
void model_keep_description(struct model *model, uint32_t node, struct bytes description);
/* Without PortStateChange, so that writing it back hides no change. */
void model_keep_switch_info(struct model *model, uint32_t node, struct bytes switch_info);
/* Makes the request a Set of what its switch last said, and returns that for the caller to change.
 */
struct writable_bytes model_rewrite_switch_info(const struct model *model,
						struct sm_request *request);
void model_keep_port_info(struct model *model, struct port_ref port, struct bytes port_info);

/* Changes the model's cables, and keeps a directed route to all that is in
 * reach. */

/* `near` is within reach, and both ports are free. */
void cabling_connect(struct model *model, struct port_ref near, struct port_ref far);
/* What only this cable led to stops being present. Harmless without a cable. */
void cabling_cut(struct sm *sm, struct port_ref port);

/* How the manager's SMPs look on the wire. The stages and the model use
 * InfiniBand's layouts, in which a LID is cut to 16 bits, and a dialect translates. */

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

/* Speaks to Omni-Path's agents. */

extern const struct sm_dialect opa_dialect;

/* Does nothing on InfiniBand. */
int opa_dialect_create(struct sm *sm, struct error *err);
void opa_dialect_destroy(struct sm *sm);

/* Gives fresh Omni-Path ports their maps between service levels, service
 * channels and lanes, and both management keys. Lanes are mapped before a link is armed. */

extern const struct sm_stage opa_mappings_stage;

/* Runs the stages of a sweep in order, and again until nothing fails. */

int sweep_create(struct sm *sm, struct error *err);
void sweep_destroy(struct sm *sm);

/* A request has failed, and its stage does not call that harmless. */
void sweep_note_failure(struct sm *sm, const struct sm_stage *stage,
			const struct sm_request *request, int status);

/* Silences each trap, and has what it points at read again. */

/* `smp` is as it came, and `notice` is decoded. */
void traps_receive(struct sm *sm, const struct sm_address *from, struct bytes smp,
		   struct bytes notice);

/* Brings the model up to date by directed route. Flags in the model say what
 * is to be read; each answer sets more of them, and a failure leaves its own for the next sweep. */

extern const struct sm_stage discovery_stage;

int discovery_create(struct sm *sm, struct error *err);
void discovery_destroy(struct sm *sm);

/* Gives each end port its LIDs, and changes none that it can keep. */

extern const struct sm_stage lids_stage;

/* Writes each port's PortInfo, and takes its link from Init to Active. */

/* Gives ports their addresses and link settings, and arms them in the same Set. */
extern const struct sm_stage port_settings_stage;
/* Activates armed links, and asks the clients of fresh ports to register again. */
extern const struct sm_stage activation_stage;

/* Keeps the routes up with the model, and the linear tables with the routes.
 */

extern const struct sm_stage routing_stage, linear_tables_stage;

int forwarding_create(struct sm *sm, struct error *err);
void forwarding_destroy(struct sm *sm);

/* What the manager wants in one switch's multicast table.
 * It starts without blocks, so a switch that is on no tree costs no memory and no datagram. */

/* The masks of 16 ports for 32 MLIDs, as one SMP carries them. */
struct multicast_block {
	uint16_t masks[SMP_MULTICAST_MASKS];
	bool used; /* a tree has needed it; until then, the switch's own is left alone */
	bool unwritten;
};

struct multicast_table {
	uint32_t positions; /* of 16 ports each */
	uint32_t count;
	struct multicast_block blocks[]; /* by block number, then by position */
};

/* Keeps the switches' multicast tables in step with the groups and the cables.
 */

extern const struct sm_stage multicast_stage;

int multicast_create(struct sm *sm, struct error *err);
void multicast_destroy(struct sm *sm);

/* For a switch that is being written to. */
const struct multicast_table *multicast_wanted(const struct sm *sm, uint32_t node);

/* The group with this index has come, gone or changed its members. Its tree follows soon. */
void multicast_group_changed(struct sm *sm, uint32_t index);
/* For a handler that has succeeded: gives the status to return, such that the client hears only
 * once the switches have every change made so far. */
uint16_t multicast_answer_when_written(struct sa_query *query);
