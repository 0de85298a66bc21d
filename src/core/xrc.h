/* core/xrc.h: XRC domains, and the handles by which programs share them and their targets.
 * A domain lasts while anyone has it open, and so does a target. A target's record is listed in
 * the context of its oldest opener. */
#pragma once

#include "core/qp.h"

/* Programs name a domain by a file. */
struct inode_id {
	uint64_t device, number;
};

struct xrc_domain {
	uint32_t number;
	uint32_t openers;
	struct inode_id inode; /* zeros for one that nobody else can open */
	int pin;	       /* keeps the inode's number from being used again; or -1 */
	struct list link;
	struct list targets;
};

/* One ibv_open_xrcd, or one creation or opening of a target. */
struct xrc_handle {
	struct opener opener;
	uint32_t number;
	uint32_t users; /* of a domain's handle: the SRQs and the targets' handles made with it */
	struct xrc_domain *domain;
	struct qp_record *target;  /* NULL in a domain's handle */
	struct xrc_handle *parent; /* of a target's handle: the domain's */
	struct list link;	   /* in its context */
};

struct xrc_domain_request {
	struct inode_id inode;
	int flags;	 /* O_CREAT and O_EXCL */
	int32_t pid, fd; /* where the file is open */
};

int xrc_open_domain(struct ucontext *context, const struct xrc_domain_request *request,
		    struct xrc_handle **opened);
/* Each gives NULL unless the handle is of that sort, and the context's own. */
struct xrc_handle *xrc_find_domain(const struct ucontext *context, uint32_t handle);
struct xrc_handle *xrc_find_target(const struct ucontext *context, uint32_t handle);

int xrc_create_target(struct xrc_handle *domain, uint64_t user_handle, struct xrc_handle **opened);
int xrc_open_target(struct xrc_handle *domain, uint32_t qpn, uint64_t user_handle,
		    struct xrc_handle **opened);

/* Of either sort. Returns 0, -EBUSY or -EINPROGRESS. */
int xrc_close(struct xrc_handle *handle, struct events_read *events);
/* When a context ends, its targets go before its other resources, and domains after them. */
int xrc_close_targets(struct ucontext *context);
void xrc_close_domains(struct ucontext *context);

/* From now on the domain's targets deliver to the SRQ. */
void xrc_attach_srq(struct srq_record *record, struct xrc_handle *domain, struct cq_record *cq);
/* Returns 0 once no target can touch it any more, or -EINPROGRESS. */
int xrc_detach_srq(struct srq_record *record);
