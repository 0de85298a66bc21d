/* core/qp_names.h: queue pair states and attributes, as programs write them. */
#pragma once

#include "datapath/qp.h"

struct attribute_names {
	char text[400];
};

/* "RTR" and so on. */
const char *qp_state_word(enum ibv_qp_state state);
/* Like "IBV_QP_AV | IBV_QP_PORT". */
struct attribute_names qp_attribute_names(uint32_t mask);
