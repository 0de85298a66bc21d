/* soak/driver/cast.h: starts, watches and kills the actors. Every wait is bounded, and ends the
 * run if an actor has given up. */
#pragma once

#include "board.h"

#include <time.h>

#define AWAIT(condition, complaint)                                                                \
	for (const time_t since = time(NULL); !(condition);)                                       \
	cast_wait_a_little(since, complaint)

struct node {
	const char *name, *index;
};

struct cast {
	const char *verbfab, *program;
	struct node nodes[SURVIVORS];
	uint32_t kills;
};

extern struct cast cast;

void cast_prepare_board(uint32_t seed);
void cast_start_survivors(void);
/* Checks that the survivors still talk and have lost no receive, and ends them. */
void cast_end_survivors(void);

/* Gives the vacant lane a new life with seeded settings, which may be changed until cast_start. */
struct lane *cast_prepare(int number);
void cast_start(int number);
/* `traced` is a thread of the victim that we trace, or 0. */
void cast_kill(int number, pid_t traced);
/* After the kill: waits until the survivor has seen all its completions. */
void cast_bury(int number);

void cast_await_traffic(int number);
void cast_await_survivors(void);
void cast_ask(struct errand *errand);
void cast_wait_a_little(time_t since, const char *complaint);
