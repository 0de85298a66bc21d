/* cli/decode/management.h: names management datagrams. */
#pragma once

#include "proto/field.h"

struct mad_description {
	char name[64];		   /* such as "CM REQ" or "SA GetTable PathRecord" */
	const struct layout *body; /* of what follows the MAD header, or NULL */
	/* The fields that sum it up, ending with NULL: the body's, or else the header's. */
	const struct field *const *highlights;
};

/* `mad` holds at least the header. */
void mad_describe(struct bytes mad, struct mad_description *description);
