#include "check/cause.h"

#include "datapath/indirect_key.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

bool cause_set(struct cause *cause, enum finding finding, const char *format, ...)
{
	va_list arguments;

	cause->finding = finding;
	va_start(arguments, format);
	(void)vsnprintf(cause->text, sizeof(cause->text), format, arguments);
	va_end(arguments);
	return true;
}

const char *operation_words(enum operation operation)
{
	static const char *const words[OPERATIONS] = {
		[OP_INVALID] = "request",
		[OP_SEND] = "send",
		[OP_SEND_IMM] = "send with immediate",
		[OP_SEND_INV] = "send with invalidate",
		[OP_WRITE] = "RDMA write",
		[OP_WRITE_IMM] = "RDMA write with immediate",
		[OP_READ] = "RDMA read",
		[OP_COMPARE_SWAP] = "atomic compare and swap",
		[OP_FETCH_ADD] = "atomic fetch and add",
		[OP_MASKED_COMPARE_SWAP] = "masked compare and swap",
		[OP_MASKED_FETCH_ADD] = "masked fetch and add",
		[OP_ATOMIC_WRITE] = "atomic write",
		[OP_BIND] = "window bind",
		[OP_LOCAL_INV] = "local invalidation",
	};

	return words[operation];
}

const char *status_words(enum ibv_wc_status status)
{
	static const char *const words[] = {
		[IBV_WC_LOC_LEN_ERR] = "IBV_WC_LOC_LEN_ERR (local length error)",
		[IBV_WC_LOC_QP_OP_ERR] = "IBV_WC_LOC_QP_OP_ERR (local QP operation error)",
		[IBV_WC_LOC_PROT_ERR] = "IBV_WC_LOC_PROT_ERR (local protection error)",
		[IBV_WC_MW_BIND_ERR] = "IBV_WC_MW_BIND_ERR (memory management operation error)",
		[IBV_WC_BAD_RESP_ERR] = "IBV_WC_BAD_RESP_ERR (bad response error)",
		[IBV_WC_LOC_ACCESS_ERR] = "IBV_WC_LOC_ACCESS_ERR (local access error)",
		[IBV_WC_REM_INV_REQ_ERR] = "IBV_WC_REM_INV_REQ_ERR (remote invalid request error)",
		[IBV_WC_REM_ACCESS_ERR] = "IBV_WC_REM_ACCESS_ERR (remote access error)",
		[IBV_WC_REM_OP_ERR] = "IBV_WC_REM_OP_ERR (remote operation error)",
		[IBV_WC_RETRY_EXC_ERR] = "IBV_WC_RETRY_EXC_ERR (transport retry counter exceeded)",
		[IBV_WC_RNR_RETRY_EXC_ERR] =
			"IBV_WC_RNR_RETRY_EXC_ERR (RNR retry counter exceeded)",
	};

	return status < ARRAY_SIZE(words) && words[status] ? words[status] : "an error";
}

const char *access_words(uint32_t access)
{
	return access & IBV_ACCESS_LOCAL_WRITE	   ? "IBV_ACCESS_LOCAL_WRITE"
	       : access & IBV_ACCESS_REMOTE_WRITE  ? "IBV_ACCESS_REMOTE_WRITE"
	       : access & IBV_ACCESS_REMOTE_READ   ? "IBV_ACCESS_REMOTE_READ"
	       : access & IBV_ACCESS_REMOTE_ATOMIC ? "IBV_ACCESS_REMOTE_ATOMIC"
						   : "IBV_ACCESS_MW_BIND";
}

/* The causes that lie in a key. */

struct key_use {
	const struct key_user *user;
	const struct key_entry *entry; /* or NULL */
	const char *name;	       /* "rkey" or "lkey" */
	uint32_t key;
	uint64_t iova, length;
};

static bool is_mw(const struct key_entry *entry)
{
	return entry->kind == KEY_MW_1 || entry->kind == KEY_MW_2;
}

