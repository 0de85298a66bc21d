/* core/takeover.h: finishes what a poster was in the middle of, and frees what it held.
 * For the service and its guardian. It needs nothing but the shared contexts. */
#pragma once

#include "datapath/executor.h"

/* No store or call of the poster's may be able to take effect any more. It may still be running,
 * and keeps its slot. False if this must be tried again. */
bool takeover_relieve(struct view *view, struct journal *journal);

/* For a slot whose fence is raised, or whose process has died. Once the poster has left it, this
 * relieves it if need be and opens the slot again. False while that cannot be done. */
bool takeover_reopen(struct view *view, struct journal *journal);

/* For the guardian: does the same for the slot of the service, and makes that its own. */
void takeover_service(struct view *view);
