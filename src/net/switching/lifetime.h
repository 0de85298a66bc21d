/* net/switching/lifetime.h: how long packets may wait in a lane that sends nothing (18.2.5.4).
 * This is what ends a credit deadlock. Time is counted in ticks, so that time in which the service
 * did not run is not held against a lane. */
#pragma once

#include "base/clock.h"
#include "net/switching/lane.h"

#define LIFETIME_TICK_NS (16 * NS_PER_MS)

/* A tick has passed. Returns how many packets to discard from the lane's head. */
uint32_t lifetime_tick(struct lane *lane);
