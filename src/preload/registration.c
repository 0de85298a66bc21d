#include "preload/registration.h"

#include "hca/key.h"
#include "preload/attachment.h"
#include "preload/device.h"
#include "preload/mistakes.h"
#include "preload/region.h"
#include "preload/share/share.h"
#include "preload/unmapping.h"
#include "uapi/uverbs/extra.h"

#include <errno.h>
#include <rdma/ib_user_verbs.h>
#include <stdlib.h>

/* Binding a window may give write access later, so the kernel counts that too. */
#define ACCESS_WRITES                                                                              \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |             \
	 IBV_ACCESS_MW_BIND)

/* With --share-memory, a device file's state is its regions' shares, by handle. Pages of that
 * table that are never used cost nothing. */
static _Atomic(struct share *) *shares_of(struct file *file)
{
	_Atomic(void *) *state = (_Atomic(void *) *)&file->state;

	if (!atomic_load(state)) {
		void *table = calloc(KEY_FIRST_WINDOW, sizeof(struct share *));

		if (!atomic_compare_exchange_strong(state, &(void *){ NULL }, table))
			free(table);
	}
	return atomic_load(state);
}

static struct key_entry *entry_of(const struct file *file, uint32_t handle)
{
	struct view *view = &attachment.view;

	return handle < KEY_FIRST_WINDOW
		       ? key_find(view, view_hca(view, file->device), handle << KEY_TAG_BITS)
		       : NULL;
}

/* Sends a command that makes a region what `request` says. `*handle` is read once it succeeds. */
static int submit(struct file *file, struct iovec command, const struct ib_uverbs_reg_mr *request,
		  const uint32_t *handle, enum command_class class)
{
	const bool pinned = !(request->access_flags & IBV_ACCESS_ON_DEMAND);
	struct region_extra extra = { 0 };
	struct share *share = NULL;

	if (pinned)
		extra.pin_status = region_check(request->start, request->length,
						request->access_flags & ACCESS_WRITES);
	if (extra.pin_status && !region_check(request->start, request->length, false))
		extra.pin_status = -EACCES;
	if (attachment.shares_memory && !extra.pin_status) {
		if (shares_of(file))
			share = pinned ? share_region(request->start, request->length,
						      &extra.shared)
				       : share_hold(request->start, request->length);
		if (!share)
			return -ENOMEM;
	}

	const int status =
		device_write(file, command, (struct iovec){ &extra, sizeof(extra) }, class);

	if (share && !status)
		share = atomic_exchange(&shares_of(file)[*handle], share);
	if (!status && pinned && mistakes_are_checked())
		unmapping_watch(entry_of(file, *handle));
	share_release(share);
	return status;
}

static int read_body(void *body, size_t bytes, const void *command, size_t length)
{
	if (length < sizeof(struct ib_uverbs_cmd_hdr) + bytes)
		return -ENOSPC;
	memcpy(body, (const struct ib_uverbs_cmd_hdr *)command + 1, bytes);
	return 0;
}

int registration_add(struct file *file, const void *command, size_t length)
{
	struct ib_uverbs_reg_mr request;
	const int status = attach() ?: read_body(&request, sizeof(request), command, length);

	if (status)
		return status;

	const uint64_t handle_at =
		request.response + offsetof(struct ib_uverbs_reg_mr_resp, mr_handle);

	return submit(file, (struct iovec){ (void *)command, length }, &request,
		      (const uint32_t *)handle_at, COMMAND_CHANGE);
}

int registration_change(struct file *file, const void *command, size_t length)
{
	struct ib_uverbs_rereg_mr change;
	const int status = attach() ?: read_body(&change, sizeof(change), command, length);

	if (status)
		return status;

	const struct key_entry *entry = entry_of(file, change.mr_handle);

	if (!entry)
		return -ENOENT;

	struct ib_uverbs_reg_mr request;

	region_after_change(entry, &change, &request);
	return submit(file, (struct iovec){ (void *)command, length }, &request, &change.mr_handle,
		      COMMAND_TEARDOWN);
}

int registration_remove(struct file *file, const void *command, size_t length)
{
	struct ib_uverbs_dereg_mr request;

	if (read_body(&request, sizeof(request), command, length))
		return -ENOSPC;

	/* Taken first: once the command is through, another thread may get this handle. */
	_Atomic(struct share *) *slot = file->state && request.mr_handle < KEY_FIRST_WINDOW
						? &shares_of(file)[request.mr_handle]
						: NULL;
	struct share *share = slot ? atomic_exchange(slot, NULL) : NULL;
	const int status = device_write(file, (struct iovec){ (void *)command, length },
					(struct iovec){ 0 }, COMMAND_TEARDOWN);

	if (status && share)
		atomic_store(slot, share);
	else
		share_release(share);
	return status;
}

void registrations_release(struct file *file)
{
	struct share **shares = file->state;

	for (uint32_t handle = 0; shares && handle < KEY_FIRST_WINDOW; handle++)
		if (shares[handle])
			share_release(shares[handle]);
	free(shares);
}
