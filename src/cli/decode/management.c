#include "cli/decode/management.h"

#include "proto/mad/cm.h"
#include "proto/mad/sa.h"
#include "proto/mad/smp.h"

#include <stdio.h>

/* Tables of these end with a NULL name. */
struct code_name {
	uint16_t code;
	const char *name;
};

static const struct code_name methods[] = {
	{ MAD_METHOD_GET, "Get" },
	{ MAD_METHOD_SET, "Set" },
	{ MAD_METHOD_SEND, "Send" },
	{ MAD_METHOD_TRAP, "Trap" },
	{ MAD_METHOD_REPORT, "Report" },
	{ MAD_METHOD_TRAP_REPRESS, "TrapRepress" },
	{ MAD_METHOD_GET_RESPONSE, "GetResp" },
	{ MAD_METHOD_REPORT_RESPONSE, "ReportResp" },
	{ 0 },
};

static const struct code_name administration_methods[] = {
	{ SA_METHOD_GET_TABLE, "GetTable" },
	{ SA_METHOD_GET_TABLE | MAD_METHOD_RESPONSE_BIT, "GetTableResp" },
	{ SA_METHOD_GET_TRACE_TABLE, "GetTraceTable" },
	{ SA_METHOD_GET_MULTI, "GetMulti" },
	{ SA_METHOD_GET_MULTI | MAD_METHOD_RESPONSE_BIT, "GetMultiResp" },
	{ SA_METHOD_DELETE, "Delete" },
	{ SA_METHOD_DELETE | MAD_METHOD_RESPONSE_BIT, "DeleteResp" },
	{ 0 },
};

static const struct code_name attributes[] = {
	{ SA_ATTRIBUTE_CLASS_PORT_INFO, "ClassPortInfo" },
	{ SA_ATTRIBUTE_NOTICE, "Notice" },
	{ SA_ATTRIBUTE_INFORM_INFO, "InformInfo" },
	{ 0 },
};

static const struct code_name subnet_attributes[] = {
	{ SMP_ATTRIBUTE_NODE_DESCRIPTION, "NodeDescription" },
	{ SMP_ATTRIBUTE_NODE_INFO, "NodeInfo" },
	{ SMP_ATTRIBUTE_SWITCH_INFO, "SwitchInfo" },
	{ SMP_ATTRIBUTE_GUID_INFO, "GUIDInfo" },
	{ SMP_ATTRIBUTE_PORT_INFO, "PortInfo" },
	{ SMP_ATTRIBUTE_PKEY_TABLE, "P_KeyTable" },
	{ SMP_ATTRIBUTE_SL_TO_VL, "SLtoVLMappingTable" },
	{ SMP_ATTRIBUTE_VL_ARBITRATION, "VLArbitrationTable" },
	{ SMP_ATTRIBUTE_LINEAR_FORWARDING, "LinearForwardingTable" },
	{ SMP_ATTRIBUTE_MULTICAST_FORWARDING, "MulticastForwardingTable" },
	{ SMP_ATTRIBUTE_SM_INFO, "SMInfo" },
	{ 0 },
};

static const struct code_name administration_attributes[] = {
	{ SA_ATTRIBUTE_NODE_RECORD, "NodeRecord" },
	{ SA_ATTRIBUTE_PORT_INFO_RECORD, "PortInfoRecord" },
	{ SA_ATTRIBUTE_LINK_RECORD, "LinkRecord" },
	{ SA_ATTRIBUTE_SERVICE_RECORD, "ServiceRecord" },
	{ SA_ATTRIBUTE_PATH_RECORD, "PathRecord" },
	{ SA_ATTRIBUTE_MCMEMBER_RECORD, "MCMemberRecord" },
	{ 0 },
};

static const struct code_name performance_attributes[] = {
	{ 0x12, "PortCounters" },
	{ 0x1d, "PortCountersExtended" },
	{ 0 },
};

