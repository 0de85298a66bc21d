/* fault/event_effects.h: what each asynchronous event can hit, and what it does there. */
#pragma once

#include "fault/faults.h"

/* Offers an `event` rule what the device has of its scope, and hits what it chooses. */
void event_search_device(struct fault *fault, struct device *device);
/* Every open context of the device is lost, and its queue pairs fail. */
void event_kill_device(struct device *device);
/* Forgets the cables that the rule has pulled. */
void event_release_cables(struct fault *fault, bool puts_back);
