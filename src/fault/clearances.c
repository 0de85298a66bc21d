#include "fault/clearances.h"

#include "datapath/segment.h"

#include <stdlib.h>

/* A share grows with the traffic, until it lasts for many looks at the taps. */
#define FIRST_SHARE 1024
#define LARGEST_SHARE (UINT64_C(1) << 17)
#define LARGEST_MESSAGE_PACKETS (UINT64_C(1) << 20)
#define SHORT_PAYLOAD_BYTES 64U
#define MOST_GRANTS (UINT32_C(1) << 24)

/* A rule's interest in one side of a passage. */
struct claim {
	struct fault *fault;	  /* NULL once it has ended */
	struct flow_count *count; /* NULL if the service must see all that the rule selects */
	struct list link;
	struct guard *guard; /* NULL if the rule selects none of the side's opcodes */
	enum use side, use;
	uint64_t share; /* of the count's promise, beyond the grant's `counted` */
};

/* The service's part of a clearance. Neither is freed before the fabric's end. */
struct grant {
	struct clearance *clearance;
	struct list link;	/* among the spare ones, or those that a drain has counted for */
	uint64_t counted[USES]; /* the clearance's `used`, as far as the taps have told of it */
	uint32_t claim_count;
	struct claim *claims;
};

static const struct range ANY = { 0, UINT64_MAX };

static struct faults *faults_in(const struct registry *registry)
{
	return faults_of(registry->hooks.owner);
}

/* Returns how many more the rule surely lets pass, looking no further than `wanted`. */
static uint64_t look_ahead(const struct rule *rule, struct flow_count *count, uint64_t wanted)
{
	count->clear_until = MAX(count->clear_until, count->packets);
	if (count->clear_until < count->packets + wanted)
		count->clear_until = rule_next_choice(rule, count->salt, count->clear_until + 1,
						      count->packets + wanted + 1, count->bits) -
				     1;
	return count->clear_until - count->packets;
}

static void take_back(struct claim *claim, uint64_t amount)
{
	amount = MIN(amount, claim->share);
	claim->share -= amount;
	claim->count->promised -= amount;
}

static void top_up(struct claim *claim, uint64_t wanted)
{
	struct flow_count *count = claim->count;
	const uint64_t missing = wanted - MIN(wanted, claim->share);
	const uint64_t taken = count->promised;
	const uint64_t clear = look_ahead(&claim->fault->rule, count, taken + missing);
	const uint64_t more = MIN(missing, clear - MIN(clear, taken));

	claim->share += more;
	count->promised += more;
}

/* Posters read the limits meanwhile, so each is stored once. */
static void extend(struct grant *grant, uint64_t needed)
{
	struct clearance *clearance = grant->clearance;
	uint64_t limits[CLEARANCE_GUARDS][USES];

	if (!grant->claim_count)
		return;
	memset(limits, 0xff, sizeof(limits));
	for (struct claim *claim = grant->claims; claim < grant->claims + grant->claim_count;
	     claim++) {
		const uint64_t counted = grant->counted[claim->use];

		if (!claim->guard)
			continue;
		if (claim->count)
			top_up(claim, needed + MIN(FIRST_SHARE + 4 * counted, LARGEST_SHARE));

		uint64_t *limit = &limits[claim->guard - clearance->guards][claim->use];

		*limit = MIN(*limit, counted + claim->share);
	}
	for (uint32_t i = 0; i < clearance->guard_count; i++)
		for (enum use use = 0; use < USES; use++)
			atomic_store_explicit(&clearance->guards[i].limits[use], limits[i][use],
					      memory_order_relaxed);
}

static void revoke_shares(struct flow_count *count)
{
	list_for_each(claim, &count->claims, struct claim, link) {
		take_back(claim, claim->share);
		if (claim->guard)
			atomic_store(&claim->guard->limits[claim->use], 0);
	}
}

void clearances_make_way(const struct fault *fault, struct flow_count *count)
{
	const uint64_t needed = count->promised + 1;

	if (!count->promised || look_ahead(&fault->rule, count, needed) >= needed)
		return;
	/* What posters have carried comes first, and counting it makes new promises. */
	revoke_shares(count);
	taps_drain(fault->faults->fabric->registry);
	revoke_shares(count);
}

static void end_claim(struct claim *claim)
{
	if (claim->count) {
		take_back(claim, claim->share);
		list_remove(&claim->link);
	}
	claim->fault = NULL;
	claim->count = NULL;
}

void clearances_forget(const struct fault *fault)
{
	const struct pool *grants = &fault->faults->grants;

	for (uint32_t i = 0; i < grants->capacity; i++) {
		const struct grant *grant = grants->objects[i];

		for (uint32_t j = 0; grant && j < grant->claim_count; j++)
			if (grant->claims[j].fault == fault)
				end_claim(&grant->claims[j]);
	}
}

