/* fault/port_change.h: changes a port's tables as an injected event says that they have. */
#pragma once

#include "core/device.h"

/* The change raises the event. False if the port has nothing of that kind to change. */
bool port_change(struct device *device, uint8_t number, enum ibv_event_type type);
