/* mgmt/sa/reports.h: delivers notices to one subscriber, in order, repeating each until answered.
 */
#pragma once

#include "base/list.h"
#include "mgmt/sm/sm.h"

#define NOTICE_SIZE 80

struct reports {
	struct sm *sm;
	struct sm_address to;
	uint32_t *last_id;   /* shared by all subscribers */
	struct list waiting; /* the first is under way */
	uint32_t count, id, tries;
	struct timer timer;
};

void reports_init(struct reports *reports, struct sm *sm, uint32_t *last_id);
/* Drops what waits. */
void reports_clear(struct reports *reports);
void reports_add(struct reports *reports, const uint8_t notice[NOTICE_SIZE]);
/* Takes a ReportResp. False if it answers nothing of these. */
bool reports_receive(struct reports *reports, struct bytes mad);