void clearances_forget_count(struct flow_count *count)
{
	list_for_each(claim, &count->claims, struct claim, link)
		end_claim(claim);
}

static void empty(struct grant *grant)
{
	for (uint32_t i = 0; i < grant->claim_count; i++)
		end_claim(&grant->claims[i]);
	free(grant->claims);
	grant->claims = NULL;
	grant->claim_count = 0;
	grant->clearance->generation = 0;
	grant->clearance->guard_count = 0;
}

/* A poster whose share was revoked in mid-step may have passed a choice. That then falls on the
 * flow's next packet. */
static void count_run(struct claim *claim, const struct outline *outline, uint8_t opcode,
		      uint32_t packets)
{
	struct fault *fault = claim->fault;
	struct flow_count *count = claim->count;

	if (!packets || (fault->trigger && !OPCODES[opcode].first) ||
	    !fault_selects_message(fault, opcode,
				   work_of_request(outline->length, outline->wr_id)) ||
	    !count || fault_is_spent(fault))
		return;
	fault->matched += packets;
	take_back(claim, packets);
	count->packets += MIN(packets, look_ahead(&fault->rule, count, packets));
	fault->passed_over.longest_flow = MAX(fault->passed_over.longest_flow, count->packets);
}

static void count_record(struct registry *registry, const struct tap_record *record)
{
	struct faults *faults = faults_in(registry);
	struct grant *grant = pool_find(&faults->grants, record->clearance);
	const struct outline *outline = &record->outline;

	for (uint32_t i = 0; i < grant->claim_count; i++) {
		struct claim *claim = &grant->claims[i];
		const struct packet_series *series = &outline->sides[claim->side];

		if (!claim->fault || !series->count)
			continue;
		count_run(claim, outline, series->first, 1);
		count_run(claim, outline, series->middle, series->count - MIN(series->count, 2U));
		count_run(claim, outline, series->last, series->count > 1);
	}
	for (enum use use = 0; use < USES; use++)
		grant->counted[use] = MAX(grant->counted[use], record->used[use]);
	if (list_empty(&grant->link))
		list_append(&faults->counted_grants, &grant->link);
}

static void extend_counted(struct registry *registry)
{
	list_for_each(grant, &faults_in(registry)->counted_grants, struct grant, link) {
		list_remove(&grant->link);
		extend(grant, 0);
	}
}

static bool range_equal(struct range a, struct range b)
{
	return a.least == b.least && a.most == b.most;
}

/* Returns the guard for those selectors. The last one takes in all for which there is no room. */
static struct guard *find_guard(struct clearance *clearance, const struct guard *wanted)
{
	struct guard *guard = clearance->guards;

	for (; guard < clearance->guards + clearance->guard_count; guard++)
		if (guard->operations == wanted->operations &&
		    range_equal(guard->size, wanted->size) &&
		    range_equal(guard->wr_id, wanted->wr_id))
			return guard;
	if (clearance->guard_count < CLEARANCE_GUARDS) {
		clearance->guard_count++;
		return memcpy(guard, wanted, sizeof(*guard));
	}
	guard--;
	guard->operations |= wanted->operations;
	guard->size = guard->wr_id = ANY;
	return guard;
}

/* One side of a passage, as the rules see it. */
struct side {
	struct packet packet;
	struct fault_flow flow;
};

/* Triggers, `size` and `wr_id` take a response only if `opcode` names it. */
static bool is_interested(const struct fault *fault, const struct side *side)
{
	return (!fault->trigger || !side->flow.key.is_response ||
		rule_has(&fault->rule, KEY_OPCODE)) &&
	       rule_selects_data_flow(&fault->rule, &side->flow) &&
	       rule_is_on_way_of(&fault->rule, &side->packet);
}

static uint32_t selected_operations(const struct fault *fault, const struct side *side)
{
	const struct rule *rule = &fault->rule;
	const bool is_response = side->flow.key.is_response;
	uint32_t operations = 0;

	for (uint8_t operation = 0; operation < 32; operation++) {
		const uint8_t opcode = (uint8_t)(opcode_transport(side->packet.opcode) | operation);

		if (OPCODES[opcode].name && opcode_is_response(opcode) == is_response &&
		    (!fault->trigger || OPCODES[opcode].first) &&
		    (rule_has(rule, KEY_OPCODE) ? rule->opcodes.has[opcode]
						: !is_response || !(rule->given & WORK_KEYS)))
			operations |= operation_bit(opcode);
	}
	return operations;
}

