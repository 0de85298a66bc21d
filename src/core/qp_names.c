#include "core/qp_names.h"

#include <stdio.h>

#define NAMED(bit)                                                                                 \
	{                                                                                          \
		bit, #bit                                                                          \
	}

const char *qp_state_word(enum ibv_qp_state state)
{
	static const char *const words[] = { "RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR" };

	return state < ARRAY_SIZE(words) ? words[state] : "an unknown state";
}

struct attribute_names qp_attribute_names(uint32_t mask)
{
	static const struct {
		uint32_t bit;
		const char *name;
	} attributes[] = {
		NAMED(IBV_QP_CUR_STATE),
		NAMED(IBV_QP_EN_SQD_ASYNC_NOTIFY),
		NAMED(IBV_QP_ACCESS_FLAGS),
		NAMED(IBV_QP_PKEY_INDEX),
		NAMED(IBV_QP_PORT),
		NAMED(IBV_QP_QKEY),
		NAMED(IBV_QP_AV),
		NAMED(IBV_QP_PATH_MTU),
		NAMED(IBV_QP_TIMEOUT),
		NAMED(IBV_QP_RETRY_CNT),
		NAMED(IBV_QP_RNR_RETRY),
		NAMED(IBV_QP_RQ_PSN),
		NAMED(IBV_QP_MAX_QP_RD_ATOMIC),
		NAMED(IBV_QP_ALT_PATH),
		NAMED(IBV_QP_MIN_RNR_TIMER),
		NAMED(IBV_QP_SQ_PSN),
		NAMED(IBV_QP_MAX_DEST_RD_ATOMIC),
		NAMED(IBV_QP_PATH_MIG_STATE),
		NAMED(IBV_QP_CAP),
		NAMED(IBV_QP_DEST_QPN),
	};
	struct attribute_names names = { "" };
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(attributes) && used < sizeof(names.text); i++)
		if (mask & attributes[i].bit)
			used += (size_t)snprintf(names.text + used, sizeof(names.text) - used,
						 "%s%s", used ? " | " : "", attributes[i].name);
	return names;
}
