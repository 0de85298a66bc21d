/* uapi/ucma/abi.h: the rdma_cm device's ABI, with what older system headers lack. */
#pragma once

/* It must come before the kernel's own definitions of addresses. */
#include <netinet/in.h>

#include <rdma/rdma_user_cm.h>
#include <stddef.h>

#define UCMA_EVENT_MIN_BYTES offsetof(struct rdma_ucm_event_resp, reserved)
#define UCMA_OPTION_MAX_BYTES 32768

/* Since Linux 6.18. */
enum {
	UCMA_CMD_RESOLVE_IB_SERVICE = RDMA_USER_CM_CMD_JOIN_MCAST + 1,
	UCMA_CMD_WRITE_EVENT,
	UCMA_COMMANDS
};

struct ucma_write_event {
	uint32_t id, reserved;
	uint32_t event, status;
	uint64_t argument;
};
