#include "proto/opa/limits.h"

const char *opa_header_name(enum opa_header header)
{
	static const char *const names[] = { [OPA_HEADER_NONE] = "none",
					     [OPA_HEADER_8B] = "8B",
					     [OPA_HEADER_9B] = "9B",
					     [OPA_HEADER_10B] = "10B",
					     [OPA_HEADER_16B] = "16B" };

	return names[header];
}