/* `ber` is foreseen for the longest packets that the flow has had. */
static void bound_bits(struct clearance *clearance, const struct claim *claim, uint16_t payload)
{
	const uint64_t framing = ETHERNET_BYTES + PACKET_HEADERS_MAX + PACKET_TRAILER_MAX;
	struct flow_count *count = claim->count;
	uint16_t *most = &clearance->most_payload_bytes[claim->side];

	if (CHAR_BIT * (framing + payload) > count->bits) {
		revoke_shares(count);
		count->bits = CHAR_BIT * (framing + payload);
		count->clear_until = 0;
	}
	*most = (uint16_t)MIN(*most, count->bits / CHAR_BIT - framing);
}

static void add_claim(struct grant *grant, struct fault *fault, const struct side *side,
		      struct guard *guard, uint16_t payload)
{
	/* A trigger counts a node's messages together, and would miss one that is in mid-step. */
	const bool is_foreseen = rule_has_choice(&fault->rule) && !fault->trigger;
	struct claim *claim = &grant->claims[grant->claim_count++];

	*claim =
		(struct claim){ .fault = fault,
				.count = is_foreseen ? fault_count_of(fault, &side->flow) : NULL,
				.guard = guard,
				.side = side->flow.key.is_response ? USE_RESPONSES : USE_REQUESTS };
	claim->use = fault->trigger ? USE_MESSAGES : claim->side;
	if (!claim->count)
		return;
	list_append(&claim->count->claims, &claim->link);
	if (rule_has(&fault->rule, KEY_BER))
		bound_bits(grant->clearance, claim, payload);
}

static void add_claims(struct grant *grant, struct fault *fault, const struct side *sides,
		       uint32_t side_count, const uint16_t *payloads)
{
	const struct rule *rule = &fault->rule;
	struct guard wanted = { .size = rule_has(rule, KEY_SIZE) ? rule->size : ANY,
				.wr_id = rule_has(rule, KEY_WR_ID) ? rule->wr_id : ANY };
	bool interests[OUTLINE_SIDES];
	uint32_t operations[OUTLINE_SIDES];

	for (uint32_t i = 0; i < side_count; i++) {
		interests[i] = is_interested(fault, &sides[i]);
		operations[i] = interests[i] ? selected_operations(fault, &sides[i]) : 0;
		wanted.operations |= operations[i];
	}

	struct guard *guard = wanted.operations ? find_guard(grant->clearance, &wanted) : NULL;

	for (uint32_t i = 0; i < side_count; i++)
		if (interests[i])
			add_claim(grant, fault, &sides[i], operations[i] ? guard : NULL,
				  payloads[i]);
}

static struct side side_of(struct fabric *fabric, const struct qp *from, const struct path *path,
			   const struct qp *to, uint8_t operation)
{
	struct view *view = &fabric->registry->view;
	struct side side = { .packet = packet_blank(view, from, path, false) };

	side.packet.opcode = (uint8_t)(from->service.transport | operation);
	side.packet.dest_qpn = to->number;
	fabric_complete_packet(
		(struct endpoint){ fabric->registry->devices[qp_hca(view, from)->index],
				   from->attr.port_num },
		&side.packet);
	side.flow = flow_of_packet(fabric, &side.packet);
	return side;
}

/* Whether the rule acts on packets in a way that no count foretells. */
static bool needs_every_packet(const struct fault *fault, const struct side *side)
{
	if (fault->trigger)
		return !trigger_is_watching(fault->trigger);
	return fault->rule.action->touches_all ||
	       (fault->rule.action->held_until_ns &&
		rule_could_select(&fault->rule, side->flow.from, side->flow.to,
				  opcode_transport(side->packet.opcode)));
}

static void name_passage(struct view *view, struct clearance *clearance,
			 const struct passage *passage)
{
	clearance->ah = passage->ah ? arena_ref(&view->arena, passage->ah) : 0;
	clearance->ah_revision = passage->ah ? passage->ah->revision : 0;
	clearance->revision = passage->qp->revision;
	clearance->peer_revision = passage->peer->revision;
	clearance->generation = view->root->generation;
}

