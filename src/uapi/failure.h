/* uapi/failure.h: the one place that explains a failed command of uverbs or rdma_cm. */
#pragma once

#include "datapath/explain.h"
#include "uapi/file.h"

struct failed_call {
	const char *name; /* of the library's function */
	int32_t pid;
	uint32_t qpn;	  /* or 0 */
	int status;	  /* -errno */
	bool is_injected; /* it follows from a fault rule */
};

/* Comes before each command, so that none is given an earlier one's reason. */
void failure_forget(const struct ufile *file);
/* Says nothing of a probe for a feature, or of a call that is only to be repeated. */
void failure_explain(const struct ufile *file, const struct failed_call *call);
/* Where the handlers of a file with no device leave their reason. */
struct error *failure_reason(const struct ufile *file);
