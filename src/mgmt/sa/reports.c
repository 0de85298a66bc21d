#include "mgmt/sa/reports.h"

#include "proto/mad/sa.h"

#include <stdlib.h>

#define FIRST_WAIT_MS 250U
#define DOUBLINGS 4U
/* About a minute. A subscriber that is silent for so long has ended without a word. */
#define TRIES 18
/* Enough for every port of a subnet to come at once. */
#define WAITING_MAX 65536

struct report {
	struct list link;
	uint8_t notice[NOTICE_SIZE];
};

static struct report *first_of(const struct reports *reports)
{
	return container_of(reports->waiting.next, struct report, link);
}

static void send_first(struct timer *timer)
{
	struct reports *reports = container_of(timer, struct reports, timer);
	const uint32_t wait_ms = FIRST_WAIT_MS << MIN(reports->tries, DOUBLINGS);
	struct sm *sm = reports->sm;
	uint8_t data[MAD_SIZE] = { 0 };
	const struct writable_bytes mad = { data, sizeof(data) };

	if (reports->tries++ == TRIES) {
		reports_clear(reports);
		return;
	}
	mad_write_header(mad, (struct mad_header){ .base_version = MAD_BASE_VERSION_IB,
						   .class = MAD_CLASS_SUBNET_ADMINISTRATION,
						   .class_version = SA_CLASS_VERSION,
						   .method = MAD_METHOD_REPORT,
						   .transaction = reports->id,
						   .attribute = SA_ATTRIBUTE_NOTICE });
	field_set(mad, SA_ATTRIBUTE_OFFSET, NOTICE_SIZE / 8);
	memcpy(data + SA_HEADER_SIZE, first_of(reports)->notice, NOTICE_SIZE);
	sm->port->send(sm->port, &reports->to, (struct bytes){ data, sizeof(data) }, wait_ms);
	timer_arm_after(sm->timers, timer, wait_ms * NS_PER_MS);
}

static void start_first(struct reports *reports)
{
	reports->id = ++*reports->last_id;
	reports->tries = 0;
	timer_arm_after(reports->sm->timers, &reports->timer, 0);
}

void reports_init(struct reports *reports, struct sm *sm, uint32_t *last_id)
{
	*reports = (struct reports){ .sm = sm };
	reports->last_id = last_id;
	list_init(&reports->waiting);
	timer_init(&reports->timer, send_first);
}

void reports_clear(struct reports *reports)
{
	list_for_each(report, &reports->waiting, struct report, link)
		free(report);
	list_init(&reports->waiting);
	reports->count = 0;
	timer_cancel(reports->sm->timers, &reports->timer);
}

void reports_add(struct reports *reports, const uint8_t notice[NOTICE_SIZE])
{
	struct report *report = reports->count < WAITING_MAX ? malloc(sizeof(*report)) : NULL;

	if (!report)
		return;
	memcpy(report->notice, notice, NOTICE_SIZE);
	list_append(&reports->waiting, &report->link);
	if (!reports->count++)
		start_first(reports);
}

bool reports_receive(struct reports *reports, struct bytes mad)
{
	if (!reports->count || (uint32_t)field_get(mad, MAD_TRANSACTION_ID) != reports->id)
		return false;

	struct report *report = first_of(reports);

	list_remove(&report->link);
	free(report);
	if (--reports->count)
		start_first(reports);
	else
		timer_cancel(reports->sm->timers, &reports->timer);
	return true;
}
