#include "proto/mad/cm.h"

const struct layout *cm_message_layout(uint16_t attribute)
{
	static const struct layout *const layouts[] = {
		[CM_ATTRIBUTE_REQ] = &CM_REQ_LAYOUT,
		[CM_ATTRIBUTE_MRA] = &CM_MRA_LAYOUT,
		[CM_ATTRIBUTE_REJ] = &CM_REJ_LAYOUT,
		[CM_ATTRIBUTE_REP] = &CM_REP_LAYOUT,
		[CM_ATTRIBUTE_RTU] = &CM_RTU_LAYOUT,
		[CM_ATTRIBUTE_DREQ] = &CM_DREQ_LAYOUT,
		[CM_ATTRIBUTE_DREP] = &CM_DREP_LAYOUT,
		[CM_ATTRIBUTE_SIDR_REQ] = &CM_SIDR_REQ_LAYOUT,
		[CM_ATTRIBUTE_SIDR_REP] = &CM_SIDR_REP_LAYOUT,
	};

	return attribute < ARRAY_SIZE(layouts) ? layouts[attribute] : NULL;
}
