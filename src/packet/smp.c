#include "packet/smp.h"

#include "packet/smp_node.h"
#include "packet/smp_notice.h"
#include "packet/smp_port.h"

const struct layout *smp_attribute_layout(uint16_t attribute)
{
	switch (attribute) {
	case SMP_ATTRIBUTE_NOTICE:
		return &NOTICE_LAYOUT;
	case SMP_ATTRIBUTE_NODE_DESCRIPTION:
		return &NODE_DESCRIPTION_LAYOUT;
	case SMP_ATTRIBUTE_NODE_INFO:
		return &NODE_INFO_LAYOUT;
	case SMP_ATTRIBUTE_SWITCH_INFO:
		return &SWITCH_INFO_LAYOUT;
	case SMP_ATTRIBUTE_PORT_INFO:
		return &PORT_INFO_LAYOUT;
	case SMP_ATTRIBUTE_SM_INFO:
		return &SM_INFO_LAYOUT;
	case SMP_ATTRIBUTE_VENDOR_DIAG:
		return &VENDOR_DIAG_LAYOUT;
	case SMP_ATTRIBUTE_LED_INFO:
		return &LED_INFO_LAYOUT;
	case SMP_ATTRIBUTE_PORT_INFO_EXTENDED:
		return &PORT_EXTENDED_LAYOUT;
	case SMP_ATTRIBUTE_MELLANOX_PORT_INFO:
		return &MELLANOX_PORT_LAYOUT;
	default:
		return NULL;
	}
}

const struct layout *notice_details_layout(uint16_t trap_number)
{
	switch (trap_number) {
	case TRAP_GID_IN_SERVICE:
	case TRAP_GID_OUT_OF_SERVICE:
	case TRAP_GROUP_CREATED:
	case TRAP_GROUP_DELETED:
		return &NOTICE_GID_LAYOUT;
	case TRAP_LINK_STATE:
		return &NOTICE_LINK_LAYOUT;
	case TRAP_LINK_INTEGRITY:
	case TRAP_BUFFER_OVERRUN:
	case TRAP_FLOW_CONTROL_WATCHDOG:
		return &NOTICE_PORT_LAYOUT;
	case TRAP_CAPABILITIES:
		return &NOTICE_CHANGE_LAYOUT;
	case TRAP_SYSTEM_GUID:
		return &NOTICE_SYSTEM_LAYOUT;
	case TRAP_BAD_M_KEY:
		return &NOTICE_M_KEY_LAYOUT;
	case TRAP_BAD_P_KEY:
	case TRAP_BAD_Q_KEY:
		return &NOTICE_KEY_LAYOUT;
	case TRAP_SWITCH_BAD_P_KEY:
		return &NOTICE_SWITCH_LAYOUT;
	default:
		return NULL;
	}
}
