/* The maps between service levels, channels and lanes. */
#include "net/subnet/channels.h"

#include "mgmt/sma/opa/attributes.h"

enum mad_status opa_map_get(const struct smp_call *call, struct writable_bytes data)
{
	memcpy(data.data, port_channel_map(call->port, (enum channel_map)call->selector),
	       SERVICE_CHANNELS);
	return status_of_check(call->modifier == 0);
}

enum mad_status opa_map_set(const struct smp_call *call, struct bytes data)
{
	if (call->modifier)
		return MAD_STATUS_BAD_VALUE;
	return status_of_write(
		port_write_channel_map(call->port, (enum channel_map)call->selector, data.data));
}

/* The port is the egress, and the modifier the ingress. */
enum mad_status opa_crossing_get(const struct smp_call *call, struct writable_bytes data)
{
	if (call->modifier > call->node->port_count)
		return MAD_STATUS_BAD_VALUE;
	memcpy(data.data, port_sc_to_sc(call->port, (uint8_t)call->modifier), SERVICE_CHANNELS);
	return MAD_STATUS_OK;
}

/* With the selector, for every later ingress too. */
enum mad_status opa_crossing_set(const struct smp_call *call, struct bytes data)
{
	const uint32_t last = call->selector ? call->node->port_count : call->modifier;
	int result = call->modifier > call->node->port_count ? -EINVAL : 0;

	for (uint32_t in = call->modifier; in <= last && !result; in++)
		result = port_write_sc_to_sc(call->port, (uint8_t)in, data.data);
	return status_of_write(result);
}

/* For the port, and every later egress. */
enum mad_status opa_fan_set(const struct smp_call *call, struct bytes data)
{
	struct smp_call one = *call;
	enum mad_status status = MAD_STATUS_OK;

	for (; one.port <= &call->node->ports[call->node->port_count] && !status; one.port++)
		status = opa_crossing_set(&one, data);
	return status;
}
