#include "sm/sa/reading.h"

#include <errno.h>
#include <stdlib.h>

/* Of all the queries that wait. */
#define READS_MAX (1 << 17)

struct slot {
	struct sa_read read;
	bool answered;
};

struct reading {
	struct reading *next;
	struct sa_query query;
	struct sm_address from;
	uint8_t mad[MAD_SIZE];
	uint32_t count, capacity;
	struct slot slots[];
};

struct sm_administrator {
	struct sm_job job;	  /* it serves `first` */
	struct reading *first;	  /* the queries that wait, oldest first */
	struct reading *gathered; /* that of the handler now running */
	uint32_t reads;
};

static bool next_read(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	const struct reading *reading = sm->administrator->first;

	if (cursor->step == reading->count)
		return false;

	const struct sa_read *read = &reading->slots[cursor->step].read;

	request->to = read->port;
	request->method = MAD_METHOD_GET;
	request->attribute = read->attribute;
	request->modifier = read->modifier;
	request->context = cursor->step++;
	return true;
}

static void take_answer(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	struct slot *slot = &sm->administrator->first->slots[request->context];

	memcpy(slot->read.record + SA_TABLE_OFFSET, data.data, MIN(data.length, SMP_DATA_SIZE));
	slot->answered = true;
}

/* A node that lacks the table, or has gone, has no record. */
static bool leave_out(UNUSED struct sm *sm, UNUSED const struct sm_request *request,
		      UNUSED int status)
{
	return true;
}

static const struct sm_stage read_stage = {
	.name = "records",
	.next = next_read,
	.answer = take_answer,
	.fail = leave_out,
};

static void release(struct sm_administrator *administrator, struct reading *reading)
{
	administrator->reads -= reading->count;
	free(reading);
}

static void answer_first(struct sm *sm, struct sm_job *job, UNUSED bool go_on)
{
	struct sm_administrator *administrator = sm->administrator;
	struct reading *reading = administrator->first;

	for (const struct slot *slot = reading->slots; slot < reading->slots + reading->count;
	     slot++)
		if (slot->answered && !sa_offer(&reading->query, slot->read.record))
			break;
	sa_answer(&reading->query, 0);
	administrator->first = reading->next;
	release(administrator, reading);
	if (administrator->first)
		sm_job_start(sm, job);
}

static bool head_matches(const struct sa_query *query, const struct sa_read *read)
{
	const struct layout *layout = query->kind->layout;
	struct sa_query head = *query;
	size_t known = 0;

	while (known < layout->field_count && layout->fields[known]->offset < 8 * SA_TABLE_OFFSET)
		known++;
	head.compared &= (UINT64_C(1) << known) - 1;
	return sa_matches(&head, read->record);
}

static bool make_room(struct sm_administrator *administrator)
{
	struct reading *reading = administrator->gathered;
	const uint32_t count = reading ? reading->count : 0, capacity = MAX(2 * count, 4);

	if (administrator->reads == READS_MAX)
		return false;
	if (reading && count < reading->capacity)
		return true;
	reading = realloc(reading, sizeof(*reading) + capacity * sizeof(struct slot));
	if (!reading)
		return false;
	reading->count = count;
	reading->capacity = capacity;
	administrator->gathered = reading;
	return true;
}

bool sa_read_later(struct sa_query *query, const struct sa_read *read)
{
	struct sm_administrator *administrator = query->sm->administrator;

	if (!head_matches(query, read))
		return true;
	if (!make_room(administrator)) {
		query->overflow = SA_STATUS_NO_RESOURCES;
		return false;
	}
	administrator->gathered->slots[administrator->gathered->count++] =
		(struct slot){ *read, false };
	administrator->reads++;
	return true;
}

uint16_t sa_read_all(struct sa_query *query)
{
	struct sm_administrator *administrator = query->sm->administrator;
	struct reading *reading = administrator->gathered, **last = &administrator->first;

	administrator->gathered = NULL;
	if (!reading)
		return 0;
	if (query->overflow) {
		release(administrator, reading);
		return 0;
	}
	memcpy(reading->mad, query->mad.data, MAD_SIZE);
	reading->from = *query->from;
	reading->query = *query;
	reading->query.from = &reading->from;
	reading->query.mad.data = reading->mad;
	reading->query.record.data = reading->mad + SA_HEADER_SIZE;
	reading->next = NULL;
	while (*last)
		last = &(*last)->next;
	*last = reading;
	if (administrator->first == reading)
		sm_job_start(query->sm, &administrator->job);
	return SA_STATUS_LATER;
}

int sa_create(struct sm *sm, struct error *err)
{
	sm->administrator = calloc(1, sizeof(*sm->administrator));
	if (!sm->administrator)
		return fail(err, ENOMEM, "no memory for the subnet administrator");
	sm->administrator->job = (struct sm_job){ .stage = &read_stage, .done = answer_first };
	return 0;
}

void sa_destroy(struct sm *sm)
{
	struct sm_administrator *administrator = sm->administrator;

	if (!administrator)
		return;
	sm_job_cancel(sm, &administrator->job);
	for (struct reading *reading = administrator->first, *next; reading; reading = next) {
		next = reading->next;
		free(reading);
	}
	free(administrator);
	sm->administrator = NULL;
}
