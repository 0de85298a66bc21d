#include "providers/adapter.h"

#include "providers/hns/hns.h"
#include "providers/rxe/queues.h"

const struct queue_format *const adapter_formats[ADAPTER_KINDS] = {
	[ADAPTER_RXE] = &rxe_format,
	[ADAPTER_HNS] = &hns_format,
	/* Its rings are adapter/usnic's. The transport sees queues that stay empty. */
	[ADAPTER_USNIC] = &rxe_format,
};
