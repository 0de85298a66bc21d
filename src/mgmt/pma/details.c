/* mgmt/pma/details.c: the optional attributes, which split a port's counts by cause, by lane or by
 * service level (IBA 16.1.4, A10.2, A13.6). Each is a row of counters of one width. */
#include "mgmt/pma/pma.h"
#include "proto/mad/perf.h"

enum source {
	FROM_NOTHING, /* what it counts never happens in a subnet */
	FROM_CAUSES,
	FROM_LANES,
	FROM_ALL_LANES, /* each counter is the sum of one lane counter */
};

static const struct detail_attribute {
	uint16_t id;
	uint8_t count, bits;
	enum source source;
	uint32_t first;	 /* enum error_cause, or enum lane_counter */
	uint32_t second; /* with FROM_ALL_LANES */
} attributes[] = {
	{ PERF_RCV_ERROR_DETAILS, 6, 16, FROM_CAUSES, .first = CAUSE_LOCAL_PHYSICAL },
	{ PERF_XMIT_DISCARD_DETAILS, 4, 16, FROM_CAUSES, .first = CAUSE_INACTIVE },
	{ PERF_OP_RCV_COUNTERS, 2, 32, FROM_ALL_LANES, LANE_RCV_PACKETS, LANE_RCV_BYTES },
	{ PERF_VL_OP_PACKETS, 16, 16, FROM_LANES, .first = LANE_RCV_PACKETS },
	{ PERF_VL_OP_DATA, 16, 32, FROM_LANES, .first = LANE_RCV_BYTES },
	{ PERF_VL_XMIT_WAIT, 16, 16, FROM_LANES, .first = LANE_XMIT_WAIT },
	{ PERF_SWITCH_VL_CONGESTION, 16, 16, FROM_LANES, .first = LANE_XMIT_DISCARDS },
	{ PERF_XMIT_DATA_SL, 16, 32, FROM_LANES, .first = LEVEL_XMIT_BYTES },
	{ PERF_RCV_DATA_SL, 16, 32, FROM_LANES, .first = LEVEL_RCV_BYTES },
	{ PERF_RCV_CONGESTION_CONTROL, 2, 32, FROM_ALL_LANES, LANE_FECN_RECEIVED,
	  LANE_BECN_RECEIVED },
	{ PERF_SL_RCV_FECN, 16, 32, FROM_LANES, .first = LEVEL_FECN_RECEIVED },
	{ PERF_SL_RCV_BECN, 16, 32, FROM_LANES, .first = LEVEL_BECN_RECEIVED },
	{ .id = PERF_VL_FLOW_CONTROL_ERRORS },
	{ .id = PERF_XMIT_CONGESTION_CONTROL },
	{ .id = PERF_VL_XMIT_TIME_CONGESTED },
};

/* These two clear the counter before they read it, if it `is_reset`. */
static uint64_t read_cause(struct subnet_port *port, uint32_t cause, bool is_reset)
{
	struct port_counters *counters = performance_counters(port);

	if (counters && is_reset)
		counters->causes[cause] = 0;
	return counters ? counters->causes[cause] : 0;
}

static uint64_t read_lane(struct subnet_port *port, uint32_t index, enum lane_counter counter,
			  bool is_reset)
{
	uint64_t *value = lane_value(port, index, counter);
	const bool is_data = counter == LANE_RCV_BYTES || counter == LEVEL_XMIT_BYTES ||
			     counter == LEVEL_RCV_BYTES;

	if (value && is_reset)
		*value = 0;
	return value ? *value / (is_data ? port_counter_unit(COUNTER_RCV_BYTES) : 1) : 0;
}

static uint64_t read_counter(const struct detail_attribute *attribute, struct subnet_port *port,
			     uint32_t index, bool is_reset)
{
	uint64_t sum = 0;

	if (attribute->source == FROM_CAUSES)
		return read_cause(port, attribute->first + index, is_reset);
	if (attribute->source == FROM_LANES)
		return read_lane(port, index, attribute->first, is_reset);
	for (uint32_t vl = 0; vl <= MANAGEMENT_VL; vl++)
		sum += read_lane(port, vl, index ? attribute->second : attribute->first, is_reset);
	return sum;
}

/* A counter sticks at the most that its field holds. */
static void add_to_field(struct writable_bytes to, struct field field, uint64_t amount)
{
	const uint64_t sum = field_get((struct bytes){ to.data, to.length }, field) + amount;

	field_set(to, field, MIN(sum, UINT64_MAX >> (64 - field.width)));
}

static void fill_row(const struct detail_attribute *attribute, struct port_range ports,
		     uint64_t resets, struct writable_bytes to)
{
	for (uint32_t index = 0; index < attribute->count; index++) {
		const struct field field = { .offset = PERF_DETAILS_FIRST_BIT +
						       index * attribute->bits,
					     .width = attribute->bits };

		for (uint32_t i = 0; i < ports.count; i++)
			add_to_field(to, field,
				     read_counter(attribute, &ports.first[i], index,
						  resets >> index & 1));
	}
}

/* A bad cable has one bad lane, and no port corrects errors. */
static void fill_speeds(struct port_range ports, uint64_t resets, struct writable_bytes to)
{
	for (uint32_t i = 0; i < ports.count; i++)
		add_to_field(to, PERF_SPEEDS_LANE0_ERRORS,
			     read_cause(&ports.first[i], CAUSE_LANE_ERROR,
					resets & PERF_SPEEDS_SELECT_LANE0));
}

enum mad_status performance_answer_details(const struct mad_datagram *request,
					   struct writable_bytes to)
{
	const struct bytes from = bytes_after(request->mad, PERF_DATA_OFFSET);
	const uint16_t id = field_get16(request->mad, MAD_ATTRIBUTE);
	const bool is_set = field_get(request->mad, MAD_METHOD) == MAD_METHOD_SET;
	const uint8_t number = field_get8(from, PERF_BASIC_PORT);
	const struct port_range ports = performance_select_ports(request->port.subnet_port, number);
	const struct field select =
		id == PERF_EXTENDED_SPEEDS ? PERF_SPEEDS_SELECT : PERF_BASIC_SELECT;
	const uint64_t resets = is_set ? field_get(from, select) : 0;
	const struct detail_attribute *attribute = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(attributes); i++)
		if (attributes[i].id == id)
			attribute = &attributes[i];
	if (!attribute && id != PERF_EXTENDED_SPEEDS)
		return MAD_STATUS_BAD_ATTRIBUTE;
	if (!ports.count)
		return MAD_STATUS_BAD_VALUE;
	registry_update_counters(request->port.fabric->registry);
	field_set(to, PERF_BASIC_PORT, number);
	field_set(to, select, field_get(from, select));
	if (attribute)
		fill_row(attribute, ports, resets, to);
	else
		fill_speeds(ports, resets, to);
	return MAD_STATUS_OK;
}
