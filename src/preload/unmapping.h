/* preload/unmapping.h: under --check, marks the regions whose memory the program unmaps. */
#pragma once

#include "hca/key.h"

/* For a region that has just been registered. */
void unmapping_watch(struct key_entry *entry);
