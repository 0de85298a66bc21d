/* preload/share/movable.h: judges which pages can be moved without harm. In doubt, none can.
 * Threads: the caller serialises every call, and has blocked signals. */
#pragma once

#include "preload/span.h"

/* Whether only the calling thread can write to private memory: no other thread, and no device. */
bool movable_process_is_alone(void);

/* Whether the process can spare the mappings for one more extent beside `extents`. */
bool movable_has_room(uint32_t extents);

/* The first stretch of `pages` that may move and is within one mapping. Empty if there is none. */
struct span movable_first(struct span pages);

/* The stack that the caller, and whatever it goes on to call, is using. */
struct span movable_live_stack(void);
