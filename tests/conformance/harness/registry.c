#include "harness/registry.h"

#include "harness/check.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct qp_variant {
	enum variants flag;
	enum ibv_qp_type type;
	const char *suffix;
} QP_VARIANTS[] = {
	{ ONCE, IBV_QPT_RC, "" },
	{ RC, IBV_QPT_RC, "/rc" },
	{ UC, IBV_QPT_UC, "/uc" },
	{ UD, IBV_QPT_UD, "/ud" },
};

static struct test_case *first;
static struct test_case **last = &first;

static void append(const struct test_case *model)
{
	struct test_case *copy = malloc(sizeof(*copy));

	if (!copy)
		abort();
	*copy = *model;
	*last = copy;
	last = &copy->next;
}

void registry_add(const char *file, const char *behaviour, test_body *body, unsigned variants)
{
	const char *topic = basename(file);
	int topic_length = (int)strcspn(topic, ".");
	int api_count = variants & BOTH_APIS ? 2 : 1;

	for (size_t i = 0; i < COUNT(QP_VARIANTS); i++) {
		const struct qp_variant *qp = &QP_VARIANTS[i];
		bool wanted = variants & ALL_TYPES ? variants & qp->flag : qp->flag == ONCE;

		for (int api = 0; wanted && api < api_count; api++) {
			struct test_case added = { .body = body,
						   .qp_type = qp->type,
						   .wr_api = api,
						   .large = variants & LARGE };

			snprintf(added.name, sizeof(added.name), "%.*s.%s%s%s", topic_length, topic,
				 behaviour, qp->suffix, api ? "/wr" : "");
			append(&added);
		}
	}
}

const struct test_case *registry_first(void)
{
	return first;
}