static const struct class_names {
	const char *name;
	const struct code_name *methods, *attributes; /* besides those of every class */
} classes[UINT8_MAX + 1] = {
	[MAD_CLASS_SUBNET] = { "SMP", NULL, subnet_attributes },
	[MAD_CLASS_SUBNET_DIRECTED] = { "DR-SMP", NULL, subnet_attributes },
	[MAD_CLASS_SUBNET_ADMINISTRATION] = { "SA", administration_methods,
					      administration_attributes },
	[MAD_CLASS_PERFORMANCE] = { "Perf", NULL, performance_attributes },
	[MAD_CLASS_CM] = { "CM", NULL, NULL },
};

#define HIGHLIGHTS_MAX 7

static const struct field *const cm_highlights[][HIGHLIGHTS_MAX + 1] = {
	[CM_ATTRIBUTE_REQ] = { &CM_REQ_LOCAL_ID, &CM_REQ_SERVICE_ID, &CM_REQ_QPN,
			       &CM_REQ_STARTING_PSN },
	[CM_ATTRIBUTE_MRA] = { &CM_MRA_LOCAL_ID, &CM_MRA_REMOTE_ID, &CM_MRA_SERVICE_TIMEOUT },
	[CM_ATTRIBUTE_REJ] = { &CM_REJ_LOCAL_ID, &CM_REJ_REMOTE_ID, &CM_REJ_REASON },
	[CM_ATTRIBUTE_REP] = { &CM_REP_LOCAL_ID, &CM_REP_REMOTE_ID, &CM_REP_QPN,
			       &CM_REP_STARTING_PSN },
	[CM_ATTRIBUTE_RTU] = { &CM_RTU_LOCAL_ID, &CM_RTU_REMOTE_ID },
	[CM_ATTRIBUTE_DREQ] = { &CM_DREQ_LOCAL_ID, &CM_DREQ_REMOTE_ID, &CM_DREQ_REMOTE_QPN },
	[CM_ATTRIBUTE_DREP] = { &CM_DREP_LOCAL_ID, &CM_DREP_REMOTE_ID },
	[CM_ATTRIBUTE_SIDR_REQ] = { &CM_SIDR_REQ_ID, &CM_SIDR_REQ_SERVICE_ID },
	[CM_ATTRIBUTE_SIDR_REP] = { &CM_SIDR_REP_ID, &CM_SIDR_REP_STATUS, &CM_SIDR_REP_QPN,
				    &CM_SIDR_REP_QKEY },
};

static const struct field *const header_highlights[] = {
	&MAD_TRANSACTION_ID,
	&MAD_MODIFIER,
	&MAD_STATUS,
	NULL,
};

static const char *find_name(const struct code_name *table, uint16_t code)
{
	while (table && table->name && table->code != code)
		table++;
	return table ? table->name : NULL;
}

/* Appends a code's name, or else the code itself. */
static void append(struct mad_description *description, const char *name, const char *what,
		   uint16_t code)
{
	const size_t used = strlen(description->name);
	const size_t room = sizeof(description->name) - used;
	const char *space = used ? " " : "";

	if (name)
		(void)snprintf(description->name + used, room, "%s%s", space, name);
	else
		(void)snprintf(description->name + used, room, "%s%s 0x%02x", space, what, code);
}

void mad_describe(struct bytes mad, struct mad_description *description)
{
	const uint8_t class = field_get8(mad, MAD_CLASS);
	const uint8_t method = field_get8(mad, MAD_METHOD);
	const uint16_t attribute = field_get16(mad, MAD_ATTRIBUTE);
	const struct class_names *names = &classes[class];

	*description = (struct mad_description){
		.body = class == MAD_CLASS_CM ? cm_message_layout(attribute) : NULL,
		.highlights = header_highlights,
	};
	append(description, names->name, "class", class);
	if (description->body) {
		append(description, description->body->name + strlen("CM_"), "", 0);
		if (attribute < ARRAY_SIZE(cm_highlights))
			description->highlights = cm_highlights[attribute];
		return;
	}
	append(description, find_name(names->methods, method) ?: find_name(methods, method),
	       "method", method);
	append(description,
	       find_name(names->attributes, attribute) ?: find_name(attributes, attribute),
	       "attribute", attribute);
}
