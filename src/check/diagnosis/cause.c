#include "check/diagnosis/cause.h"

#include <stdarg.h>
#include <stdio.h>

bool cause_set(struct cause *cause, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	(void)vsnprintf(cause->text, sizeof(cause->text), format, arguments);
	va_end(arguments);
	return true;
}

const char *operation_words(enum operation operation)
{
	static const char *const words[OPERATIONS] = {
		[OP_INVALID] = "request",
		[OP_SEND] = "send",
		[OP_SEND_IMM] = "send with immediate",
		[OP_SEND_INV] = "send with invalidate",
		[OP_WRITE] = "RDMA write",
		[OP_WRITE_IMM] = "RDMA write with immediate",
		[OP_READ] = "RDMA read",
		[OP_COMPARE_SWAP] = "atomic compare and swap",
		[OP_FETCH_ADD] = "atomic fetch and add",
		[OP_ATOMIC_WRITE] = "atomic write",
		[OP_BIND] = "window bind",
		[OP_LOCAL_INV] = "local invalidation",
	};

	return words[operation];
}

const char *status_words(enum ibv_wc_status status)
{
	static const char *const words[] = {
		[IBV_WC_LOC_LEN_ERR] = "IBV_WC_LOC_LEN_ERR (local length error)",
		[IBV_WC_LOC_QP_OP_ERR] = "IBV_WC_LOC_QP_OP_ERR (local QP operation error)",
		[IBV_WC_LOC_PROT_ERR] = "IBV_WC_LOC_PROT_ERR (local protection error)",
		[IBV_WC_MW_BIND_ERR] = "IBV_WC_MW_BIND_ERR (memory management operation error)",
		[IBV_WC_BAD_RESP_ERR] = "IBV_WC_BAD_RESP_ERR (bad response error)",
		[IBV_WC_LOC_ACCESS_ERR] = "IBV_WC_LOC_ACCESS_ERR (local access error)",
		[IBV_WC_REM_INV_REQ_ERR] = "IBV_WC_REM_INV_REQ_ERR (remote invalid request error)",
		[IBV_WC_REM_ACCESS_ERR] = "IBV_WC_REM_ACCESS_ERR (remote access error)",
		[IBV_WC_REM_OP_ERR] = "IBV_WC_REM_OP_ERR (remote operation error)",
		[IBV_WC_RETRY_EXC_ERR] = "IBV_WC_RETRY_EXC_ERR (transport retry counter exceeded)",
		[IBV_WC_RNR_RETRY_EXC_ERR] =
			"IBV_WC_RNR_RETRY_EXC_ERR (RNR retry counter exceeded)",
	};

	return status < ARRAY_SIZE(words) && words[status] ? words[status] : "an error";
}

const char *access_words(uint32_t access)
{
	return access & IBV_ACCESS_LOCAL_WRITE	   ? "IBV_ACCESS_LOCAL_WRITE"
	       : access & IBV_ACCESS_REMOTE_WRITE  ? "IBV_ACCESS_REMOTE_WRITE"
	       : access & IBV_ACCESS_REMOTE_READ   ? "IBV_ACCESS_REMOTE_READ"
	       : access & IBV_ACCESS_REMOTE_ATOMIC ? "IBV_ACCESS_REMOTE_ATOMIC"
						   : "IBV_ACCESS_MW_BIND";
}