static const char *kind_words(const struct key_entry *entry)
{
	return entry->kind == KEY_INDIRECT ? "layout" : is_mw(entry) ? "window" : "region";
}

static const char *making_words(const struct key_entry *entry)
{
	return entry->kind == KEY_INDIRECT ? "configured" : is_mw(entry) ? "bound" : "registered";
}

static bool unknown(struct cause *cause, const struct key_use *use)
{
	const struct key_entry *entry = use->entry;
	const struct retired_key *retired = entry ? &entry->retired[use->key % KEY_HISTORY] : NULL;

	if (entry && entry->rkey_flip && entry->kind == KEY_REGION &&
	    (key_unflipped(entry, use->user, use->key) ^ entry->key) == RKEY_FLIP)
		return cause_set(cause, FINDING_UNKNOWN_KEY,
				 "%s 0x%x is the region's other key, which only some adapters make "
				 "equal; use mr->lkey in lists, and give mr->rkey to the peer",
				 use->name, use->key);
	if (entry && entry->kind == KEY_INDIRECT && entry->key == use->key)
		return cause_set(cause, FINDING_UNKNOWN_KEY,
				 "%s 0x%x is an indirect key that has not been configured, or was "
				 "invalidated; configure it before it is used",
				 use->name, use->key);
	if (retired && use->key && retired->key == key_unflipped(entry, use->user, use->key)) {
		cause->stacks.of[STACK_REGISTERED] = retired->registered;
		cause->stacks.of[STACK_DEREGISTERED] = retired->deregistered;
		return cause_set(
			cause, FINDING_DEREGISTERED_KEY,
			"%s 0x%x was deregistered by pid %d%s; keep memory registered until "
			"every request that uses it has completed",
			use->name, use->key, retired->pid,
			entry->kind == KEY_FREE ? "" : ", and its slot has a new key");
	}
	if (entry && is_mw(entry) && atomic_load(&entry->valid_key) == use->key)
		return cause_set(cause, FINDING_BAD_WINDOW,
				 "%s 0x%x is a memory window's; use the lkey of its region",
				 use->name, use->key);
	if (entry && is_mw(entry))
		return cause_set(cause, FINDING_BAD_WINDOW,
				 "%s 0x%x is of a memory window that is not bound, was invalidated "
				 "or was bound again; use the key of its latest bind",
				 use->name, use->key);
	return cause_set(cause, FINDING_UNKNOWN_KEY,
			 "%s 0x%x is unknown on %s: no region has that key; use the %s that "
			 "ibv_reg_mr gave on that device, in the host's byte order",
			 use->name, use->key, use->user->hca->label, use->name);
}

/* The usual ways in which an address is spoiled on its way to the peer. */
static const char *bounds_remedy(const struct key_use *use)
{
	const struct key_range *range = &use->entry->range;

	if (use->iova && be64toh(use->iova) - range->iova < range->length)
		return "the address has its bytes swapped: convert it to the host's byte order";
	if (!range->iova && use->iova > UINT32_MAX && use->iova > range->length)
		return "its addresses begin at 0: give an offset in place of a pointer";
	if (range->iova > UINT32_MAX && use->iova < range->length)
		return "the address is 0 or an offset: add the address of the region to it";
	if (range->iova > UINT32_MAX && (use->iova >> 32 == 0 || use->iova >> 32 == UINT32_MAX) &&
	    (uint32_t)(use->iova - range->iova) < range->length)
		return "the address has lost its high half: keep it in 64 bits";
	return "keep within its bounds, or register more";
}

