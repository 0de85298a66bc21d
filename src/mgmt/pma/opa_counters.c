/* mgmt/pma/opa_counters.c: the performance agent's responses in Omni-Path's class version, from
 * the same counts as InfiniBand's. */
#include "mgmt/pma/pma.h"

#include "proto/mad/mad.h"
#include "proto/opa/mad.h"

#include <string.h>

#define SELECTABLE_PORTS 256

/* Those that InfiniBand has too. Of the rest, only congestion marks are counted. */
static const struct source {
	bool is_counted;
	enum port_counter counter;
} sources[OPA_COUNTERS] = {
	[OPA_XMIT_DATA] = { true, COUNTER_XMIT_BYTES },
	[OPA_RCV_DATA] = { true, COUNTER_RCV_BYTES },
	[OPA_XMIT_PACKETS] = { true, COUNTER_XMIT_PACKETS },
	[OPA_RCV_PACKETS] = { true, COUNTER_RCV_PACKETS },
	[OPA_MULTICAST_XMIT_PACKETS] = { true, COUNTER_MULTICAST_XMIT_PACKETS },
	[OPA_MULTICAST_RCV_PACKETS] = { true, COUNTER_MULTICAST_RCV_PACKETS },
	[OPA_XMIT_WAIT] = { true, COUNTER_XMIT_WAIT },
	[OPA_RCV_CONSTRAINT_ERRORS] = { true, COUNTER_RCV_CONSTRAINT_ERRORS },
	[OPA_RCV_SWITCH_RELAY_ERRORS] = { true, COUNTER_RCV_SWITCH_RELAY_ERRORS },
	[OPA_XMIT_DISCARDS] = { true, COUNTER_XMIT_DISCARDS },
	[OPA_XMIT_CONSTRAINT_ERRORS] = { true, COUNTER_XMIT_CONSTRAINT_ERRORS },
	[OPA_RCV_REMOTE_PHYSICAL_ERRORS] = { true, COUNTER_RCV_REMOTE_PHYSICAL_ERRORS },
	[OPA_LINK_INTEGRITY_ERRORS] = { true, COUNTER_LINK_INTEGRITY_ERRORS },
	[OPA_RCV_ERRORS] = { true, COUNTER_RCV_ERRORS },
	[OPA_BUFFER_OVERRUNS] = { true, COUNTER_BUFFER_OVERRUNS },
	[OPA_LINK_RECOVERIES] = { true, COUNTER_LINK_RECOVERIES },
	[OPA_LINK_DOWNED] = { true, COUNTER_LINK_DOWNED },
};

static const struct {
	bool is_counted;
	enum lane_counter counter;
} lane_sources[OPA_COUNTERS] = {
	[OPA_XMIT_DATA] = { true, LANE_XMIT_BYTES },
	[OPA_RCV_DATA] = { true, LANE_RCV_BYTES },
	[OPA_XMIT_PACKETS] = { true, LANE_XMIT_PACKETS },
	[OPA_RCV_PACKETS] = { true, LANE_RCV_PACKETS },
	[OPA_XMIT_WAIT] = { true, LANE_XMIT_WAIT },
	[OPA_XMIT_DISCARDS] = { true, LANE_XMIT_DISCARDS },
	[OPA_MARK_FECN] = { true, LANE_FECN_SET },
	[OPA_RCV_FECN] = { true, LANE_FECN_RECEIVED },
	[OPA_RCV_BECN] = { true, LANE_BECN_RECEIVED },
};

struct exchange {
	struct subnet_port *asked;
	struct bytes from;
	uint32_t port_count; /* as the modifier says */
	struct writable_bytes to;
	uint32_t length; /* of the answer so far, which may be more than fits */
};

typedef void port_action(struct exchange *exchange, struct subnet_port *port);

static void put(struct exchange *exchange, uint32_t bits, uint64_t value)
{
	field_set(exchange->to, (struct field){ .offset = 8 * exchange->length, .width = bits },
		  value);
	exchange->length += bits / 8;
}

static void echo(struct exchange *exchange, size_t size)
{
	memcpy(exchange->to.data, exchange->from.data, MIN(size, exchange->from.length));
	exchange->length = (uint32_t)size;
}

static uint64_t *kept(struct subnet_port *port, enum opa_counter counter)
{
	struct port_counters *counters = performance_counters(port);

	if (!counters)
		return NULL;
	switch (counter) {
	case OPA_MARK_FECN:
		return &counters->marks[MARK_FECN_SET];
	case OPA_RCV_FECN:
		return &counters->marks[MARK_FECN_RECEIVED];
	case OPA_RCV_BECN:
		return &counters->marks[MARK_BECN_RECEIVED];
	default:
		return sources[counter].is_counted ? &counters->values[sources[counter].counter]
						   : NULL;
	}
}

