#include "preload/memory/ranges.h"

/* A treap, ordered by start. A hash of each node's own address serves as its priority. */

static uint64_t priority(const struct interval *node)
{
	const uint64_t mixed = (uintptr_t)node * UINT64_C(0x9e3779b97f4a7c15);

	return (mixed ^ (mixed >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
}

static bool before(const struct interval *a, const struct interval *b)
{
	if (a->span.start != b->span.start)
		return a->span.start < b->span.start;
	return (uintptr_t)a < (uintptr_t)b;
}

static uint64_t reach_of(const struct interval *node)
{
	return node ? node->reach : 0;
}

static struct interval *refresh(struct interval *node)
{
	const uint64_t below = MAX(reach_of(node->left), reach_of(node->right));

	node->reach = MAX(node->span.end, below);
	return node;
}

/* Hangs the nodes of `tree` that come before `key` on `low`, and the others on `high`. */
static void split(struct interval *tree, const struct interval *key, struct interval **low,
		  struct interval **high)
{
	if (!tree) {
		*low = NULL;
		*high = NULL;
	} else if (before(tree, key)) {
		split(tree->right, key, &tree->right, high);
		*low = refresh(tree);
	} else {
		split(tree->left, key, low, &tree->left);
		*high = refresh(tree);
	}
}

static struct interval *join(struct interval *low, struct interval *high)
{
	if (!low || !high)
		return low ? low : high;
	if (priority(low) > priority(high)) {
		low->right = join(low->right, high);
		return refresh(low);
	}
	high->left = join(low, high->left);
	return refresh(high);
}

static struct interval *with(struct interval *tree, struct interval *node)
{
	if (!tree || priority(node) > priority(tree)) {
		split(tree, node, &node->left, &node->right);
		return refresh(node);
	}
	if (before(node, tree))
		tree->left = with(tree->left, node);
	else
		tree->right = with(tree->right, node);
	return refresh(tree);
}

static struct interval *without(struct interval *tree, const struct interval *node)
{
	if (tree == node)
		return join(tree->left, tree->right);
	if (before(node, tree))
		tree->left = without(tree->left, node);
	else
		tree->right = without(tree->right, node);
	return refresh(tree);
}

void intervals_add(struct intervals *set, struct interval *interval)
{
	set->root = with(set->root, interval);
}

void intervals_remove(struct intervals *set, struct interval *interval)
{
	set->root = without(set->root, interval);
}

__attribute__((no_sanitize("thread"))) struct interval *intervals_first(const struct intervals *set,
									struct span span)
{
	const volatile struct interval *node = set->root;

	while (node) {
		const volatile struct interval *left = node->left;

		if (left && left->reach > span.start)
			node = left;
		else if (node->span.end > span.start)
			return span_overlaps(node->span, span) ? (struct interval *)node : NULL;
		else
			node = node->right;
	}
	return NULL;
}

void intervals_visit(const struct intervals *set, struct span span,
		     void (*visit)(struct interval *interval, void *context), void *context)
{
	for (struct interval *node = set->root; reach_of(node) > span.start; node = node->right) {
		intervals_visit(&(struct intervals){ node->left }, span, visit, context);
		if (node->span.start >= span.end)
			return;
		if (node->span.end > span.start)
			visit(node, context);
	}
}

/* The highest end among the intervals that start at or below `address`. */
static uint64_t reach_from(const struct interval *node, uint64_t address)
{
	uint64_t reach = 0;

	while (node) {
		if (node->span.start > address) {
			node = node->left;
			continue;
		}
		reach = MAX(reach, reach_of(node->left));
		reach = MAX(reach, node->span.end);
		node = node->right;
	}
	return reach;
}

struct span intervals_first_gap(const struct intervals *set, struct span span)
{
	while (!span_empty(span)) {
		const uint64_t reach = reach_from(set->root, span.start);

		if (reach <= span.start)
			break;
		span.start = reach;
	}

	const struct interval *next = intervals_first(set, span);

	if (next)
		span.end = next->span.start;
	return span;
}
