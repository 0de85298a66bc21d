/* fuzz/posting.h: steps that use the rings of a chosen end of the pair, in its adapter's format. */
#pragma once

#include "fuzz/choices.h"

fuzz_step post_send, post_receive, poll_completions;
/* Writes anything into one of the rings, their indexes or a usNIC's registers. */
fuzz_step scribble;