static uint64_t as_shown(enum opa_counter counter, uint64_t value)
{
	if (counter == OPA_XMIT_DATA || counter == OPA_RCV_DATA)
		return value / OPA_FLIT_BYTES;
	return MIN(value, UINT64_MAX >> (64 - opa_counter_bits(counter)));
}

static uint64_t count(struct subnet_port *port, enum opa_counter counter)
{
	const uint64_t *value = kept(port, counter);

	return value ? as_shown(counter, *value) : 0;
}

static uint64_t count_on_lane(struct subnet_port *port, uint32_t vl, enum opa_counter counter)
{
	const uint64_t *total = lane_sources[counter].is_counted ? kept(port, counter) : NULL;

	return total ? as_shown(counter,
				lane_share(port, vl, lane_sources[counter].counter, *total))
		     : 0;
}

static void put_counters(struct exchange *exchange, struct subnet_port *port,
			 enum opa_counter first, enum opa_counter end)
{
	for (enum opa_counter counter = first; counter < end; counter++)
		put(exchange, opa_counter_bits(counter), count(port, counter));
}

/* A bit for each counter in a lane's row. */
enum {
	LANE_DATA = ((1 << OPA_FIRST_ERROR) - 1) &
		    ~(1 << OPA_MULTICAST_XMIT_PACKETS | 1 << OPA_MULTICAST_RCV_PACKETS),
	LANE_ERRORS = 1 << OPA_XMIT_DISCARDS,
};

static void put_lanes(struct exchange *exchange, struct subnet_port *port, struct field select,
		      uint32_t row)
{
	for (uint32_t lanes = field_get32(exchange->from, select); lanes; lanes &= lanes - 1)
		for (enum opa_counter counter = 0; counter < OPA_COUNTERS; counter++)
			if (row >> counter & 1)
				put(exchange, 64,
				    count_on_lane(port, (uint32_t)__builtin_ctz(lanes), counter));
}

static uint8_t link_quality(const struct subnet_port *port)
{
	return port->state > IBV_PORT_DOWN ? OPA_LINK_QUALITY_EXCELLENT : 0;
}

static uint32_t coarseness(struct bytes from, enum opa_counter counter)
{
	const uint32_t integrity = field_get32(from, OPA_PERF_MANY_INTEGRITY_RESOLUTION);
	const uint32_t recovery = field_get32(from, OPA_PERF_MANY_RECOVERY_RESOLUTION);

	if (counter == OPA_LINK_INTEGRITY_ERRORS && integrity)
		return integrity + OPA_INTEGRITY_RESOLUTION_BASE;
	if (counter == OPA_LINK_RECOVERIES && recovery)
		return recovery + OPA_RECOVERY_RESOLUTION_BASE;
	return 0;
}

static void put_data_record(struct exchange *exchange, struct subnet_port *port)
{
	uint64_t errors = 0;

	for (enum opa_counter counter = OPA_FIRST_ERROR; counter < OPA_COUNTERS; counter++)
		errors += MIN(count(port, counter) >> coarseness(exchange->from, counter),
			      UINT64_MAX - errors);
	put(exchange, 8, port->number);
	put(exchange, 56, link_quality(port));
	put_counters(exchange, port, 0, OPA_FIRST_ERROR);
	put(exchange, 64, errors);
	put_lanes(exchange, port, OPA_PERF_MANY_SELECT, LANE_DATA);
}

static void put_error_record(struct exchange *exchange, struct subnet_port *port)
{
	put(exchange, 8, port->number);
	put(exchange, 56, 0);
	put_counters(exchange, port, OPA_FIRST_ERROR, OPA_COUNTERS);
	put(exchange, 56, 0);
	put_lanes(exchange, port, OPA_PERF_MANY_SELECT, LANE_ERRORS);
}

/* No port keeps the packet that caused an error, so each part says that it holds none. */
static void put_error_info(struct exchange *exchange, struct subnet_port *port)
{
	put(exchange, 8, port->number);
	exchange->length += OPA_PERF_ERROR_INFO_SIZE - 1;
}

static void clear(struct exchange *exchange, struct subnet_port *port)
{
	const uint32_t select = field_get32(exchange->from, OPA_PERF_MANY_SELECT);

	for (enum opa_counter counter = 0; counter < OPA_COUNTERS; counter++) {
		uint64_t *value = kept(port, counter);

		if (!value || !(select >> (31 - counter) & 1))
			continue;
		*value = 0;
		if (lane_sources[counter].is_counted)
			lanes_clear(port, lane_sources[counter].counter);
	}
}

/* An adapter has no port 0, and takes that for the one that was asked. */
static struct subnet_port *find_port(const struct exchange *exchange, uint32_t number)
{
	struct subnet_node *node = exchange->asked->node;

	if (number > node->port_count)
		return NULL;
	return number ? &node->ports[number] : exchange->asked;
}

