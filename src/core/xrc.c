#include "core/xrc.h"

#include "core/registry.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct xrc_handle *create_handle(struct ucontext *context)
{
	struct xrc_handle *handle = calloc(1, sizeof(*handle));

	if (!handle || !pool_add(&context->device->xrc_handles, handle, &handle->number)) {
		free(handle);
		return NULL;
	}
	handle->opener.context = context;
	list_init(&handle->opener.link);
	list_append(&context->xrc_handles, &handle->link);
	return handle;
}

static void free_handle(struct xrc_handle *handle)
{
	list_remove(&handle->link);
	pool_remove(&handle->opener.context->device->xrc_handles, handle->number);
	free(handle);
}

static struct xrc_handle *find_handle(const struct ucontext *context, uint32_t number, bool target)
{
	struct xrc_handle *handle = pool_find(&context->device->xrc_handles, number);

	return handle && handle->opener.context == context && !handle->target == !target ? handle
											 : NULL;
}

struct xrc_handle *xrc_find_domain(const struct ucontext *context, uint32_t handle)
{
	return find_handle(context, handle, false);
}

struct xrc_handle *xrc_find_target(const struct ucontext *context, uint32_t handle)
{
	return find_handle(context, handle, true);
}

static struct xrc_domain *domain_of_file(const struct device *device, struct inode_id inode)
{
	list_for_each(domain, &device->shared_domains, struct xrc_domain, link)
		if (domain->inode.device == inode.device && domain->inode.number == inode.number)
			return domain;
	return NULL;
}

static struct xrc_domain *create_domain(struct device *device,
					const struct xrc_domain_request *request)
{
	struct xrc_domain *domain = malloc(sizeof(*domain));
	uint32_t number;
	char path[64];

	if (!domain || !pool_add(&device->xrc_domains, domain, &number)) {
		free(domain);
		return NULL;
	}
	*domain = (struct xrc_domain){ .number = number, .inode = request->inode, .pin = -1 };
	list_init(&domain->link);
	list_init(&domain->targets);
	if (request->fd != -1) {
		snprintf(path, sizeof(path), "/proc/%d/fd/%d", request->pid, request->fd);
		domain->pin = open(path, O_PATH | O_CLOEXEC);
		list_append(&device->shared_domains, &domain->link);
	}
	return domain;
}

/* The error numbers are those of Linux. */
int xrc_open_domain(struct ucontext *context, const struct xrc_domain_request *request,
		    struct xrc_handle **opened)
{
	struct device *device = context->device;
	const bool has_file = request->fd != -1;
	struct xrc_domain *domain = has_file ? domain_of_file(device, request->inode) : NULL;

	if (has_file && !domain && !(request->flags & O_CREAT))
		return decline(device, EAGAIN,
			       "the file has no XRC domain on this device; add O_CREAT to oflags");
	if (domain && request->flags & O_EXCL)
		return decline(device, EINVAL,
			       "the file has an XRC domain already; leave out O_EXCL to share it");

	struct xrc_handle *handle = create_handle(context);

	if (!handle)
		return -ENOMEM;
	handle->domain = domain ?: create_domain(device, request);
	if (!handle->domain) {
		free_handle(handle);
		return -ENOMEM;
	}
	handle->domain->openers++;
	*opened = handle;
	return 0;
}

static int close_domain(struct xrc_handle *handle)
{
	struct device *device = handle->opener.context->device;
	struct xrc_domain *domain = handle->domain;

	if (handle->users)
		return decline(device, EBUSY,
			       "the XRC domain is still used by %u SRQ(s) or queue pair(s); "
			       "destroy those first",
			       handle->users);
	free_handle(handle);
	if (--domain->openers)
		return 0;
	if (domain->pin >= 0)
		close(domain->pin);
	list_remove(&domain->link);
	pool_remove(&device->xrc_domains, domain->number);
	free(domain);
	return 0;
}

static void hold_target(struct xrc_handle *handle, struct xrc_handle *domain,
			struct qp_record *target, uint64_t user_handle)
{
	handle->opener.user_handle = user_handle;
	handle->domain = domain->domain;
	handle->parent = domain;
	handle->target = target;
	domain->users++;
	target->resource.users++;
	list_append(&target->resource.openers, &handle->opener.link);
}

