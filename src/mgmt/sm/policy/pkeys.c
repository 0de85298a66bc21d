/* mgmt/sm/policy/pkeys.c: the P_Key tables. Queue pairs hold indexes into them, so a key that stays
 * keeps its index. */
#include "mgmt/sm/policy/internal.h"

#include <errno.h>
#include <stdlib.h>

#define BLOCKS_MAX 64 /* the bits of `unwritten` */
#define KEYS_MAX (BLOCKS_MAX * SMP_PKEYS)

static struct pkey_table *table_of(const struct sm *sm, struct port_ref port)
{
	return &sm->policy->pkeys[model_port_index(&sm->model, port)];
}

static uint16_t block_count(const struct pkey_table *table)
{
	return (uint16_t)howmany(table->capacity, SMP_PKEYS);
}

static bool is_fresh(const struct sm *sm, struct port_ref port)
{
	return model_port(&sm->model, port)->flags & MODEL_FRESH;
}

const uint16_t *policy_pkey_table(const struct sm *sm, struct port_ref port, size_t *count)
{
	static const uint16_t default_keys[] = { POLICY_DEFAULT_PARTITION | POLICY_FULL_MEMBER,
						 POLICY_DEFAULT_PARTITION };

	if (model_port_index(&sm->model, port) < sm->policy->pkey_table_count &&
	    table_of(sm, port)->keys) {
		*count = table_of(sm, port)->capacity;
		return table_of(sm, port)->keys;
	}
	*count = sm->policy->config.partition_count ? 0 : 1U + sm->options.dialect->has_limited_key;
	return default_keys;
}

static uint16_t capacity_of(const struct model *model, struct port_ref port)
{
	return MIN(model_pkey_capacity(model, port), KEYS_MAX);
}

/* Whether it is a switch's port that can hold an adapter or a router to its partitions. */
static bool guards_end_port(const struct model *model, struct port_ref port)
{
	const struct port_ref peer = model_peer(model, port);

	return !model_is_end_port(model, port) && peer.node != NO_NODE &&
	       !model_is_switch(model, peer.node) && capacity_of(model, port);
}

void pkeys_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info)
{
	const struct policy_config *config = &sm->policy->config;

	if (!config->partition_count || model_is_end_port(&sm->model, port))
		return;

	const struct bytes facts = model_switch_info(&sm->model, port.node);
	const bool guards = guards_end_port(&sm->model, port);

	field_set(info, PORT_INFO_ENFORCE_INBOUND,
		  guards && config->enforces_inbound &&
			  field_get(facts, SWITCH_INFO_INBOUND_ENFORCEMENT_CAP));
	field_set(info, PORT_INFO_ENFORCE_OUTBOUND,
		  guards && config->enforces_outbound &&
			  field_get(facts, SWITCH_INFO_OUTBOUND_ENFORCEMENT_CAP));
}

static int compare_guid(const void *guid, const void *member)
{
	const uint64_t a = *(const uint64_t *)guid, b = ((const struct named_member *)member)->guid;

	return (a > b) - (a < b);
}

static struct member_rule rule_for(const struct model *model, const struct partition *partition,
				   struct port_ref port)
{
	const uint64_t guid = model_port_facts(model, port)->guid;
	const struct named_member *named =
		partition->members ? bsearch(&guid, partition->members, partition->member_count,
					     sizeof(*named), compare_guid)
				   : NULL;
	struct member_rule rule =
		partition->by_kind[MIN(model->topology.nodes[port.node].kind, NODE_ROUTER)];

	if (named && named->rule.order > rule.order)
		rule = named->rule;
	if (port_ref_equal(port, model->home) && partition->self.order > rule.order)
		rule = partition->self;
	return rule;
}

struct key_list {
	uint16_t keys[KEYS_MAX];
	uint32_t count;
	uint16_t first; /* the key for index 0, or 0 */
	bool overflows;
};

static void list_add(struct key_list *list, uint16_t key, uint32_t capacity)
{
	const bool is_default = (key & ~POLICY_FULL_MEMBER) == POLICY_DEFAULT_PARTITION;

	if (list->count < capacity) {
		list->keys[list->count++] = key;
		return;
	}
	list->overflows = true;
	/* Without the default key, the port could not reach the SA. */
	if (is_default)
		list->keys[capacity - 1] = key;
}