static uint16_t answer_status(struct exchange *exchange)
{
	struct subnet_port *port =
		find_port(exchange, field_get8(exchange->from, OPA_PERF_ONE_PORT));

	if (!port || exchange->port_count != 1 || exchange->from.length < OPA_PERF_ONE_LAYOUT.size)
		return MAD_STATUS_BAD_VALUE;
	echo(exchange, OPA_PERF_ONE_LAYOUT.size);
	field_set(exchange->to, OPA_PERF_ONE_PORT, port->number);
	put_counters(exchange, port, 0, OPA_COUNTERS);
	put(exchange, 8, link_quality(port));
	put(exchange, 48, 0);
	put_lanes(exchange, port, OPA_PERF_ONE_LANES, LANE_DATA | LANE_ERRORS);
	return MAD_STATUS_OK;
}

/* Does nothing unless the node has every chosen port. */
static uint16_t answer_ports(struct exchange *exchange, port_action *action)
{
	const struct bytes mask = field_bytes(exchange->from, OPA_PERF_MANY_PORTS);
	struct subnet_port *ports[SELECTABLE_PORTS];
	uint32_t chosen = 0;

	for (uint32_t number = 0; number < 8 * mask.length; number++) {
		if (!(mask.data[mask.length - 1 - number / 8] >> number % 8 & 1))
			continue;
		ports[chosen] = find_port(exchange, number);
		if (!ports[chosen++])
			return MAD_STATUS_BAD_VALUE;
	}
	if (!chosen)
		return MAD_STATUS_BAD_VALUE;
	/* The modifier counts records, and a clearing has one however many ports it names. */
	if (exchange->port_count != (action == clear ? 1 : chosen))
		return OPA_PERF_STATUS_WRONG_PORT_COUNT;
	echo(exchange, OPA_PERF_MANY_LAYOUT.size);
	for (uint32_t i = 0; i < chosen; i++)
		action(exchange, ports[i]);
	return MAD_STATUS_OK;
}

static uint16_t describe_class(struct exchange *exchange)
{
	field_set(exchange->to, CLASS_PORT_INFO_BASE_VERSION, MAD_BASE_VERSION_OPA);
	field_set(exchange->to, CLASS_PORT_INFO_CLASS_VERSION, OPA_CLASS_VERSION);
	field_set(exchange->to, CLASS_PORT_INFO_RESPONSE_TIME, PERFORMANCE_RESPONSE_TIME);
	exchange->length = OPA_CLASS_PORT_INFO_SIZE;
	return MAD_STATUS_OK;
}

static uint16_t answer(struct exchange *exchange, struct bytes mad)
{
	const uint16_t attribute = field_get16(mad, MAD_ATTRIBUTE);
	const bool is_set = field_get(mad, MAD_METHOD) == MAD_METHOD_SET;

	if (field_get(mad, MAD_CLASS_VERSION) != OPA_CLASS_VERSION)
		return MAD_STATUS_BAD_VERSION;
	if (attribute == OPA_PERF_ERROR_INFO)
		return answer_ports(exchange, put_error_info);
	if (is_set)
		return attribute == OPA_PERF_CLEAR_PORT_STATUS ? answer_ports(exchange, clear)
							       : MAD_STATUS_BAD_ATTRIBUTE;
	switch (attribute) {
	case MAD_ATTRIBUTE_CLASS_PORT_INFO:
		return describe_class(exchange);
	case OPA_PERF_PORT_STATUS:
		return answer_status(exchange);
	case OPA_PERF_DATA_COUNTERS:
		return answer_ports(exchange, put_data_record);
	case OPA_PERF_ERROR_COUNTERS:
		return answer_ports(exchange, put_error_record);
	default:
		return MAD_STATUS_BAD_ATTRIBUTE;
	}
}

void opa_performance_answer(const struct mad_datagram *request)
{
	uint8_t response[OPA_MAD_SIZE] = { 0 };
	struct exchange exchange = {
		.asked = request->port.subnet_port,
		.from = bytes_after(request->mad, MAD_HEADER_SIZE),
		.port_count = field_get32(request->mad, MAD_MODIFIER) >> OPA_PERF_PORT_COUNT_SHIFT,
		.to = { response + MAD_HEADER_SIZE, OPA_MAD_SIZE - MAD_HEADER_SIZE },
	};
	uint16_t status;

	memcpy(response, request->mad.data, MAD_HEADER_SIZE);
	registry_update_counters(request->port.fabric->registry);
	status = answer(&exchange, request->mad);
	if (exchange.length > exchange.to.length) {
		status = OPA_PERF_STATUS_TOO_LARGE;
		exchange.length = 0;
	}
	mad_reply(request, (struct writable_bytes){ response, MAD_HEADER_SIZE + exchange.length },
		  status);
}

void opa_performance_clear_lanes(struct subnet_port *port, enum port_counter cleared)
{
	for (enum opa_counter counter = 0; counter < OPA_COUNTERS; counter++)
		if (sources[counter].is_counted && sources[counter].counter == cleared &&
		    lane_sources[counter].is_counted)
			lanes_clear(port, lane_sources[counter].counter);
}
