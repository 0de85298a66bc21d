/* preload/pin/pins.h: pins the pages of this process's regions: whatever the program does to its
 * mappings, a region keeps them. A forked child starts with no pins. Any thread may call these. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct pin;
struct share;

/* When the process attaches. */
void pins_start(void);

/* Made before the command, so that nothing can fail after it. `length` may be 0. It takes `share`
 * over, which may be NULL. NULL when out of memory. */
struct pin *pin_create(uint64_t address, uint64_t length, struct share *share);
void pin_discard(struct pin *pin);
/* The pin is now that region's, in place of any that it had. */
void pin_assign(struct pin *pin, uint16_t device, uint32_t key);

/* Call it once no peer can reach the region. */
void pin_release(uint16_t device, uint32_t key);
void pins_release_ended(uint16_t device, bool (*has_ended)(uint16_t device, uint32_t key));
