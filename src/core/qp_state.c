#include "core/qp_state.h"

#include "check/attributes.h"
#include "check/check.h"
#include "core/address.h"
#include "core/registry.h"

#include <errno.h>
#include <stdio.h>

#define NAMED(bit)                                                                                 \
	{                                                                                          \
		bit, #bit                                                                          \
	}

struct attribute_names {
	char text[400];
};

/* Returns a text like "IBV_QP_AV | IBV_QP_PORT". */
static struct attribute_names qp_attribute_names(uint32_t mask)
{
	static const struct {
		uint32_t bit;
		const char *name;
	} attributes[] = {
		NAMED(IBV_QP_CUR_STATE),
		NAMED(IBV_QP_EN_SQD_ASYNC_NOTIFY),
		NAMED(IBV_QP_ACCESS_FLAGS),
		NAMED(IBV_QP_PKEY_INDEX),
		NAMED(IBV_QP_PORT),
		NAMED(IBV_QP_QKEY),
		NAMED(IBV_QP_AV),
		NAMED(IBV_QP_PATH_MTU),
		NAMED(IBV_QP_TIMEOUT),
		NAMED(IBV_QP_RETRY_CNT),
		NAMED(IBV_QP_RNR_RETRY),
		NAMED(IBV_QP_RQ_PSN),
		NAMED(IBV_QP_MAX_QP_RD_ATOMIC),
		NAMED(IBV_QP_ALT_PATH),
		NAMED(IBV_QP_MIN_RNR_TIMER),
		NAMED(IBV_QP_SQ_PSN),
		NAMED(IBV_QP_MAX_DEST_RD_ATOMIC),
		NAMED(IBV_QP_PATH_MIG_STATE),
		NAMED(IBV_QP_CAP),
		NAMED(IBV_QP_DEST_QPN),
	};
	struct attribute_names names = { "" };
	size_t used = 0;

	for (size_t i = 0; i < ARRAY_SIZE(attributes) && used < sizeof(names.text); i++)
		if (mask & attributes[i].bit)
			used += (size_t)snprintf(names.text + used, sizeof(names.text) - used,
						 "%s%s", used ? " | " : "", attributes[i].name);
	return names;
}

void migration_switch(struct qp_record *record)
{
	struct device *device = record->resource.context->device;
	struct qp *qp = record->qp;

	qp_update_counters(record);
	qp->attr.port_num = qp->attr.alt_port_num;
	qp->attr.pkey_index = qp->attr.alt_pkey_index;
	qp->attr.timeout = qp->attr.alt_timeout;
	qp->attr.path_mig_state = IBV_MIG_MIGRATED;
	qp->sender.outbound.retries = 0;
	registry_reroute(device->registry);
	path_set(device, &qp->path, &qp->attr.alt_ah_attr);
	service_request_event(&device->registry->view, &qp->service_flags, IBV_EVENT_PATH_MIG);
}

bool migration_switch_sender(struct view *view, struct qp *qp)
{
	if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;
	migration_switch(qp_record_of(view, qp));
	receiver_unlock(&view->executor, qp);
	return true;
}

static bool came_by_alternate(struct hca *hca, const struct qp *qp, uint8_t number,
			      const struct packet *packet)
{
	const struct ibv_ah_attr *alternate = &qp->attr.alt_ah_attr;
	const struct network_header *network = &packet->network;
	const struct port *port = hca_port(hca, number);

	return number == qp->attr.alt_port_num &&
	       network->slid == port_address_lid(port, alternate) &&
	       port_path_bits(port, network->dlid) ==
		       port_path_bits(port, alternate->src_path_bits) &&
	       pkeys_match(packet->pkey, port->pkeys[qp->attr.alt_pkey_index]) &&
	       (network->framing == FRAMING_IB_LOCAL || !alternate->is_global ||
		gid_equal(&network->sgid, &alternate->grh.dgid));
}

