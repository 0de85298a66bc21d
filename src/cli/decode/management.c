#include "cli/decode/management.h"

#include "packet/cm_messages.h"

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
	{ 0x12, "GetTable" },	   { 0x92, "GetTableResp" },
	{ 0x13, "GetTraceTable" }, { 0x14, "GetMulti" },
	{ 0x94, "GetMultiResp" },  { 0x15, "Delete" },
	{ 0x95, "DeleteResp" },	   { 0 },
};

static const struct code_name attributes[] = {
	{ 0x01, "ClassPortInfo" },
	{ 0x02, "Notice" },
	{ 0x03, "InformInfo" },
	{ 0 },
};

static const struct code_name subnet_attributes[] = {
	{ 0x10, "NodeDescription" },
	{ 0x11, "NodeInfo" },
	{ 0x12, "SwitchInfo" },
	{ 0x14, "GUIDInfo" },
	{ 0x15, "PortInfo" },
	{ 0x16, "P_KeyTable" },
	{ 0x17, "SLtoVLMappingTable" },
	{ 0x18, "VLArbitrationTable" },
	{ 0x19, "LinearForwardingTable" },
	{ 0x1b, "MulticastForwardingTable" },
	{ 0x20, "SMInfo" },
	{ 0 },
};

static const struct code_name administration_attributes[] = {
	{ 0x11, "NodeRecord" },
	{ 0x12, "PortInfoRecord" },
	{ 0x20, "LinkRecord" },
	{ 0x31, "ServiceRecord" },
	{ 0x35, "PathRecord" },
	{ 0x38, "MCMemberRecord" },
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