static bool out_of_bounds(struct cause *cause, const struct key_use *use)
{
	const struct key_range *range = &use->entry->range;
	const bool before = use->iova < range->iova;
	const uint64_t excess = before ? range->iova - use->iova
				       : use->iova - range->iova + use->length - range->length;

	return cause_set(cause, FINDING_OUT_OF_BOUNDS,
			 "the range of %" PRIu64 " bytes at 0x%" PRIx64 " %s %" PRIu64
			 " byte%s %s the %s with %s 0x%x, which pid %d %s with %" PRIu64
			 " bytes at 0x%" PRIx64 "; %s",
			 use->length, use->iova, before ? "starts" : "ends", excess,
			 excess == 1 ? "" : "s", before ? "before" : "past", kind_words(use->entry),
			 use->name, use->key, use->entry->pid, making_words(use->entry),
			 range->length, range->iova, bounds_remedy(use));
}

static bool cause_of_entry(struct cause *cause, struct view *view, const struct key_user *user,
			   uint32_t key, uint64_t iova, uint64_t length)
{
	const struct key_entry *entry = key_find(view, user->hca, key);
	const char *name = user->access & ACCESS_REMOTE ? "rkey" : "lkey";
	const struct key_use use = { user, entry, name, key, iova, length };

	if (!entry || !key)
		return unknown(cause, &use);

	const enum key_fault fault = key_judge(entry, user, key, iova, length);

	if (fault != KEY_OK && fault != KEY_UNKNOWN)
		cause->stacks.of[STACK_REGISTERED] = entry->registered;
	switch (fault) {
	case KEY_UNKNOWN:
		return unknown(cause, &use);
	case KEY_OTHER_PD:
		return cause_set(cause, FINDING_WRONG_PD,
				 "%s 0x%x belongs to another protection domain (PD %u, of pid %d) "
				 "than the queue pair (PD %u); register the memory in that one",
				 name, key, entry->pd, entry->pid, user->pd);
	case KEY_OTHER_QP:
		if (!entry->qpn)
			return cause_set(cause, FINDING_BAD_WINDOW,
					 "%s 0x%x is of a type 2 window whose queue pair was "
					 "destroyed; deallocate it, and bind a new one",
					 name, key);
		return cause_set(cause, FINDING_BAD_WINDOW,
				 "%s 0x%x is of a type 2 window that was bound on QP %u, not on QP "
				 "%u; bind it on the queue pair that uses it",
				 name, key, entry->qpn, user->qpn);
	case KEY_NO_RIGHT:
		return cause_set(cause, FINDING_MISSING_ACCESS,
				 "the %s with %s 0x%x, of pid %d, lacks the access right %s; add "
				 "that flag where it is %s",
				 kind_words(entry), name, key, entry->pid,
				 access_words(user->access & ~entry->access), making_words(entry));
	case KEY_OUT_OF_BOUNDS:
		return out_of_bounds(cause, &use);
	default:
		return false;
	}
}

/* Follows the first of the bytes down to a region, and cuts `length` to those that lie with it. */
static bool cause_of_piece(struct cause *cause, struct view *view, const struct key_user *outer,
			   uint32_t key, uint64_t iova, uint64_t *length)
{
	const struct key_entry *entry = key_find(view, outer->hca, key);
	struct piece piece = { .iova = iova };

	for (uint32_t depth = 0; entry->kind == KEY_INDIRECT; depth++) {
		const struct key_user user = indirect_user(view, entry, outer->access);

		if (depth == INDIRECT_MAX_DEPTH)
			return cause_set(
				cause, FINDING_UNKNOWN_KEY,
				"key 0x%x leads through more than %d indirect keys; nest fewer",
				key, INDIRECT_MAX_DEPTH);
		if (!indirect_locate(view, entry, piece.iova, &piece))
			return cause_set(
				cause, FINDING_OUT_OF_BOUNDS,
				"the pieces of the indirect key 0x%x end before its length "
				"does; configure it with pieces for all of it",
				entry->key);
		*length = MIN(*length, piece.length);
		if (cause_of_entry(cause, view, &user, piece.key, piece.iova, *length)) {
			const struct cause inner = *cause;

			return cause_set(cause, inner.finding,
					 "in a piece of the indirect key 0x%x, %s", key,
					 inner.text);
		}
		entry = key_find(view, outer->hca, piece.key);
	}
	return false;
}