void migration_follow(struct qp_record *record, uint8_t port, const struct packet *packet)
{
	struct device *device = record->resource.context->device;
	struct view *view = &device->registry->view;
	struct qp *qp = record->qp;

	if (!state_receives(qp_state(qp)) || !qp_port(view, qp)->traits.migrates_paths)
		return;
	if (qp->attr.path_mig_state == IBV_MIG_REARM && !packet->migrated &&
	    packet->network.slid == qp->path.dlid) {
		qp->attr.path_mig_state = IBV_MIG_ARMED;
		registry_reroute(device->registry);
	}
	if (qp->attr.path_mig_state != IBV_MIG_ARMED || !packet->migrated)
		return;
	if (!came_by_alternate(device->hca, qp, port, packet)) {
		service_request_event(view, &qp->service_flags, IBV_EVENT_PATH_MIG_ERR);
		return;
	}
	if (!qp_quiesce(record))
		return;
	migration_switch(record);
	qp_resume(record);
}

enum {
	RC,
	UC,
	UD,
	SERVICES
};

struct transition {
	bool allowed;
	uint32_t required[SERVICES], optional[SERVICES];
};

#define PORT_AND_PKEY (IBV_QP_PORT | IBV_QP_PKEY_INDEX)
#define AT_INIT                                                                                    \
	{                                                                                          \
		[RC] = PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS,                                        \
		[UC] = PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS, [UD] = PORT_AND_PKEY | IBV_QP_QKEY     \
	}
#define PEER (IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN)
#define RETRIES (IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY)
#define PATHS_AND_ACCESS (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE | IBV_QP_ACCESS_FLAGS)
#define AT_RTS                                                                                     \
	{                                                                                          \
		[RC] = IBV_QP_CUR_STATE | PATHS_AND_ACCESS | IBV_QP_MIN_RNR_TIMER,                 \
		[UC] = IBV_QP_CUR_STATE | PATHS_AND_ACCESS, [UD] = IBV_QP_CUR_STATE | IBV_QP_QKEY  \
	}