/* Makes the clearance fit the passage. It stays stale if memory runs out. */
static void draw_up(struct faults *faults, struct grant *grant, const struct passage *passage)
{
	struct clearance *clearance = grant->clearance;
	const uint32_t side_count = passage->qp->service.is_reliable ? OUTLINE_SIDES : 1;
	struct side sides[OUTLINE_SIDES] = { side_of(faults->fabric, passage->qp,
						     passage_path(passage), passage->peer,
						     OPCODE_SEND_ONLY) };
	uint16_t payloads[OUTLINE_SIDES];
	bool is_closed = faults->crossings;

	if (side_count > 1)
		sides[USE_RESPONSES] = side_of(faults->fabric, passage->peer, &passage->peer->path,
					       passage->qp, OPCODE_ACK);
	for (enum use i = 0; i < OUTLINE_SIDES; i++) {
		payloads[i] =
			(uint16_t)(1U << log2_ceil(MAX(passage->outline.sides[i].most_payload_bytes,
						       SHORT_PAYLOAD_BYTES)));
		clearance->most_payload_bytes[i] = UINT16_MAX;
	}
	empty(grant);
	list_for_each(fault, &faults->all, struct fault, link)
		is_closed |= fault->state == FAULT_ACTIVE && needs_every_packet(fault, sides);
	if (is_closed) {
		find_guard(clearance, &(struct guard){ UINT32_MAX, .size = ANY, .wr_id = ANY });
	} else {
		grant->claims = calloc((size_t)side_count * faults->count, sizeof(struct claim));
		if (!grant->claims)
			return;
		list_for_each(fault, &faults->all, struct fault, link)
			if (fault->state == FAULT_ACTIVE &&
			    (fault->trigger || fault->rule.action->strike))
				add_claims(grant, fault, sides, side_count, payloads);
	}
	clearance->is_counted = grant->claim_count;
	name_passage(&faults->fabric->registry->view, clearance, passage);
}

static struct grant *make_grant(struct faults *faults)
{
	struct registry *registry = faults->fabric->registry;
	struct grant *grant = calloc(1, sizeof(*grant));
	const shm_ref shared = grant ? heap_alloc(&registry->heap, sizeof(struct clearance)) : 0;

	if (shared) {
		grant->clearance = arena_at(&registry->view.arena, shared);
		list_init(&grant->link);
		if (pool_add(&faults->grants, grant, &grant->clearance->number))
			return grant;
	}
	free(grant);
	return NULL;
}

/* Takes back the clearance that `*link` names, and all behind it. */
static void withdraw_from(struct faults *faults, shm_ref *link)
{
	for (shm_ref next = *link; next;) {
		const struct clearance *clearance =
			arena_at(&faults->fabric->registry->view.arena, next);
		struct grant *grant = pool_find(&faults->grants, clearance->number);

		empty(grant);
		list_append(&faults->spare_grants, &grant->link);
		next = clearance->next;
	}
	*link = 0;
}

static void withdraw(struct registry *registry, struct qp *qp)
{
	withdraw_from(faults_in(registry), &qp->sender.clearances);
}

/* The oldest makes way if the queue pair has too many. NULL when memory runs out. */
static struct clearance *add_clearance(struct faults *faults, const struct passage *passage)
{
	struct arena *arena = &faults->fabric->registry->view.arena;
	shm_ref *first = &passage->qp->sender.clearances, *link = first;

	for (uint32_t kept = 1; *link && kept < CLEARANCES_OF_A_QP; kept++)
		link = &((struct clearance *)arena_at(arena, *link))->next;
	withdraw_from(faults, link);

	struct grant *grant = list_empty(&faults->spare_grants)
				      ? make_grant(faults)
				      : container_of(faults->spare_grants.prev, struct grant, link);

	if (!grant)
		return NULL;
	list_remove(&grant->link);
	memset(grant->clearance->used, 0, sizeof(grant->clearance->used));
	grant->clearance->peer = arena_ref(arena, passage->peer);
	grant->clearance->next = *first;
	*first = arena_ref(arena, grant->clearance);
	return grant->clearance;
}

static struct clearance *renew(struct registry *registry, const struct passage *passage,
			       uint32_t slack)
{
	struct faults *faults = faults_in(registry);
	struct clearance *clearance =
		clearance_find(&registry->view, passage) ?: add_clearance(faults, passage);
	struct grant *grant = clearance ? pool_find(&faults->grants, clearance->number) : NULL;

	if (!grant)
		return NULL;
	if (!clearance_fits(&registry->view, clearance, passage))
		draw_up(faults, grant, passage);
	memcpy(grant->counted, clearance->used, sizeof(grant->counted));
	extend(grant,
	       MIN(outline_packets(&passage->outline) + (uint64_t)slack, LARGEST_MESSAGE_PACKETS));
	/* Only a packet that the service sends can release one that waits to be overtaken. */
	return clearance->generation && !(slack && faults->yielding) ? clearance : NULL;
}

void clearances_start(struct faults *faults)
{
	static const struct clearance_hooks hooks = { renew, count_record, extend_counted,
						      withdraw };

	pool_init(&faults->grants, 1, MOST_GRANTS);
	list_init(&faults->spare_grants);
	list_init(&faults->counted_grants);
	faults->fabric->registry->taps.hooks = &hooks;
}

void clearances_stop(struct faults *faults)
{
	for (uint32_t i = 0; i < faults->grants.capacity; i++) {
		struct grant *grant = faults->grants.objects[i];

		if (grant)
			empty(grant);
		free(grant);
	}
	pool_destroy(&faults->grants);
	faults->fabric->registry->taps.hooks = NULL;
}