bool cause_of_key(struct cause *cause, struct view *view, const struct key_user *user, uint32_t key,
		  uint64_t iova, uint64_t length)
{
	if (cause_of_entry(cause, view, user, key, iova, length))
		return true;
	for (uint32_t left = INDIRECT_MAX_PIECES; length && left; left--) {
		uint64_t part = length;

		if (cause_of_piece(cause, view, user, key, iova, &part))
			return true;
		if (part < length && user->access & IBV_ACCESS_REMOTE_ATOMIC)
			return cause_set(cause, FINDING_MISALIGNED_ATOMIC,
					 "the word lies in two pieces of the indirect key 0x%x; "
					 "align the pieces",
					 key);
		iova += part;
		length -= part;
	}
	return false;
}

bool cause_of_list(struct cause *cause, struct view *view, const struct key_user *user,
		   const struct ibv_sge *sges, uint64_t length)
{
	for (const struct ibv_sge *sge = sges; length && sge < sges + HCA_MAX_SGE; sge++) {
		const uint64_t part = MIN(length, sge->length);

		if (part && cause_of_key(cause, view, user, sge->lkey, sge->addr, part))
			return true;
		length -= part;
	}
	return false;
}

/* The causes that lie between two ends: the route, and what the two queue pairs disagree on. */

static void follow(struct view *view, struct qp *qp, struct route_report *report)
{
	*report = (struct route_report){ 0 };
	if (view->ops->report_route)
		view->ops->report_route(view, qp, report);
}

struct qp *peer_of(struct view *view, struct qp *qp)
{
	struct route_report report;

	follow(view, qp, &report);
	return report.hca ? qp_find(view, report.hca, qp->attr.dest_qp_num) : NULL;
}

bool cause_of_partition(struct cause *cause, uint16_t sent, uint16_t expected)
{
	return !pkeys_match(sent, expected) &&
	       cause_set(cause, FINDING_PKEY_MISMATCH,
			 "the sender's P_Key 0x%04x does not match the receiver's 0x%04x; choose "
			 "a pkey_index of one partition at both ends, with one a full member",
			 sent, expected);
}

static bool gids_differ(struct cause *cause, const union ibv_gid *has, const union ibv_gid *named,
			const char *end)
{
	char texts[2][INET6_ADDRSTRLEN];

	return !gid_equal(has, named) &&
	       cause_set(cause, FINDING_ADDRESS_MISMATCH,
			 "%s uses the GID %s, but the other end is connected to the GID %s; "
			 "exchange the GID at the sgid_index that each end uses",
			 end, inet_ntop(AF_INET6, has, texts[0], sizeof(texts[0])),
			 inet_ntop(AF_INET6, named, texts[1], sizeof(texts[1])));
}

static bool planes_differ(struct cause *cause, uint16_t ours, uint16_t theirs)
{
	if ((ours ^ theirs) & PLANE_ROCE_V1)
		return cause_set(cause, FINDING_ADDRESS_MISMATCH,
				 "the ends disagree on the GID type: this end uses RoCE v%d and "
				 "the peer RoCE v%d; choose an sgid_index of one type at both ends",
				 ours & PLANE_ROCE_V1 ? 1 : 2, theirs & PLANE_ROCE_V1 ? 1 : 2);
	return ours != theirs &&
	       cause_set(cause, FINDING_ADDRESS_MISMATCH,
			 "the ends disagree on the VLAN: this end's GID has %d and the peer's %d, "
			 "where 0 is none; choose an sgid_index of one VLAN at both ends",
			 ours & ~PLANE_ROCE_V1, theirs & ~PLANE_ROCE_V1);
}

