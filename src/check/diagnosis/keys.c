/* check/diagnosis/keys.c: the causes that lie in a key. */
#include "check/diagnosis/cause.h"

#include <inttypes.h>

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

static bool unknown(struct cause *cause, const struct key_use *use)
{
	const struct key_entry *entry = use->entry;
	const struct retired_key *retired = entry ? &entry->retired[use->key % KEY_HISTORY] : NULL;

	if (retired && use->key && retired->key == use->key)
		return cause_set(
			cause,
			"%s 0x%x was deregistered by pid %d%s; keep memory registered until "
			"every request that uses it has completed",
			use->name, use->key, retired->pid,
			entry->kind == KEY_FREE ? "" : ", and its slot has a new key");
	if (entry && is_mw(entry) && atomic_load(&entry->valid_key) == use->key)
		return cause_set(cause, "%s 0x%x is a memory window's; use the lkey of its region",
				 use->name, use->key);
	if (entry && is_mw(entry))
		return cause_set(cause,
				 "%s 0x%x is of a memory window that is not bound, was invalidated "
				 "or was bound again; use the key of its latest bind",
				 use->name, use->key);
	return cause_set(cause,
			 "%s 0x%x is unknown on %s: no region has that key; use the %s that "
			 "ibv_reg_mr gave on that device, in the host's byte order",
			 use->name, use->key, use->user->hca->label, use->name);
}

static bool out_of_bounds(struct cause *cause, const struct key_use *use)
{
	const struct key_range *range = &use->entry->range;
	const bool before = use->iova < range->iova;
	const uint64_t excess = before ? range->iova - use->iova
				       : use->iova - range->iova + use->length - range->length;

	return cause_set(cause,
			 "the range of %" PRIu64 " bytes at 0x%" PRIx64 " %s %" PRIu64
			 " byte%s %s the %s with %s 0x%x, which pid %d %s with %" PRIu64
			 " bytes at 0x%" PRIx64 "; keep within its bounds, or register more",
			 use->length, use->iova, before ? "starts" : "ends", excess,
			 excess == 1 ? "" : "s", before ? "before" : "past",
			 is_mw(use->entry) ? "window" : "region", use->name, use->key,
			 use->entry->pid, is_mw(use->entry) ? "bound" : "registered", range->length,
			 range->iova);
}

bool cause_of_key(struct cause *cause, struct view *view, const struct key_user *user, uint32_t key,
		  uint64_t iova, uint64_t length)
{
	const struct key_entry *entry = key_find(view, user->hca, key);
	const char *name = user->access & ACCESS_REMOTE ? "rkey" : "lkey";
	const struct key_use use = { user, entry, name, key, iova, length };

	if (!entry || !key)
		return unknown(cause, &use);
	switch (key_judge(entry, user, key, iova, length)) {
	case KEY_UNKNOWN:
		return unknown(cause, &use);
	case KEY_OTHER_PD:
		return cause_set(cause,
				 "%s 0x%x belongs to another protection domain (PD %u, of pid %d) "
				 "than the queue pair (PD %u); register the memory in that one",
				 name, key, entry->pd, entry->pid, user->pd);
	case KEY_OTHER_QP:
		if (!entry->qpn)
			return cause_set(cause,
					 "%s 0x%x is of a type 2 window whose queue pair was "
					 "destroyed; deallocate it, and bind a new one",
					 name, key);
		return cause_set(cause,
				 "%s 0x%x is of a type 2 window that was bound on QP %u, not on QP "
				 "%u; bind it on the queue pair that uses it",
				 name, key, entry->qpn, user->qpn);
	case KEY_NO_RIGHT:
		return cause_set(cause,
				 "the %s with %s 0x%x, of pid %d, lacks the access right %s; add "
				 "that flag where it is %s",
				 is_mw(entry) ? "window" : "region", name, key, entry->pid,
				 access_words(user->access & ~entry->access),
				 is_mw(entry) ? "bound" : "registered");
	case KEY_OUT_OF_BOUNDS:
		return out_of_bounds(cause, &use);
	default:
		return false;
	}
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
