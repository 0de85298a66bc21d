/* harness/registry.h: declare tests, and list the cases that their variants make. */
#pragma once

#include <infiniband/verbs.h>
#include <stdbool.h>

struct fixture;

enum variants {
	/* Runs once, on RC where it uses a queue pair. */
	ONCE = 0,
	RC = 1 << 0,
	UC = 1 << 1,
	UD = 1 << 2,
	CONNECTED = RC | UC,
	ALL_TYPES = RC | UC | UD,
	/* Also runs with the ibv_wr_* calls in place of ibv_post_send. */
	BOTH_APIS = 1 << 3,
	/* Runs only with --large. */
	LARGE = 1 << 4,
};

typedef void test_body(struct fixture *f);

struct test_case {
	char name[128]; /* topic.behaviour[/type][/wr] */
	test_body *body;
	enum ibv_qp_type qp_type;
	bool wr_api, large;
	struct test_case *next;
};

void registry_add(const char *file, const char *behaviour, test_body *body, unsigned variants);
const struct test_case *registry_first(void);

#define TEST(behaviour, variants)                                                                  \
	static void behaviour(struct fixture *f);                                                  \
	__attribute__((constructor)) static void register_##behaviour(void)                        \
	{                                                                                          \
		registry_add(__FILE__, #behaviour, behaviour, variants);                           \
	}                                                                                          \
	static void behaviour(struct fixture *f)