static bool addresses_differ(struct cause *cause, struct view *view, const struct qp *qp,
			     const struct qp *peer)
{
	const struct ibv_ah_attr *ours = &qp->path.address, *theirs = &peer->path.address;
	const struct port *port = qp_port(view, qp);
	const uint32_t lid = port->lid | ours->src_path_bits;

	if (port->traits.has_lids && port_address_lid(port, theirs) != lid)
		return cause_set(
			cause, FINDING_ADDRESS_MISMATCH,
			"the peer, of pid %d, is connected to LID %u, but this end has LID "
			"%u; correct its ah_attr.dlid",
			peer->pid, port_address_lid(port, theirs), lid);
	return ours->is_global && theirs->is_global &&
	       (planes_differ(cause, qp->path.plane, peer->path.plane) ||
		gids_differ(cause, &qp->path.sgid, &theirs->grh.dgid, "this end") ||
		gids_differ(cause, &peer->path.sgid, &ours->grh.dgid, "the peer"));
}

/* These causes are the program's, since no fault rule can bring them about. */
static bool settings_differ(struct cause *cause, struct view *view, const struct qp *qp,
			    const struct qp *peer, uint8_t port)
{
	if (qp->service.is_dynamic && peer->type != qp->service.peer)
		return cause_set(cause, FINDING_QP_MISMATCH,
				 "QP %u of pid %d is no DC target; send to the qp_num that a DCT "
				 "has once it is in RTR",
				 peer->number, peer->pid);
	if (peer->type != qp->service.peer)
		return cause_set(
			cause, FINDING_QP_MISMATCH,
			"QP %u of pid %d is of another transport type; check the QP number "
			"in dest_qp_num, and create both ends with one qp_type",
			peer->number, peer->pid);
	if (state_precedes_rtr(qp_state(peer)) ||
	    (!peer->attr.dest_qp_num && !qp->service.is_dynamic))
		return false;
	if (qp->service.is_dynamic && qp->dc.access_key != peer->dc.access_key)
		return cause_set(cause, FINDING_QP_MISMATCH,
				 "it has the access key 0x%" PRIx64
				 ", which is not that of DCT %u of pid %d; send with the "
				 "dct_access_key that the target was created with",
				 qp->dc.access_key, peer->number, peer->pid);
	if (qp->service.is_reliable && !qp->service.is_dynamic &&
	    peer->attr.dest_qp_num != qp->number)
		return cause_set(cause, FINDING_QP_MISMATCH,
				 "the ends disagree on the QP number: QP %u of pid %d is connected "
				 "to QP %u, not to QP %u; correct dest_qp_num",
				 peer->number, peer->pid, peer->attr.dest_qp_num, qp->number);
	if (peer->attr.port_num != port)
		return cause_set(
			cause, FINDING_ADDRESS_MISMATCH,
			"the address leads to port %u, but the peer is on port %u; use the "
			"address of that port",
			port, peer->attr.port_num);
	return cause_of_partition(cause, qp_pkey(view, qp), qp_pkey(view, peer)) ||
	       (!qp->service.is_dynamic && addresses_differ(cause, view, qp, peer));
}

/* The latest fault in the log that struck this queue pair or, given NULL, no program. */
static bool logged_fault(struct view *view, const struct qp *qp, struct explanation *entry)
{
	for (uint64_t number = explain_end(view); number-- > explain_first(view);)
		if (explain_read(view, number, entry) && entry->kind == EXPLAIN_FAULT &&
		    (qp ? entry->device == qp_hca(view, qp)->index && entry->pid == qp->pid &&
				     (!entry->qpn || entry->qpn == qp->number)
			: !entry->pid))
			return true;
	return false;
}

bool cause_of_struck_peer(struct cause *cause, struct view *view, struct qp *qp)
{
	struct route_report out;
	struct explanation entry;

	follow(view, qp, &out);
	for (uint64_t number = explain_end(view); out.hca && number-- > explain_first(view);) {
		if (!explain_read(view, number, &entry) || entry.kind != EXPLAIN_FAULT ||
		    !entry.pid || entry.device != out.hca->index ||
		    entry.qpn != qp->attr.dest_qp_num)
			continue;
		cause->injected = true;
		return cause_set(cause, FINDING_NONE,
				 "an injected fault struck the peer, QP %u of pid %d: %s",
				 entry.qpn, entry.pid, entry.text);
	}
	return false;
}

