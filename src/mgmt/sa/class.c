/* mgmt/sa/class.c: what the administrator says that it can do (IBA 15.2.1.3). */
#include "datapath/qp.h"
#include "mgmt/sa/kinds.h"
#include "proto/mad/mad.h"

enum {
	CAN_MULTICAST = 1 << 9,
	CAN_MATCH_CAPABILITIES = 1 << 13,
};

enum {
	CAN2_MULTICAST_TOP = 1 << 3,
	CAN2_FULL_PORT_INFO = 1 << 6,
	CAN2_EXTENDED_SPEEDS = 1 << 7,
	CAN2_MATCH_CAPABILITIES2 = 1 << 10,
	CAN2_SEND_ONLY_FULL_MEMBER = 1 << 12,
	CAN2_WIDTH_2X = 1 << 13,
	CAN2_HDR = 1 << 15,
	CAN2_NDR = 1 << 17,
};

#define RESPONSE_TIME_268_MS 16

static uint16_t find_class(struct sa_query *query)
{
	uint8_t record[CLASS_PORT_INFO_SIZE] = { 0 };
	const struct writable_bytes to = { record, sizeof(record) };

	if (query->method != MAD_METHOD_GET)
		return MAD_STATUS_BAD_ATTRIBUTE;
	field_set(to, CLASS_PORT_INFO_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(to, CLASS_PORT_INFO_CLASS_VERSION, SA_CLASS_VERSION);
	field_set(to, CLASS_PORT_INFO_CAPABILITIES, CAN_MULTICAST | CAN_MATCH_CAPABILITIES);
	field_set(to, CLASS_PORT_INFO_CAPABILITIES2,
		  CAN2_MULTICAST_TOP | CAN2_FULL_PORT_INFO | CAN2_EXTENDED_SPEEDS |
			  CAN2_MATCH_CAPABILITIES2 | CAN2_SEND_ONLY_FULL_MEMBER | CAN2_WIDTH_2X |
			  CAN2_HDR | CAN2_NDR);
	field_set(to, CLASS_PORT_INFO_RESPONSE_TIME, RESPONSE_TIME_268_MS);
	field_set(to, CLASS_PORT_INFO_REDIRECT_QPN, GSI_QPN);
	field_set(to, CLASS_PORT_INFO_REDIRECT_QKEY, GSI_QKEY);
	field_set(to, CLASS_PORT_INFO_TRAP_QKEY, GSI_QKEY);
	sa_add(query, record);
	return 0;
}

const struct sa_kind sa_class_kind = {
	.attribute = SA_ATTRIBUTE_CLASS_PORT_INFO,
	.layout = &CLASS_PORT_INFO_LAYOUT,
	.find = find_class,
};
