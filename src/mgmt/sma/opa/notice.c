/* Omni-Path's form of a notice. */
#include "mgmt/sma/opa/attributes.h"
#include "mgmt/sma/traps.h"
#include "proto/opa/smp_node.h"

static const struct field_pair NOTHING[] = { { 0 } };
static const struct field_pair PORT[] = { TWIN(NOTICE_PORT_NUMBER), { 0 } };
static const struct field_pair SYSTEM[] = { TWIN(NOTICE_SYSTEM_GUID), { 0 } };

static const struct field_pair CHANGE[] = {
	{ &NOTICE_CHANGE_CAPABILITIES, &OPA_NOTICE_PORT_CAPABILITIES },
	{ &NOTICE_CHANGE_FLAGS, &OPA_NOTICE_PORT_CHANGES },
	{ 0 },
};

static const struct field_pair M_KEY[] = {
	{ &WIDE_NOTICE_SLID, &OPA_NOTICE_M_KEY_LID },
	TWIN(NOTICE_M_KEY_METHOD),
	TWIN(NOTICE_M_KEY_ATTRIBUTE),
	TWIN(NOTICE_M_KEY_MODIFIER),
	TWIN(NOTICE_M_KEY_KEY),
	{ 0 },
};

static const struct field_pair KEY[] = {
	{ &WIDE_NOTICE_SLID, &OPA_NOTICE_KEY_SLID },
	{ &WIDE_NOTICE_DLID, &OPA_NOTICE_KEY_DLID },
	TWIN(NOTICE_KEY_VALUE),
	TWIN(NOTICE_KEY_SL),
	TWIN(NOTICE_KEY_SOURCE_QP),
	TWIN(NOTICE_KEY_DESTINATION_QP),
	{ 0 },
};

static const struct field_pair SWITCH[] = {
	{ &WIDE_NOTICE_SLID, &OPA_NOTICE_SWITCH_SLID },
	{ &WIDE_NOTICE_DLID, &OPA_NOTICE_SWITCH_DLID },
	TWIN(NOTICE_SWITCH_VALID),
	TWIN(NOTICE_SWITCH_P_KEY),
	TWIN(NOTICE_SWITCH_SL),
	TWIN(NOTICE_SWITCH_SOURCE_QP),
	TWIN(NOTICE_SWITCH_DESTINATION_QP),
	{ 0 },
};

static const struct {
	enum trap_number first, last;
	const struct field_pair *pairs;
	const struct field *issuer; /* where the details repeat the issuer's LID */
} DETAILS[] = {
	{ TRAP_LINK_STATE, TRAP_LINK_STATE, NOTHING, &OPA_NOTICE_PORT_LID },
	{ TRAP_LINK_INTEGRITY, TRAP_FLOW_CONTROL_WATCHDOG, PORT, &OPA_NOTICE_PORT_LID },
	{ TRAP_CAPABILITIES, TRAP_CAPABILITIES, CHANGE, &OPA_NOTICE_PORT_LID },
	{ TRAP_SYSTEM_GUID, TRAP_SYSTEM_GUID, SYSTEM, &OPA_NOTICE_SYSTEM_LID },
	{ TRAP_BAD_M_KEY, TRAP_BAD_M_KEY, M_KEY, NULL },
	{ TRAP_BAD_P_KEY, TRAP_BAD_Q_KEY, KEY, NULL },
	{ TRAP_SWITCH_BAD_P_KEY, TRAP_SWITCH_BAD_P_KEY, SWITCH, NULL },
};

void opa_notice_translate(struct bytes notice, uint32_t issuer_lid, struct writable_bytes opa)
{
	const uint16_t number = field_get16(notice, NOTICE_TRAP_NUMBER);

	fields_to_opa(NOTICE_TWINS, notice, opa);
	field_set(opa, OPA_NOTICE_ISSUER_LID, issuer_lid);
	for (size_t row = 0; row < ARRAY_SIZE(DETAILS); row++) {
		if (number < DETAILS[row].first || number > DETAILS[row].last)
			continue;
		fields_to_opa(DETAILS[row].pairs, notice, opa);
		if (DETAILS[row].issuer)
			field_set(opa, *DETAILS[row].issuer, issuer_lid);
	}
}