static bool route_ends(struct cause *cause, struct view *view, const struct route_report *report,
		       const char *way)
{
	struct explanation entry;

	if (!report->end[0])
		return false;
	cause->injected = !report->is_misaddressed && logged_fault(view, NULL, &entry);
	if (cause->injected)
		return cause_set(cause, FINDING_NONE,
				 "the route %s ends: %s; the latest injected fault was: %s", way,
				 report->end, entry.text);
	if (report->has_remedy)
		return cause_set(cause, FINDING_NO_ROUTE, "the route %s ends: %s", way,
				 report->end);
	return cause_set(cause, FINDING_NO_ROUTE, "the route %s ends: %s; check %s", way,
			 report->end,
			 report->is_misaddressed ? "the address in ah_attr"
						 : "the links and the subnet manager");
}

static bool rule_struck(struct cause *cause, const struct route_report *report)
{
	cause->injected = report->rule;
	return report->rule &&
	       cause_set(cause, FINDING_NONE,
			 "the injected fault `%s` struck this connection's packets; handle the "
			 "error, or raise timeout and retry_cnt",
			 report->rule);
}

static bool not_receiving(struct cause *cause, struct view *view, const struct qp *peer)
{
	const enum ibv_qp_state state = qp_state(peer);
	struct explanation entry;

	if (state_precedes_rtr(state))
		return cause_set(cause, FINDING_PEER_NOT_READY,
				 "the peer, QP %u of pid %d, is in state %s; wait until it has "
				 "reached RTR before sending",
				 peer->number, peer->pid, qp_state_word(state));
	if (state != IBV_QPS_ERR)
		return false;
	cause->injected = logged_fault(view, peer, &entry);
	return cause_set(cause, FINDING_PEER_FAILED,
			 "the peer, QP %u of pid %d, is in state ERR; %s%s", peer->number,
			 peer->pid,
			 cause->injected ? "an injected fault struck it: "
					 : "it disconnected or failed: see `verbfab log`",
			 cause->injected ? entry.text : "");
}

bool cause_of_silence(struct cause *cause, struct view *view, struct qp *qp, uint32_t psn)
{
	struct route_report out, back;

	follow(view, qp, &out);
	if (!out.hca)
		return route_ends(cause, view, &out, "to the peer") || rule_struck(cause, &out);

	struct qp *peer = qp_find(view, out.hca, qp->attr.dest_qp_num);

	if (!peer)
		return rule_struck(cause, &out) || cause_of_struck_peer(cause, view, qp) ||
		       cause_set(cause, FINDING_PEER_GONE,
				 "%s has no QP %u: the QP number in %s is wrong, or the "
				 "peer is gone; correct it, or keep the peer until this completes",
				 out.hca->label, qp->attr.dest_qp_num,
				 qp->service.is_dynamic ? "remote_dctn" : "dest_qp_num");
	if (settings_differ(cause, view, qp, peer, out.port) ||
	    route_ends(cause, view, &out, "to the peer") || rule_struck(cause, &out) ||
	    not_receiving(cause, view, peer))
		return true;
	/* A DC target has neither a path nor a PSN of its own. */
	if (!qp->service.is_reliable || qp->service.is_dynamic)
		return false;
	follow(view, peer, &back);
	if (route_ends(cause, view, &back, "back from the peer") || rule_struck(cause, &back))
		return true;
	return peer->receiver.psn != psn &&
	       cause_set(cause, FINDING_PSN_MISMATCH,
			 "the ends disagree on the PSN: this end sends %u (0x%x), but the peer, of "
			 "pid %d, expects %u (0x%x); make its rq_psn equal to this end's sq_psn",
			 psn, psn, peer->pid, peer->receiver.psn, peer->receiver.psn);
}
