/* soak/verbs/scribble.h: writes garbage over all that the provider has mapped, which is its rings,
 * their indexes and its doorbells. */
#pragma once

#include "end.h"

/* Comes before the device is opened. */
void scribble_note_mappings(bool wanted);
/* It calls the provider no more, which the garbage would crash. */
_Noreturn void scribble_for_ever(const struct end *end);
