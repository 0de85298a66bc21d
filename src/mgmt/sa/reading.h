/* mgmt/sa/reading.h: records that are read from the nodes when a client asks. Keeping every port's
 * tables would take more memory than all the rest of the model, and they could be out of date. */
#pragma once

#include "mgmt/sa/administrator.h"
#include "proto/mad/sa.h"

int sa_reading_create(struct sm *sm, struct error *err);
void sa_reading_destroy(struct sm *sm);

/* What a record that is read from a node is made of. */
struct sa_read {
	struct port_ref port;
	uint16_t attribute; /* of subnet management */
	uint32_t modifier;
	uint8_t record[SA_TABLE_OFFSET + SMP_DATA_SIZE]; /* filled up to the table */
};

/* Notes one for this query, unless what is filled already fails to match. False if too many. */
bool sa_read_later(struct sa_query *query, const struct sa_read *read);
/* Ends the query's list, and gives the status for its handler to return. */
uint16_t sa_read_all(struct sa_query *query);
