/* What happens to a node, as the changes and traps that its manager sees. */
#include "mgmt/sma/speeds.h"
#include "mgmt/sma/traps.h"
#include "proto/mad/smp_port.h"

#define SWITCH_NOTICE_WITHOUT_GIDS 0xfc00

void sma_set_is_sm(struct subnet_port *port, bool is_sm)
{
	if (is_sm == !!(port->capabilities & PORT_CAP_IS_SM))
		return;
	port->capabilities ^= PORT_CAP_IS_SM;
	subnet_port_changed(port);

	const struct writable_bytes notice = trap_raise(port, TRAP_CAPABILITIES);

	field_set(notice, NOTICE_CHANGE_LID, port->lid);
	field_set(notice, NOTICE_CHANGE_CAPABILITIES, port->capabilities);
	field_set(notice, NOTICE_CHANGE_CAPABILITIES2, port_capabilities2(port));
}

static uint8_t error_threshold(const struct subnet_port *port, enum trap_number trap)
{
	if (trap == TRAP_LINK_INTEGRITY)
		return management_of(port)->physical_error_limit;
	return trap == TRAP_BUFFER_OVERRUN ? management_of(port)->overrun_limit : 1;
}

void sma_port_errors(struct subnet_port *port, enum trap_number trap, uint64_t errors)
{
	if (!errors || errors < error_threshold(port, trap))
		return;

	const struct writable_bytes notice = trap_raise(port, trap);

	field_set(notice, NOTICE_PORT_LID, subnet_end_port(port)->lid);
	field_set(notice, NOTICE_PORT_NUMBER, port->number);
}

void sma_report_violation(struct subnet_port *port, enum packet_key kind,
			  const struct key_violation *violation)
{
	const struct writable_bytes notice =
		trap_raise(port, kind == PARTITION_KEY ? TRAP_BAD_P_KEY : TRAP_BAD_Q_KEY);

	field_set(notice, NOTICE_KEY_SLID, violation->slid);
	field_set(notice, NOTICE_KEY_DLID, violation->dlid);
	field_set(notice, WIDE_NOTICE_SLID, violation->slid);
	field_set(notice, WIDE_NOTICE_DLID, violation->dlid);
	field_set(notice, NOTICE_KEY_VALUE, violation->key);
	field_set(notice, NOTICE_KEY_SL, violation->sl);
	field_set(notice, NOTICE_KEY_SOURCE_QP, violation->source_qp);
	field_set(notice, NOTICE_KEY_DESTINATION_QP, violation->destination_qp);
}

static void report_switch_pkey(struct subnet_port *port, const struct key_violation *violation)
{
	const struct writable_bytes notice = trap_raise(port, TRAP_SWITCH_BAD_P_KEY);

	field_set(notice, NOTICE_SWITCH_VALID, SWITCH_NOTICE_WITHOUT_GIDS);
	field_set(notice, NOTICE_SWITCH_SLID, violation->slid);
	field_set(notice, NOTICE_SWITCH_DLID, violation->dlid);
	field_set(notice, WIDE_NOTICE_SLID, violation->slid);
	field_set(notice, WIDE_NOTICE_DLID, violation->dlid);
	field_set(notice, NOTICE_SWITCH_P_KEY, violation->key);
	field_set(notice, NOTICE_SWITCH_SL, violation->sl);
	field_set(notice, NOTICE_SWITCH_SOURCE_QP, violation->source_qp);
	field_set(notice, NOTICE_SWITCH_DESTINATION_QP, violation->destination_qp);
	field_set(notice, NOTICE_SWITCH_LID, subnet_end_port(port)->lid);
	field_set(notice, NOTICE_SWITCH_PORT, port->number);
}

void sma_bad_key(struct subnet_port *port, enum packet_key kind, const struct packet *packet)
{
	const bool is_pkey = kind == PARTITION_KEY;
	const struct key_violation violation = { .key = is_pkey ? packet->pkey : packet->qkey,
						 .slid = packet->network.slid,
						 .dlid = packet->network.dlid,
						 .source_qp = packet->source_qpn,
						 .destination_qp = packet->dest_qpn,
						 .sl = packet->network.sl };
	struct port *shared = shared_port_of(port);

	if (shared)
		++*(is_pkey ? &shared->bad_pkeys : &shared->bad_qkeys);
	else if (management_for_writing(port))
		count_violation(is_pkey ? &port->agent->p_key_violations
					: &port->agent->q_key_violations);
	if (subnet_port_is_end(port))
		sma_report_violation(port, kind, &violation);
	else
		report_switch_pkey(port, &violation);
}

void sma_count_drop(struct subnet_port *port, enum drop_reason reason, const struct packet *packet)
{
	forward_count_drop(port, reason, 1);
	if (sma_of(port) && (reason == DROP_PARTITION_INBOUND || reason == DROP_PARTITION_OUTBOUND))
		sma_bad_key(port, PARTITION_KEY, packet);
}
