#include "core/intercept.h"

#include "core/qp.h"

#include <stdlib.h>

void screen_forget(struct qp_record *record)
{
	free(record->screen);
	record->screen = NULL;
}

void screen_review(struct qp_record *record)
{
	const struct screen_hooks *hooks = resource_registry(&record->resource)->screen_hooks;
	struct qp *qp = record->qp;

	atomic_store(&qp->is_screened, hooks && qp->number && hooks->wants(record));
	if (qp_is_screened(qp))
		return;
	if (record->screen)
		resource_schedule(&record->resource);
	screen_forget(record);
}
