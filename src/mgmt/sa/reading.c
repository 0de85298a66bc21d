#include "mgmt/sa/reading.h"

#include <stdlib.h>

/* Of all the queries that wait. */
#define READS_MAX (1 << 17)

struct slot {
	struct sa_read read;
	bool answered;
};

struct reading {
	struct reading *next;
	struct sa_held_query asked;
	uint32_t count, capacity;
	struct slot slots[];
};

struct sm_readings {
	struct sm_job job;	  /* it serves `first` */
	struct reading *first;	  /* the queries that wait, oldest first */
	struct reading *gathered; /* that of the handler now running */
	uint32_t reads;
};

static bool next_read(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	const struct reading *reading = sm->readings->first;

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
	struct slot *slot = &sm->readings->first->slots[request->context];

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

static void release(struct sm_readings *readings, struct reading *reading)
{
	readings->reads -= reading->count;
	free(reading);
}

static void answer_first(struct sm *sm, struct sm_job *job, UNUSED bool go_on)
{
	struct sm_readings *readings = sm->readings;
	struct reading *reading = readings->first;

	for (const struct slot *slot = reading->slots; slot < reading->slots + reading->count;
	     slot++)
		if (slot->answered && !sa_offer(&reading->asked.query, slot->read.record))
			break;
	sa_answer(&reading->asked.query, 0);
	readings->first = reading->next;
	release(readings, reading);
	if (readings->first)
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

static bool make_room(struct sm_readings *readings)
{
	struct reading *reading = readings->gathered;
	const uint32_t count = reading ? reading->count : 0, capacity = MAX(2 * count, 4);

	if (readings->reads == READS_MAX)
		return false;
	if (reading && count < reading->capacity)
		return true;
	reading = realloc(reading, sizeof(*reading) + capacity * sizeof(struct slot));
	if (!reading)
		return false;
	reading->count = count;
	reading->capacity = capacity;
	readings->gathered = reading;
	return true;
}

bool sa_read_later(struct sa_query *query, const struct sa_read *read)
{
	struct sm_readings *readings = query->sm->readings;

	if (!head_matches(query, read))
		return true;
	if (!make_room(readings)) {
		query->overflow = SA_STATUS_NO_RESOURCES;
		return false;
	}
	readings->gathered->slots[readings->gathered->count++] = (struct slot){ *read, false };
	readings->reads++;
	return true;
}

uint16_t sa_read_all(struct sa_query *query)
{
	struct sm_readings *readings = query->sm->readings;
	struct reading *reading = readings->gathered, **last = &readings->first;

	readings->gathered = NULL;
	if (!reading)
		return 0;
	if (query->overflow) {
		release(readings, reading);
		return 0;
	}
	sa_hold(&reading->asked, query);
	reading->next = NULL;
	while (*last)
		last = &(*last)->next;
	*last = reading;
	if (readings->first == reading)
		sm_job_start(query->sm, &readings->job);
	return SA_STATUS_LATER;
}

int sa_reading_create(struct sm *sm, struct error *err)
{
	sm->readings = calloc(1, sizeof(*sm->readings));
	if (!sm->readings)
		return sm_out_of_memory(err);
	sm->readings->job = (struct sm_job){ .stage = &read_stage, .done = answer_first };
	return 0;
}

void sa_reading_destroy(struct sm *sm)
{
	struct sm_readings *readings = sm->readings;

	if (!readings)
		return;
	sm_job_cancel(sm, &readings->job);
	for (struct reading *reading = readings->first, *next; reading; reading = next) {
		next = reading->next;
		free(reading);
	}
	free(readings);
	sm->readings = NULL;
}
