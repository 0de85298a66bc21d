#include "departures.h"

#include "harness/check.h"

#include <fnmatch.h>
#include <stddef.h>

static const struct departure {
	const char *behaviour;
	const char *cases[8]; /* patterns, ended by NULL */
} SOFT_ROCE[] = {
	{ "gives \"local QP operation error\" for a wrong lkey",
	  { "flush.local_failure_*", "local_error.wrong_lkey_*", "local_error.lkey_zero_*",
	    "local_error.source_in_another_pd_*", "mr.lkey_stays_stale_*",
	    "mw.window_key_is_not_*" } },
	{ "gives \"local QP operation error\" for any failed receive",
	  { "flush.failed_receive_*", "remote_error.short_receive_*", "remote_error.receive_*" } },
	{ "flushes no receive that is posted after the error",
	  { "flush.receives_posted_in_error_*" } },
	{ "leaves the queue pair running when its CQ overruns", { "cq.overrun_is_fatal_*" } },
	{ "does not loop multicast back to the sending port", { "multicast.delivery_*" } },
	{ "checks the bounds of the region, not of the window",
	  { "mw.window_ends_*", "mw.window_starts_*" } },
	{ "does not report the invalidation in the completion", { "mw.send_with_invalidate_*" } },
	{ "lets any queue pair invalidate a window", { "mw.other_qp_cannot_invalidate_*" } },
	{ "cannot destroy a queue pair that has a window", { "mw.other_qp_does_not_inherit_*" } },
	{ "gives EINVAL for a region in use", { "mw.region_is_busy_*" } },
	{ "makes deeper queues than it reports", { "qp_create.new_qp_*", "qp_create.full_*" } },
	{ "does not restart the send queue on leaving SQD", { "qp_drain.sqd_holds_*" } },
	{ "raises the drained event unasked", { "qp_drain.sqd_raises_no_event_*" } },
	{ "reports a drained queue with a message in progress", { "qp_drain.sqd_finishes_*" } },
	{ "has no SQE state", { "qp_drain.sqe_*" } },
	{ "sends messages longer than its maximum", { "local_error.message_past_*" } },
	{ "does not check the P_Key index", { "qp_state.pkey_index_*" } },
	{ "raises no communication established event", { "qp_state.first_message_in_rtr_*" } },
	{ "raises no event at a responder that rejects a request",
	  { "remote_error.access_error_raises_*", "remote_error.qp_can_be_destroyed_*",
	    "remote_error.*_raises_an_access_error" } },
	{ "raises no last WQE reached event", { "srq.*_raises_last_wqe_reached*" } },
	{ "checks an SRQ's buffers against the queue pair's PD", { "srq.receives_are_checked_*" } },
	{ "fails the queue pair for a datagram that is too long", { "ud.too_long_for_*" } },
	{ "compares the MTU only with the largest that it has", { "path.mtu_above_*" } },
	{ "(on a dummy interface) finds every neighbour", { "path.gid_of_nobody_*" } },
	{ "sends a Q_Key with its top bit set as it is", { "ud.qkey_with_the_top_bit_*" } },
	{ "leaves sl at 0 in a datagram's completion", { "ud.completion_tells_ipv4_*" } },
	{ "answers only when it gets a processor", { "crowd.*" } },
	{ "(provider 44) sums ibv_wr_set_sge_list wrongly",
	  { "rdma.*_a_list*/wr", "send.gather_list_*/wr" } },
	{ "(its provider) crashes on a bind without a region", { "mw.unbinding_type_1_*" } },
	{ "(provider 44) steps past the end in ibv_next_poll", { "cq.next_poll_*" } },
	{ "(provider 44) posts nothing of ibv_wr_set_inline_data_list",
	  { "send.inline_list_*/wr" } },
	{ "(provider 44) loses the flag of ibv_wr_set_inline_data",
	  { "rdma.write_can_be_inline/*/wr", "send.inline_data_needs_no_region/*/wr" } },
};

static const struct departure HNS[] = {
	{ "may give an event unasked, as its arming cannot be seen",
	  { "channel.each_arming_gives_one_event/*", "channel.solicited_arming_waits_*" } },
	{ "crashes on a bind without a region", { "mw.unbinding_type_1_*" } },
	{ "has no way to ask for a zero-based window", { "mw.zero_based_*" } },
	{ "moves a queue pair to the error state when it polls a failure",
	  { "qp_drain.sqe_*", "ud.too_long_for_an_srq_*" } },
};

static const char *find(const struct departure *table, size_t count, const char *case_name)
{
	for (size_t i = 0; i < count; i++)
		for (const char *const *pattern = table[i].cases; *pattern; pattern++)
			if (fnmatch(*pattern, case_name, 0) == 0)
				return table[i].behaviour;
	return NULL;
}

const char *soft_roce_departure(const char *case_name)
{
	return find(SOFT_ROCE, COUNT(SOFT_ROCE), case_name);
}

const char *hns_departure(const char *case_name)
{
	return find(HNS, COUNT(HNS), case_name);
}
