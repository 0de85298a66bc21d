/* proto/opa/twins.h: copies the fields that mean the same in InfiniBand's attributes and in
 * Omni-Path's. */
#pragma once

#include "proto/ib/lid.h"
#include "proto/mad/smp_node.h"
#include "proto/mad/smp_notice.h"
#include "proto/opa/smp_node.h"

/* A list ends with an empty pair. */
struct field_pair {
	const struct field *infiniband, *opa;
};

/* clang-format off */
#define TWIN(name) { &(name), &OPA_##name }
/* clang-format on */

static const struct field_pair NODE_INFO_TWINS[] = {
	TWIN(NODE_INFO_BASE_VERSION),
	TWIN(NODE_INFO_CLASS_VERSION),
	TWIN(NODE_INFO_TYPE),
	TWIN(NODE_INFO_PORT_COUNT),
	TWIN(NODE_INFO_SYSTEM_GUID),
	TWIN(NODE_INFO_GUID),
	TWIN(NODE_INFO_PORT_GUID),
	TWIN(NODE_INFO_PARTITION_CAP),
	TWIN(NODE_INFO_DEVICE_ID),
	TWIN(NODE_INFO_REVISION),
	TWIN(NODE_INFO_LOCAL_PORT),
	TWIN(NODE_INFO_VENDOR_ID),
	{ 0 },
};

static const struct field_pair NOTICE_TWINS[] = {
	TWIN(NOTICE_IS_GENERIC),
	TWIN(NOTICE_TYPE),
	TWIN(NOTICE_PRODUCER),
	TWIN(NOTICE_TRAP_NUMBER),
	{ 0 },
};

static inline void fields_to_opa(const struct field_pair *pairs, struct bytes infiniband,
				 struct writable_bytes opa)
{
	for (; pairs->opa; pairs++)
		field_set(opa, *pairs->opa, field_get(infiniband, *pairs->infiniband));
}

static inline void fields_from_opa(const struct field_pair *pairs, struct bytes opa,
				   struct writable_bytes infiniband)
{
	for (; pairs->opa; pairs++)
		field_set(infiniband, *pairs->infiniband, field_get(opa, *pairs->opa));
}

/* In both of these, 0 stays 0. */
static inline uint32_t multicast_top_to_opa(uint32_t top)
{
	return top ? top - LID_MULTICAST_FIRST + OPA_MULTICAST_TOP_BASE : 0;
}

static inline uint32_t multicast_top_from_opa(uint32_t top)
{
	return top ? top - OPA_MULTICAST_TOP_BASE + LID_MULTICAST_FIRST : 0;
}
