/* soak/driver/scenes.h: what the driver can do to its victims. */
#pragma once

#include <stdint.h>

/* Kills that many at seeded moments, amid stops, forks, flaps and destruction. */
void scene_chaos(uint32_t kills);
/* Has that many scribble on their own queues. */
void scene_scribble(uint32_t victims);
/* Kills a poster after every `stride`th change that it makes to shared state. */
void scene_steps(uint32_t stride);
/* Stops it there instead, has the others go on and tear its target down, and continues it. */
void scene_stops(uint32_t stride);
