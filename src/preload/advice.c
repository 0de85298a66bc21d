#include "preload/advice.h"

#include "datapath/key.h"
#include "preload/attachment.h"
#include "preload/region.h"
#include "uapi/uverbs/attributes.h"

/* Finds where the entry's bytes lie in this process. */
static int locate(const struct key_user *user, const struct ibv_sge *sge, uint64_t *address)
{
	const struct key_entry *entry = key_find(&attachment.view, user->hca, sge->lkey);
	int status = 0;

	/* A prefetch changes no data, so a verdict that has just become stale does no harm. */
	switch (entry && sge->lkey ? key_judge(entry, user, sge->lkey, sge->addr, sge->length)
				   : KEY_UNKNOWN) {
	case KEY_OK:
		*address = entry->range.address + (sge->addr - entry->range.iova);
		if (!entry->range.umem.on_demand ||
		    entry->range.umem.process != attachment.view.self)
			status = -EINVAL;
		break;
	case KEY_UNKNOWN:
		status = -ENOENT;
		break;
	case KEY_OUT_OF_BOUNDS:
		status = -EFAULT;
		break;
	default:
		status = -EPERM;
	}
	return status;
}

int advice_follow(const struct file *file, const struct ib_uverbs_ioctl_hdr *header)
{
	const struct ib_uverbs_attr *list = attribute_find(header, UVERBS_ATTR_ADVISE_MR_SGE_LIST);
	const struct ibv_sge *sges = attribute_bytes(list);
	const uint64_t advice = attribute_number(header, UVERBS_ATTR_ADVISE_MR_ADVICE);
	const uint64_t flags = attribute_number(header, UVERBS_ATTR_ADVISE_MR_FLAGS);
	const bool writing = advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE;
	int status = attributes_check(header, FIRST_ATTRIBUTES(4), FIRST_ATTRIBUTES(4)) ?: attach();

	if (status)
		return status;
	if (!list->len || list->len % sizeof(*sges) || flags & ~(uint64_t)IBV_ADVISE_MR_FLAG_FLUSH)
		return -EINVAL;
	if (advice > IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT)
		return -EOPNOTSUPP;

	const struct key_user user = {
		.hca = view_hca(&attachment.view, file->device),
		.pd = (uint32_t)attribute_number(header, UVERBS_ATTR_ADVISE_MR_PD_HANDLE),
		.access = writing ? IBV_ACCESS_LOCAL_WRITE : 0,
	};

	for (size_t i = 0; !status && i < list->len / sizeof(*sges); i++) {
		uint64_t address = 0;

		status = locate(&user, &sges[i], &address);
		/* Without the flag the call would have returned before any page failed. */
		if (!status && advice != IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT &&
		    region_prefetch(address, sges[i].length, writing) && flags)
			status = -EFAULT;
	}
	return status;
}
