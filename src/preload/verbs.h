/* preload/verbs.h: the program's side of a uverbs device. Doorbells and arming are done here; the
 * other commands go to the service. */
#pragma once

#include "datapath/qp.h"
#include "preload/attachment.h"
#include "preload/descriptors.h"

extern const struct file_ops verbs_file_ops;

/* NULL unless `handle` names a live queue pair of this file. */
static inline struct qp *verbs_own_qp(const struct file *file, uint32_t handle)
{
	struct view *view = &attachment.view;
	struct qp *qp = table_find(&view->arena, &view_hca(view, file->device)->qps, handle);

	return likely(qp && qp->number && qp->context == file->id) ? qp : NULL;
}

/* Executes a command that has at least its header. Returns 0 or -errno. */
int verbs_execute(struct file *file, const void *command, size_t length);

/* `body` is a struct ib_uverbs_req_notify_cq. NULL unless it names a live CQ of this file. */
struct cq *verbs_cq_to_arm(const struct file *file, const void *body);
/* Returns 0 or -errno. */
int verbs_arm(const struct file *file, const void *body);

/* Rings a queue pair's doorbell. The service sees the post first if it `may_be_refused`, as it must
 * be if `qp` is NULL, or if --check has something to say. Returns 0 or -errno. */
int verbs_ring(const struct file *file, struct qp *qp, uint32_t handle, bool may_be_refused);
