/* net/switching/landing.h: hands packets that have crossed the subnet to the node they reached.
 */
#pragma once

#include "net/switching/lane.h"

/* Frees the frames, which came into the node by `in`, and leaves the list empty. */
void landing_deliver(struct subnet_port *in, struct list *frames);