static void list_wanted_keys(const struct sm *sm, struct port_ref port, struct key_list *list)
{
	const struct policy_config *config = &sm->policy->config;
	const uint32_t capacity = table_of(sm, port)->capacity;

	for (size_t i = 0; i < config->partition_count; i++) {
		const uint16_t pkey = config->partitions[i].pkey;
		const struct member_rule rule = rule_for(&sm->model, &config->partitions[i], port);

		if (rule.membership & MEMBER_LIMITED ||
		    (sm->options.dialect->has_limited_key && pkey == POLICY_DEFAULT_PARTITION))
			list_add(list, pkey, capacity);
		if (rule.membership & MEMBER_FULL)
			list_add(list, pkey | POLICY_FULL_MEMBER, capacity);
		if (rule.first_index && !list->overflows)
			list->first = list->keys[list->count - 1];
	}
}

/* Moves each listed key that `old` has, in the bits of `mask`, to that index of `keys`. */
static void keep_indexes(struct key_list *list, const struct pkey_table *old, uint16_t mask,
			 uint16_t *keys)
{
	for (uint32_t i = 0; i < list->count; i++) {
		for (uint32_t index = 0; list->keys[i] && index < old->capacity; index++) {
			if (!keys[index] && ((old->keys[index] ^ list->keys[i]) & mask) == 0) {
				keys[index] = list->keys[i];
				list->keys[i] = 0;
			}
		}
	}
}

static void fill_free_indexes(const struct key_list *list, uint16_t *keys)
{
	for (uint32_t i = 0, index = 0; i < list->count; i++) {
		while (list->keys[i] && keys[index])
			index++;
		if (list->keys[i])
			keys[index] = list->keys[i];
	}
}

static void replace_keys(struct pkey_table *table, const uint16_t *keys)
{
	for (size_t block = 0; block < block_count(table); block++)
		if (memcmp(&table->keys[block * SMP_PKEYS], &keys[block * SMP_PKEYS],
			   SMP_DATA_SIZE) != 0)
			table->unwritten |= UINT64_C(1) << block;
	memcpy(table->keys, keys, (size_t)block_count(table) * SMP_DATA_SIZE);
}

static void warn_of_overflow(const struct sm *sm, struct port_ref port)
{
	log_warning("port %u of \"%s\" holds only %u P_Keys, so it is left out of some partitions; "
		    "put fewer on it",
		    port.port, sm->model.topology.nodes[port.node].description,
		    table_of(sm, port)->capacity);
}

static void plan_end_port(const struct sm *sm, struct port_ref port)
{
	struct pkey_table *table = table_of(sm, port);
	struct key_list list = { 0 };
	uint16_t keys[KEYS_MAX] = { 0 };

	list_wanted_keys(sm, port, &list);
	if (list.overflows)
		warn_of_overflow(sm, port);
	for (uint32_t i = 0; list.first && i < list.count; i++) {
		if (list.keys[i] == list.first) {
			keys[0] = list.first;
			list.keys[i] = 0;
		}
	}
	keep_indexes(&list, table, UINT16_MAX, keys);
	keep_indexes(&list, table, POLICY_DEFAULT_PARTITION, keys);
	fill_free_indexes(&list, keys);
	replace_keys(table, keys);
}

/* The same keys as the port that it guards, and at the same indexes where they fit. */
static void plan_guard(const struct sm *sm, struct port_ref port, const struct pkey_table *guarded)
{
	struct pkey_table *table = table_of(sm, port);
	struct key_list list = { 0 };

	for (uint32_t index = 0; index < guarded->capacity; index++)
		if (guarded->keys[index])
			list_add(&list, guarded->keys[index], table->capacity);
	if (list.overflows)
		warn_of_overflow(sm, port);
	memset(table->keys, 0, (size_t)block_count(table) * SMP_DATA_SIZE);
	keep_indexes(&list,
		     &(struct pkey_table){ .keys = guarded->keys,
					   .capacity = MIN(guarded->capacity, table->capacity) },
		     UINT16_MAX, table->keys);
	fill_free_indexes(&list, table->keys);
	for (uint32_t block = 0; block < block_count(table); block++)
		table->unwritten |= UINT64_C(1) << block;
}

