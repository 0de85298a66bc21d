/* mgmt/mad/reassembly.h: RMPP's receiver, which joins segments into a message (IBA 13.6.5). */
#pragma once

#include "mgmt/mad/layer.h"

typedef void message_taker(struct mad_agent *agent, const struct mad_datagram *message);

/* For a valid DATA segment. If that completes a message, the last thing it does is call `take`. */
void reassembly_receive(struct mad_agent *agent, const struct mad_datagram *segment,
			message_taker *take);
/* Forgets the message whose sender has given up with this datagram, if there is one. */
void reassembly_abandon(struct mad_agent *agent, const struct mad_datagram *datagram);
void reassemblies_drop(struct mad_agent *agent);
