#include "mgmt/sm/traps.h"

#include "mgmt/sa/subscriptions.h"
#include "proto/mad/smp.h"
#include "proto/opa/mad.h"

static void repress(struct sm *sm, const struct sm_address *to, struct bytes trap)
{
	uint8_t smp[OPA_MAD_SIZE];
	const struct writable_bytes header = { smp, MIN(trap.length, mad_size_limit(trap)) };

	memcpy(smp, trap.data, header.length);
	field_set(header, MAD_METHOD, MAD_METHOD_TRAP_REPRESS);
	field_set(header, SMP_M_KEY, sm->m_key);
	sm->port->send(sm->port, to, (struct bytes){ smp, header.length }, 0);
}

/* Returns the sweep that is needed. */
static enum sm_sweep_kind mark_changes(struct model *model, struct bytes notice, uint32_t lid)
{
	const uint16_t number = field_get16(notice, NOTICE_TRAP_NUMBER);
	const struct port_ref issuer = model_find_lid(model, lid);

	if (number != TRAP_LINK_STATE && number != TRAP_CAPABILITIES && number != TRAP_SYSTEM_GUID)
		return SM_SWEEP_NONE;
	if (issuer.node == NO_NODE)
		return number == TRAP_LINK_STATE ? SM_SWEEP_LIGHT : SM_SWEEP_HEAVY;

	struct model_node *node = &model->nodes[issuer.node];

	if (number == TRAP_SYSTEM_GUID) {
		model_port(model, issuer)->flags |= MODEL_TO_IDENTIFY;
	} else if (number == TRAP_LINK_STATE && model_is_switch(model, issuer.node)) {
		node->flags |= MODEL_TO_READ;
	} else {
		model_port(model, issuer)->flags |= MODEL_TO_READ;
		if (field_get(notice, NOTICE_CHANGE_OTHER))
			node->flags |= MODEL_TO_DESCRIBE;
	}
	return SM_SWEEP_CHANGES;
}

void traps_receive(struct sm *sm, const struct sm_address *from, struct bytes smp,
		   struct bytes notice)
{
	if (field_get16(smp, MAD_ATTRIBUTE) != SMP_ATTRIBUTE_NOTICE)
		return;

	const uint32_t issuer = field_get32(notice, NOTICE_ISSUER_LID) ?: from->lid;

	sm->statistics.traps++;
	repress(sm, from, smp);
	subscriptions_forward(sm, notice, issuer);
	if (field_get(notice, NOTICE_IS_GENERIC) &&
	    (sm->state == SM_STATE_MASTER || sm->state == SM_STATE_DISCOVERING))
		sm_sweep_soon(sm, mark_changes(&sm->model, notice, issuer));
}
