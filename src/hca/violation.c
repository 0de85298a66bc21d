#include "hca/violation.h"

void violation_record(struct view *view, const struct qp *qp, enum packet_key kind, uint32_t key,
		      struct packet_source source)
{
	struct port *port = qp_port(view, qp);
	struct violation_report *report = &port->violations[kind];

	atomic_fetch_add(kind == PARTITION_KEY ? &port->bad_pkeys : &port->bad_qkeys, 1);
	if (port_is_roce(port) || atomic_load(&report->waiting))
		return;
	report->packet = (struct key_violation){ .key = key,
						 .slid = source.lid,
						 .dlid = port->lid,
						 .source_qp = source.qpn,
						 .destination_qp = qp->number,
						 .sl = source.sl };
	if (!atomic_exchange(&report->waiting, true))
		view->ops->notify(view, &(struct notice){ qp_hca(view, qp)->index,
							  NOTICE_OF_VIOLATION, port->number });
}
