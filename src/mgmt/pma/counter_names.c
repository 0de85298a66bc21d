#include "mgmt/pma/counter_names.h"

static const char *const names[PORT_COUNTERS] = {
	[COUNTER_XMIT_BYTES] = "PortXmitData",
	[COUNTER_RCV_BYTES] = "PortRcvData",
	[COUNTER_XMIT_PACKETS] = "PortXmitPkts",
	[COUNTER_RCV_PACKETS] = "PortRcvPkts",
	[COUNTER_UNICAST_XMIT_PACKETS] = "PortUnicastXmitPkts",
	[COUNTER_UNICAST_RCV_PACKETS] = "PortUnicastRcvPkts",
	[COUNTER_MULTICAST_XMIT_PACKETS] = "PortMulticastXmitPkts",
	[COUNTER_MULTICAST_RCV_PACKETS] = "PortMulticastRcvPkts",
	[COUNTER_SYMBOL_ERRORS] = "SymbolErrorCounter",
	[COUNTER_LINK_RECOVERIES] = "LinkErrorRecoveryCounter",
	[COUNTER_LINK_DOWNED] = "LinkDownedCounter",
	[COUNTER_RCV_ERRORS] = "PortRcvErrors",
	[COUNTER_RCV_REMOTE_PHYSICAL_ERRORS] = "PortRcvRemotePhysicalErrors",
	[COUNTER_RCV_SWITCH_RELAY_ERRORS] = "PortRcvSwitchRelayErrors",
	[COUNTER_XMIT_DISCARDS] = "PortXmitDiscards",
	[COUNTER_XMIT_CONSTRAINT_ERRORS] = "PortXmitConstraintErrors",
	[COUNTER_RCV_CONSTRAINT_ERRORS] = "PortRcvConstraintErrors",
	[COUNTER_LINK_INTEGRITY_ERRORS] = "LocalLinkIntegrityErrors",
	[COUNTER_BUFFER_OVERRUNS] = "ExcessiveBufferOverrunErrors",
	[COUNTER_VL15_DROPPED] = "VL15Dropped",
	[COUNTER_XMIT_WAIT] = "PortXmitWait",
	[COUNTER_QP1_DROPPED] = "QP1Dropped",
};

const char *port_counter_name(enum port_counter counter)
{
	return names[counter];
}