int xrc_create_target(struct xrc_handle *domain, uint64_t user_handle, struct xrc_handle **opened)
{
	struct ucontext *context = domain->opener.context;
	struct xrc_handle *handle = create_handle(context);
	struct qp_record *target;
	const int status =
		handle ? qp_create_target(context, domain->domain->number, &target) : -ENOMEM;

	if (status) {
		if (handle)
			free_handle(handle);
		return status;
	}
	list_append(&domain->domain->targets, &target->domain_link);
	hold_target(handle, domain, target, user_handle);
	*opened = handle;
	return 0;
}

int xrc_open_target(struct xrc_handle *domain, uint32_t qpn, uint64_t user_handle,
		    struct xrc_handle **opened)
{
	struct ucontext *context = domain->opener.context;
	struct qp_record *target = qp_record_find(context->device, qpn);

	if (!target || target->qp->xrc_domain != domain->domain->number)
		return decline(context->device, EINVAL,
			       "the XRC domain has no receive queue pair %#x; check the number, "
			       "and open the domain with the same file as its creator",
			       qpn);
	*opened = create_handle(context);
	if (!*opened)
		return -ENOMEM;
	hold_target(*opened, domain, target, user_handle);
	return 0;
}

static void pass_to_oldest_opener(struct qp_record *target)
{
	struct resource *resource = &target->resource;

	resource->context = container_of(resource->openers.next, struct opener, link)->context;
	list_remove(&resource->link);
	list_append(&resource->context->resources[RESOURCE_QP], &resource->link);
	target->qp->context = resource->context->id;
	target->qp->pid = resource->context->pid;
}

static int close_target(struct xrc_handle *handle, struct events_read *events)
{
	struct qp_record *target = handle->target;
	struct opener *opener = &handle->opener;
	const bool last = target->resource.users == 1;
	const int status = last ? qp_release(target) : 0;

	if (status)
		return status;
	list_remove(&opener->link);
	target->resource.users--;
	if (last) {
		list_remove(&target->domain_link);
		resource_free(&target->resource);
	} else {
		pass_to_oldest_opener(target);
	}
	events->asynchronous =
		ucontext_withdraw_events(opener->context, opener->user_handle, opener->events_sent);
	handle->parent->users--;
	free_handle(handle);
	return 0;
}

int xrc_close(struct xrc_handle *handle, struct events_read *events)
{
	return handle->target ? close_target(handle, events) : close_domain(handle);
}

int xrc_close_targets(struct ucontext *context)
{
	int status = 0;

	list_for_each(handle, &context->xrc_handles, struct xrc_handle, link) {
		struct events_read events;

		handle->opener.events_sent = 0; /* nobody is left to read them */
		if (handle->target && close_target(handle, &events))
			status = -EINPROGRESS;
	}
	return status;
}

void xrc_close_domains(struct ucontext *context)
{
	list_for_each(handle, &context->xrc_handles, struct xrc_handle, link)
		close_domain(handle);
}

void xrc_attach_srq(struct srq_record *record, struct xrc_handle *domain, struct cq_record *cq)
{
	record->domain = domain;
	record->cq = cq;
	domain->users++;
	cq->resource.users++;
	record->srq->cq = arena_ref(&resource_view(&record->resource)->arena, cq->cq);
	atomic_store(&record->srq->xrc_domain, domain->domain->number);
}

/* The rest of a message that was under way will name an SRQ that is gone, and be refused. */
static bool turn_away(struct qp_record *target, shm_ref srq)
{
	struct view *view = resource_view(&target->resource);
	struct qp *qp = target->qp;

	if (!qp_quiesce(target))
		return false;

	const bool is_ours = qp->receiver.request.srq == srq;
	const bool settled = !is_ours || receiver_settle(&view->executor, qp);

	if (settled && is_ours) {
		stage_set(&view->executor, &qp->receiver.pending.stage, PHASE_IDLE);
		qp->receiver.request.srq = 0;
	}
	qp_resume(target);
	return settled;
}

int xrc_detach_srq(struct srq_record *record)
{
	const shm_ref srq = arena_ref(&resource_view(&record->resource)->arena, record->srq);

	atomic_store(&record->srq->xrc_domain, 0);
	list_for_each(target, &record->domain->domain->targets, struct qp_record, domain_link)
		if (!turn_away(target, srq))
			return -EINPROGRESS;
	record->domain->users--;
	record->cq->resource.users--;
	return 0;
}