static bool needs_plan(const struct sm *sm, struct port_ref port)
{
	if (model_is_end_port(&sm->model, port))
		return is_fresh(sm, port) && capacity_of(&sm->model, port);
	return guards_end_port(&sm->model, port) &&
	       (is_fresh(sm, port) || is_fresh(sm, model_peer(&sm->model, port)));
}

static bool make_tables(struct sm *sm)
{
	struct sm_policy *policy = sm->policy;
	const uint32_t count = sm->model.topology.port_count;
	struct pkey_table *tables = reallocarray(policy->pkeys, count, sizeof(*tables));

	if (!tables)
		return false;
	policy->pkeys = tables;
	while (policy->pkey_table_count < count)
		tables[policy->pkey_table_count++] = (struct pkey_table){ 0 };
	for (struct port_ref port = { 0 }; model_seek_port(&sm->model, &port); port.port++) {
		struct pkey_table *table = table_of(sm, port);

		table->blocks_unread = 0;
		if (!needs_plan(sm, port))
			continue;
		if (!table->keys) {
			table->capacity = capacity_of(&sm->model, port);
			table->keys = calloc(block_count(table), SMP_DATA_SIZE);
		}
		if (!table->keys)
			return false;
		table->unwritten = 0;
		if (model_is_end_port(&sm->model, port))
			table->blocks_unread = block_count(table);
	}
	return true;
}

static bool begin_reading(struct sm *sm)
{
	if (!sm->policy->config.partition_count)
		return false;
	if (make_tables(sm))
		return true;
	sm_trouble(sm, ENOMEM, "no memory is left for the P_Key tables");
	return false;
}

static void address_block(const struct sm *sm, struct sm_request *request, struct port_ref port,
			  uint32_t block)
{
	request->to = port;
	request->attribute = SMP_ATTRIBUTE_PKEY_TABLE;
	request->modifier =
		block | smp_modifier(SMP_MODIFIER_PKEY_PORT,
				     model_is_switch(&sm->model, port.node) ? port.port : 0);
	request->context = block;
}

static bool next_read(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	for (; model_seek_port(&sm->model, &cursor->port); cursor->port.port++, cursor->block = 0) {
		const struct pkey_table *table = table_of(sm, cursor->port);

		if (table->blocks_unread && cursor->block < block_count(table)) {
			request->method = MAD_METHOD_GET;
			address_block(sm, request, cursor->port, cursor->block++);
			return true;
		}
	}
	return false;
}

static void take_block(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	struct pkey_table *table = table_of(sm, request->to);

	smp_block_get16(data, &table->keys[request->context * SMP_PKEYS]);
	if (--table->blocks_unread == 0)
		plan_end_port(sm, request->to);
}

static bool plan_guards(struct sm *sm)
{
	for (struct port_ref port = { 0 }; model_seek_port(&sm->model, &port); port.port++) {
		if (model_is_end_port(&sm->model, port) || !needs_plan(sm, port))
			continue;

		const struct pkey_table *guarded = table_of(sm, model_peer(&sm->model, port));

		if (guarded->keys && !guarded->blocks_unread)
			plan_guard(sm, port, guarded);
	}
	return true;
}

const struct sm_stage policy_read_pkeys_stage = {
	.name = "reading P_Key tables",
	.begin = begin_reading,
	.next = next_read,
	.response = take_block,
	.end = plan_guards,
};

static bool begin_writing(struct sm *sm)
{
	return sm->policy->pkey_table_count == sm->model.topology.port_count;
}

static bool next_write(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	for (; model_seek_port(&sm->model, &cursor->port); cursor->port.port++) {
		struct pkey_table *table = table_of(sm, cursor->port);

		if (!table->unwritten)
			continue;

		const uint32_t block = (uint32_t)__builtin_ctzll(table->unwritten);

		/* After a failure the port is still fresh, so the next sweep plans it again. */
		table->unwritten &= table->unwritten - 1;
		request->method = MAD_METHOD_SET;
		address_block(sm, request, cursor->port, block);
		smp_block_set16(sm_request_data(request), &table->keys[(size_t)block * SMP_PKEYS]);
		return true;
	}
	return false;
}

const struct sm_stage policy_pkeys_stage = {
	.name = "writing P_Key tables",
	.begin = begin_writing,
	.next = next_write,
};
