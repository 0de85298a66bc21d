#include "core/violation.h"

#include "core/registry.h"

void violation_record(struct view *view, const struct qp *qp, enum packet_key kind, uint32_t key,
		      struct packet_source source)
{
	const struct registry *registry = registry_of(view);
	struct port *port = qp_port(view, qp);
	const struct key_violation violation = { .key = key,
						 .slid = source.lid,
						 .dlid = port->lid,
						 .source_qp = source.qpn,
						 .destination_qp = qp->number,
						 .sl = source.sl };

	++*(kind == PARTITION_KEY ? &port->bad_pkeys : &port->bad_qkeys);
	if (!port_is_roce(port) && registry->hooks.key_violated)
		registry->hooks.key_violated(registry->devices[qp_hca(view, qp)->index],
					     port->number, kind, &violation);
}
