#include "topology/speed.h"

const char *link_speed_name(enum link_speed speed)
{
	static const char *const names[LINK_SPEEDS] = {
		[SPEED_SDR] = "SDR",	 [SPEED_DDR] = "DDR", [SPEED_QDR] = "QDR",
		[SPEED_FDR10] = "FDR10", [SPEED_FDR] = "FDR", [SPEED_EDR] = "EDR",
		[SPEED_HDR] = "HDR",	 [SPEED_NDR] = "NDR", [SPEED_XDR] = "XDR",
	};

	return names[speed];
}
