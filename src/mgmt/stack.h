/* mgmt/stack.h: a fabric with the layers that stand on it. The fabric knows them only by its hooks,
 * and whoever is above them all finds them here. */
#pragma once

#include "net/fabric.h"

struct stack {
	struct fabric fabric;
	struct faults *faults;
	struct mad_layer *mad;
	struct cm *cm;
	struct cma *cma;
	struct builtin *sm; /* NULL unless builtin_start was given this place */
};

/* Makes the fabric's default node too. NULL on failure. */
struct stack *stack_create(struct loop *loop, const struct fabric_options *options,
			   struct error *err);
void stack_destroy(struct stack *stack);

/* For a fabric that stack_create made. */
static inline struct stack *stack_of(const struct fabric *fabric)
{
	return container_of(fabric, struct stack, fabric);
}
