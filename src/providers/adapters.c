#include "providers/adapters.h"

#define DECLARE(name) extern const struct adapter name##_adapter;
#define ROW(name) &name##_adapter,

EACH_ADAPTER(DECLARE)

const struct adapter *const adapters[ADAPTER_KINDS] = { EACH_ADAPTER(ROW) };
