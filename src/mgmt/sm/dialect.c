#include "mgmt/sm/dialect.h"

#include "mgmt/sm/opa/dialect.h"

static struct bytes encode_as_is(const struct sm *sm UNUSED,
				 const struct sm_request *request UNUSED, struct bytes smp,
				 uint8_t room[OPA_MAD_SIZE] UNUSED)
{
	return smp;
}

static struct bytes decode_as_is(struct sm *sm UNUSED, const struct sm_request *request UNUSED,
				 struct bytes smp, uint8_t room[MAD_SIZE] UNUSED)
{
	return smp;
}

static uint32_t held_lid(const struct sm *sm, struct port_ref port)
{
	return field_get32(model_port_info(&sm->model, port), PORT_INFO_LID);
}

static const struct sm_dialect infiniband_dialect = {
	.base_version = MAD_BASE_VERSION_IB,
	.class_version = SMP_CLASS_VERSION,
	.linear_cap = &SWITCH_INFO_LINEAR_CAP,
	.linear_top = &SWITCH_INFO_LINEAR_TOP,
	.encode = encode_as_is,
	.decode = decode_as_is,
	.held_lid = held_lid,
};

const struct sm_dialect *sm_dialect(const struct sm *sm)
{
	return sm->options.is_opa ? &opa_dialect : &infiniband_dialect;
}

void sm_send_smp(struct sm *sm, const struct sm_request *request, const struct sm_address *to,
		 const uint8_t *smp, uint32_t timeout_ms)
{
	uint8_t room[OPA_MAD_SIZE];

	sm->port->send(sm->port, to,
		       sm_dialect(sm)->encode(sm, request, (struct bytes){ smp, MAD_SIZE }, room),
		       timeout_ms);
}
