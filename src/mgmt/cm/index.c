#include "mgmt/cm/index.h"

#include <errno.h>
#include <search.h>

static int compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct cm_key));
}

int cm_index_add(struct cm_index *index, struct cm_key *key, struct cm_key value)
{
	*key = value;

	struct cm_key *const *found = tsearch(key, &index->tree, compare);

	if (found && *found == key)
		return 0;
	key->kind = CM_KEY_NONE;
	return found ? -EEXIST : -ENOMEM;
}

void cm_index_remove(struct cm_index *index, struct cm_key *key)
{
	if (key->kind != CM_KEY_NONE)
		tdelete(key, &index->tree, compare);
	key->kind = CM_KEY_NONE;
}

struct cm_key *cm_index_find(const struct cm_index *index, struct cm_key value)
{
	struct cm_key *const *found = tfind(&value, &index->tree, compare);

	return found ? *found : NULL;
}