/* Section 11.2.4.2. Besides these, any state may go to RESET, and any but RESET to ERR. */
static const struct transition transitions[IBV_QPS_ERR + 1][IBV_QPS_ERR + 1] = {
	[IBV_QPS_RESET][IBV_QPS_INIT] = { true, .required = AT_INIT },
	[IBV_QPS_INIT][IBV_QPS_INIT] = { true, .optional = AT_INIT },
	[IBV_QPS_INIT][IBV_QPS_RTR] = {
		true,
		.required = { [RC] = PEER | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER, [UC] = PEER },
		.optional = { [RC] = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
			      [UC] = IBV_QP_ALT_PATH | IBV_QP_ACCESS_FLAGS | IBV_QP_PKEY_INDEX,
			      [UD] = IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	},
	[IBV_QPS_RTR][IBV_QPS_RTS] = {
		true,
		.required = { [RC] = IBV_QP_SQ_PSN | RETRIES | IBV_QP_MAX_QP_RD_ATOMIC,
			      [UC] = IBV_QP_SQ_PSN, [UD] = IBV_QP_SQ_PSN },
		.optional = AT_RTS,
	},
	[IBV_QPS_RTS][IBV_QPS_RTS] = { true, .optional = AT_RTS },
	[IBV_QPS_RTS][IBV_QPS_SQD] = {
		true,
		.optional = { IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY, IBV_QP_EN_SQD_ASYNC_NOTIFY },
	},
	[IBV_QPS_SQD][IBV_QPS_RTS] = { true, .optional = AT_RTS },
	[IBV_QPS_SQD][IBV_QPS_SQD] = {
		true,
		.optional = { [RC] = PORT_AND_PKEY | IBV_QP_AV | PATHS_AND_ACCESS | RETRIES |
				     IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
			      [UC] = IBV_QP_PKEY_INDEX | IBV_QP_AV | PATHS_AND_ACCESS,
			      [UD] = IBV_QP_PKEY_INDEX | IBV_QP_QKEY },
	},
	[IBV_QPS_SQE][IBV_QPS_RTS] = {
		true,
		.optional = { [UC] = IBV_QP_CUR_STATE | IBV_QP_ACCESS_FLAGS, [UD] = IBV_QP_CUR_STATE | IBV_QP_QKEY },
	},
};

/* These are as in Linux's driver. Neither end of DC has the states SQD and SQE. */
static const struct dc_transition {
	enum ibv_qp_type type;
	enum ibv_qp_state from, to;
	uint32_t required, optional;
} dc_transitions[] = {
	{ QPT_DCI, IBV_QPS_RESET, IBV_QPS_INIT, PORT_AND_PKEY, 0 },
	{ QPT_DCI, IBV_QPS_INIT, IBV_QPS_INIT, 0, PORT_AND_PKEY },
	{ QPT_DCI, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU, IBV_QP_PKEY_INDEX | IBV_QP_AV },
	{ QPT_DCI, IBV_QPS_RTR, IBV_QPS_RTS, IBV_QP_SQ_PSN | RETRIES | IBV_QP_MAX_QP_RD_ATOMIC, 0 },
	{ QPT_DCI, IBV_QPS_RTS, IBV_QPS_RTS, 0, 0 },
	{ QPT_DCT, IBV_QPS_RESET, IBV_QPS_INIT, PORT_AND_PKEY | IBV_QP_ACCESS_FLAGS, 0 },
	{ QPT_DCT, IBV_QPS_INIT, IBV_QPS_RTR, IBV_QP_PATH_MTU | IBV_QP_AV | IBV_QP_MIN_RNR_TIMER,
	  0 },
};

static int check_mask(const struct device *device, enum ibv_qp_state from, enum ibv_qp_state to,
		      uint32_t missing, uint32_t surplus)
{
	if (!missing && !surplus)
		return 0;
	return decline(device, EINVAL,
		       "from %s to %s, this type of queue pair %s%s%s%s%s; correct attr_mask",
		       qp_state_word(from), qp_state_word(to),
		       missing ? "requires the missing " : "", qp_attribute_names(missing).text,
		       missing && surplus ? " and " : "", surplus ? "is not allowed " : "",
		       qp_attribute_names(surplus).text);
}

/* An end of XRC has RC's table less the attributes of the side that it lacks. As in Linux, a
 * program may give those all the same. */
static uint32_t ignored_attributes(const struct qp *qp)
{
	if (qp->service.is_dynamic)
		return qp->service.sends ? IBV_QP_MIN_RNR_TIMER : 0;
	if (!qp->service.sends)
		return IBV_QP_MAX_QP_RD_ATOMIC | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
	return qp->service.receives == RECEIVES_NONE
		       ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER
		       : 0;
}

struct attribute_rule {
	bool is_allowed;
	uint32_t required, optional;
};

static struct attribute_rule find_rule(const struct qp *qp, enum ibv_qp_state to)
{
	const int service = qp->service.is_reliable ? RC : qp->service.is_connected ? UC : UD;
	const enum ibv_qp_state from = qp_state(qp);

	if (to == IBV_QPS_RESET || (to == IBV_QPS_ERR && from != IBV_QPS_RESET))
		return (struct attribute_rule){ .is_allowed = true };
	for (const struct dc_transition *row = dc_transitions;
	     row < dc_transitions + ARRAY_SIZE(dc_transitions); row++)
		if (row->type == qp->type && row->from == from && row->to == to)
			return (struct attribute_rule){ true, row->required, row->optional };
	if (qp->service.is_dynamic || to > IBV_QPS_ERR)
		return (struct attribute_rule){ .is_allowed = false };

	const struct transition *transition = &transitions[from][to];

	return (struct attribute_rule){ transition->allowed,
					transition->required[service] & ~ignored_attributes(qp),
					transition->optional[service] };
}

uint32_t qp_attributes_to_give(const struct qp *qp, enum ibv_qp_state to, uint32_t wished)
{
	const struct attribute_rule rule = find_rule(qp, to);

	return rule.required | (rule.optional & wished);
}

static int check_transition(const struct device *device, const struct qp *qp, enum ibv_qp_state to,
			    uint32_t mask)
{
	const struct attribute_rule rule = find_rule(qp, to);
	const enum ibv_qp_state from = qp_state(qp);

	if (rule.is_allowed)
		return check_mask(device, from, to, rule.required & ~mask,
				  mask & ~(IBV_QP_STATE | rule.required | rule.optional));
	if (qp->service.is_dynamic)
		return decline(device, EINVAL,
			       "this end of DC cannot go from %s to %s; the order is RESET, INIT, "
			       "RTR and, only for an initiator, RTS",
			       qp_state_word(from), qp_state_word(to));
	return decline(device, EINVAL,
		       "a queue pair cannot go from %s to %s; the order is RESET, INIT, "
		       "RTR, RTS, and from ERR back to RESET",
		       qp_state_word(from), qp_state_word(to));
}

/* Only an alternate path can be armed, and only an armed one taken. */
static bool may_enter_migration_state(const struct qp *qp, const struct ibv_qp_attr *attr,
				      uint32_t mask)
{
	if (attr->path_mig_state == IBV_MIG_MIGRATED)
		return qp->attr.path_mig_state != IBV_MIG_REARM;
	return mask & IBV_QP_ALT_PATH || qp->attr.alt_port_num;
}

static int check_ranges(struct device *device, const struct port *port,
			const struct ibv_qp_attr *attr, uint32_t mask)
{
	const struct {
		uint32_t bit;
		const char *name;
		uint32_t value, least, most;
	} ranges[] = {
		{ IBV_QP_PKEY_INDEX, "pkey_index", attr->pkey_index, 0, port->pkey_count - 1U },
		{ IBV_QP_PATH_MTU, "path_mtu (an enum ibv_mtu)", attr->path_mtu, IBV_MTU_256,
		  port->max_mtu },
		{ IBV_QP_TIMEOUT, "timeout", attr->timeout, 0, 31 },
		{ IBV_QP_PATH_MIG_STATE, "path_mig_state", attr->path_mig_state, 0, IBV_MIG_ARMED },
		{ IBV_QP_ALT_PATH, "alt_timeout", attr->alt_timeout, 0, 31 },
	};
	int status = 0;

	if (mask & IBV_QP_PATH_MTU && port->opa_header == OPA_HEADER_8B &&
	    attr->path_mtu > IBV_MTU_512)
		return decline(device, EINVAL,
			       "path_mtu is above 512 bytes, which is the most that fits the 8B "
			       "header; use the port's active_mtu");
	if (mask & IBV_QP_MAX_QP_RD_ATOMIC)
		status = check_limit(device, "max_rd_atomic", attr->max_rd_atomic, 0,
				     LIMIT_REQUESTER_DEPTH);
	if (!status && mask & IBV_QP_MAX_DEST_RD_ATOMIC)
		status = check_limit(device, "max_dest_rd_atomic", attr->max_dest_rd_atomic, 0,
				     LIMIT_RESPONDER_DEPTH);
	for (size_t i = 0; !status && i < ARRAY_SIZE(ranges); i++)
		if (mask & ranges[i].bit)
			status = check_range(device, ranges[i].name, ranges[i].value,
					     ranges[i].least, ranges[i].most);
	/* Some drivers let it pass, and the link then drops every full packet. An InfiniBand port
	 * has no MTU to go by until its subnet manager has set it up. */
	if (!status && mask & IBV_QP_PATH_MTU && attr->path_mtu > port->active_mtu &&
	    (!port->traits.has_lids || port->state == IBV_PORT_ACTIVE))
		return decline(device, EINVAL,
			       "path_mtu is %u bytes, but the port's active MTU is %u; use at most "
			       "the active_mtu that ibv_query_port gives",
			       mtu_bytes(attr->path_mtu), mtu_bytes(port->active_mtu));
	return status;
}

static int check_alternate(struct device *device, const struct port *port,
			   const struct ibv_qp_attr *attr)
{
	if (!port->traits.migrates_paths)
		return decline(device, EINVAL,
			       "Linux allows no alternate path on RoCE; leave out IBV_QP_ALT_PATH");
	if (attr->alt_port_num != attr->alt_ah_attr.port_num)
		return decline(
			device, EINVAL,
			"alt_port_num is %u, but alt_ah_attr.port_num is %u; make them equal",
			attr->alt_port_num, attr->alt_ah_attr.port_num);
	if (address_check(device, &attr->alt_ah_attr))
		return -EINVAL;
	return check_range(device, "alt_pkey_index", attr->alt_pkey_index, 0,
			   hca_port(device->hca, attr->alt_port_num)->pkey_count - 1U);
}

static int check_values(struct device *device, const struct qp *qp, struct ibv_qp_attr *attr,
			uint32_t mask)
{
	const uint8_t port_number = mask & IBV_QP_PORT ? attr->port_num : qp->attr.port_num;
	const struct port *port = hca_port(device->hca, port_number);

	if (!(mask & ~(uint32_t)IBV_QP_STATE))
		return 0;
	if (!port)
		return check_port(device, port_number);
	/* As in Linux's hfi1, the MTU of a manager's path record is cut to what the port has. */
	if (mask & IBV_QP_PATH_MTU && port_takes_long_mtu(port, attr->path_mtu))
		attr->path_mtu = port->active_mtu;
	if (check_ranges(device, port, attr, mask))
		return -EINVAL;
	if (mask & IBV_QP_AV && attr->ah_attr.port_num != port_number)
		return decline(
			device, EINVAL,
			"ah_attr.port_num is %u, but the queue pair is on port %u; make them equal",
			attr->ah_attr.port_num, port_number);
	if (mask & IBV_QP_PATH_MIG_STATE && port->traits.migrates_paths &&
	    !may_enter_migration_state(qp, attr, mask))
		return decline(device, EINVAL,
			       "path_mig_state cannot be entered; load a path with "
			       "IBV_QP_ALT_PATH, and migrate only once it is armed");
	if (mask & IBV_QP_ALT_PATH && check_alternate(device, port, attr))
		return -EINVAL;
	/* The address of an end of DC names no peer. */
	return mask & IBV_QP_AV && !qp->service.is_dynamic ? address_resolve(device, &attr->ah_attr)
							   : 0;
}

#define FIELD(bit, name)                                                                           \
	{                                                                                          \
		bit, offsetof(struct ibv_qp_attr, name), sizeof(((struct ibv_qp_attr *)0)->name)   \
	}

/* The attributes that are only stored. */
static const struct {
	uint32_t bit;
	size_t offset, size;
} fields[] = {
	FIELD(IBV_QP_ACCESS_FLAGS, qp_access_flags),
	FIELD(IBV_QP_PKEY_INDEX, pkey_index),
	FIELD(IBV_QP_PORT, port_num),
	FIELD(IBV_QP_QKEY, qkey),
	FIELD(IBV_QP_PATH_MTU, path_mtu),
	FIELD(IBV_QP_TIMEOUT, timeout),
	FIELD(IBV_QP_RETRY_CNT, retry_cnt),
	FIELD(IBV_QP_RNR_RETRY, rnr_retry),
	FIELD(IBV_QP_MAX_QP_RD_ATOMIC, max_rd_atomic),
	FIELD(IBV_QP_MAX_DEST_RD_ATOMIC, max_dest_rd_atomic),
	FIELD(IBV_QP_MIN_RNR_TIMER, min_rnr_timer),
	FIELD(IBV_QP_DEST_QPN, dest_qp_num),
	FIELD(IBV_QP_PATH_MIG_STATE, path_mig_state),
	FIELD(IBV_QP_ALT_PATH, alt_ah_attr),
	FIELD(IBV_QP_ALT_PATH, alt_pkey_index),
	FIELD(IBV_QP_ALT_PATH, alt_port_num),
	FIELD(IBV_QP_ALT_PATH, alt_timeout),
};

static uint32_t psn_mask_of(const struct device *device, const struct qp *qp)
{
	const struct port *port = hca_port(device->hca, qp->attr.port_num);

	return port ? opa_header_psn_mask(port_opa_header(port, qp->path.dlid)) : PSN_MASK;
}

static void store_attributes(struct device *device, struct qp *qp, const struct ibv_qp_attr *attr,
			     uint32_t mask)
{
	for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
		if (mask & fields[i].bit)
			memcpy((char *)&qp->attr + fields[i].offset,
			       (const char *)attr + fields[i].offset, fields[i].size);
	/* An adapter keeps only the bits that it has room for. */
	qp->attr.retry_cnt %= 8;
	qp->attr.rnr_retry %= 8;
	qp->attr.min_rnr_timer %= 32;
	qp->attr.dest_qp_num &= QPN_MASK;
	if (mask & IBV_QP_AV && qp->service.is_dynamic)
		qp->attr.ah_attr = attr->ah_attr;
	else if (mask & IBV_QP_AV)
		path_set(device, &qp->path, &attr->ah_attr);
	else if (mask & (IBV_QP_PKEY_INDEX | IBV_QP_PATH_MTU) && qp->path.address.port_num)
		path_set(device, &qp->path, &qp->path.address); /* switches look at both */
	if (qp->type == QPT_DCT)
		qp->attr.max_dest_rd_atomic = (uint8_t)device_limit(device, LIMIT_RESPONDER_DEPTH);
	/* The width is settled before packets flow, since the peer cannot follow a change. */
	if (state_precedes_rtr(qp_state(qp)))
		qp->psn_mask = psn_mask_of(device, qp);
	if (mask & IBV_QP_SQ_PSN)
		qp->sender.psn = attr->sq_psn & qp->psn_mask;
	if (mask & IBV_QP_RQ_PSN)
		qp->receiver.psn = attr->rq_psn & qp->psn_mask;
}

static void enter_state(struct qp_record *record, enum ibv_qp_state to, bool notify_drained)
{
	struct view *view = resource_view(&record->resource);
	struct qp *qp = record->qp;
	const enum ibv_qp_state from = atomic_exchange(&qp->state, to);

	if (to == IBV_QPS_RESET) {
		inspect_last_completions(view, qp, false);
		qp_reset(record);
		queue_reset(view, &qp->sender.queue);
		queue_reset(view, &qp->own_queue.guarded.queue);
		inspect_afresh(view, qp);
	} else if (to == IBV_QPS_ERR) {
		/* So that the program finds the completions as soon as its call returns. */
		sender_flush(&view->executor, qp);
		receiver_flush(view, qp);
	} else if (from == IBV_QPS_SQE) {
		inspect_afresh(view, qp);
	}
	if (to != IBV_QPS_SQD) {
		qp->attr.sq_draining = 0;
	} else if (from != IBV_QPS_SQD) {
		qp->attr.sq_draining = 1;
		qp->attr.en_sqd_async_notify = notify_drained;
	}
	if ((1U << to | 1U << from) & (1U << IBV_QPS_SQD | 1U << IBV_QPS_SQE | 1U << IBV_QPS_ERR))
		resource_schedule(&record->resource);
}

static int modify_quiesced(struct qp_record *record, struct ibv_qp_attr *attr, uint32_t mask)
{
	struct device *device = record->resource.context->device;
	struct qp *qp = record->qp;
	const enum ibv_qp_state from = qp_state(qp);
	const enum ibv_qp_state to = mask & IBV_QP_STATE ? attr->qp_state : from;

	if (mask & IBV_QP_CUR_STATE && attr->cur_qp_state != from)
		return decline(device, EINVAL,
			       "cur_qp_state says %s, but it is in %s; leave out IBV_QP_CUR_STATE",
			       qp_state_word(attr->cur_qp_state), qp_state_word(from));

	const int status =
		check_transition(device, qp, to, mask) ?: check_values(device, qp, attr, mask);

	if (status)
		return status;
	/* What was posted in SQE must not be taken for new work. */
	if (from == IBV_QPS_SQE && to == IBV_QPS_RTS &&
	    !sender_flush(&device->registry->view.executor, qp))
		return -EINPROGRESS;
	if (to == IBV_QPS_RESET && !qp_forget_completions(record))
		return -EINPROGRESS;
	if (mask & IBV_QP_MAX_DEST_RD_ATOMIC &&
	    !qp_set_responder_depth(record, attr->max_dest_rd_atomic))
		return -ENOMEM;
	qp_update_counters(record);

	const enum ibv_mig_state before = qp->attr.path_mig_state;
	const bool was_armed = migration_is_armed(&device->registry->view, qp);

	store_attributes(device, qp, attr, mask);
	if (was_armed && qp->attr.path_mig_state == IBV_MIG_MIGRATED)
		migration_switch(record);
	else if (qp->attr.path_mig_state != before)
		registry_reroute(device->registry);
	enter_state(record, to, mask & IBV_QP_EN_SQD_ASYNC_NOTIFY && attr->en_sqd_async_notify);
	inspect_attributes(&device->registry->view, qp, attr, mask);
	return 0;
}

int qp_modify(struct qp_record *record, const struct ibv_qp_attr *attr, uint32_t mask)
{
	if (!qp_complete_late_work(record) || !qp_quiesce(record))
		return -EINPROGRESS;

	struct ibv_qp_attr resolved = *attr;
	const int status =
		modify_quiesced(record, &resolved, mask & ~ignored_attributes(record->qp));

	qp_resume(record);
	return status;
}

struct ibv_qp_attr qp_query(const struct qp_record *record)
{
	const struct qp *qp = record->qp;
	struct ibv_qp_attr attr = qp->attr;

	attr.qp_state = qp_state(qp);
	attr.cur_qp_state = attr.qp_state;
	/* A request that fails ends the draining too. */
	attr.sq_draining &= attr.qp_state == IBV_QPS_SQD;
	attr.sq_psn = qp->sender.psn;
	attr.rq_psn = qp->receiver.psn;
	if (!qp->service.is_dynamic)
		attr.ah_attr = qp->path.address;
	attr.cap = qp_capabilities(qp);
	return attr;
}
