#include "fuzz/pair.h"

#include "core/region.h"
#include "fuzz/program_memory.h"
#include "providers/adapters.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define REGION_BYTES 9000
#define REGION_SKEW 1000

struct pair_end pair[SITE_PROGRAMS];

static int fetch(UNUSED struct view *view, uint32_t id, struct message_fds *fds)
{
	struct view *service = &site.fabric->registry->view;

	return service->ops->fetch(service, id, fds);
}

static void close_fd(int fd)
{
	close(fd);
}

static void notify(UNUSED struct view *view, const struct service_request *notice)
{
	registry_serve_request(site.fabric->registry, notice);
}

static void *find(const struct pair_end *end, enum resource_kind kind, uint32_t handle)
{
	return resource_find(verbs_user_context(&end->user), kind, handle);
}

/* A region of process 0 is copied without a system call, so ASan sees each byte. */
static void register_memory(struct pair_end *end, bool is_plain)
{
	static const uint32_t rights[PAIR_REGIONS] = { ACCESS_ALL, IBV_ACCESS_REMOTE_READ };
	/* A usNIC reaches whole pages. */
	const bool by_page = end->user.kind == ADAPTER_usnic;

	end->region_bytes =
		by_page ? (uint32_t)align_up(REGION_BYTES, (uint64_t)getpagesize()) : REGION_BYTES;
	for (uint32_t i = 0; i < PAIR_KEYS; i++) {
		struct key_record *record;

		if (i >= PAIR_REGIONS) {
			record = find(end, RESOURCE_MW,
				      verbs_alloc_window(&end->user, end->pd, i - 1));
			end->keys[i] = record ? record->entry->key : 0;
			continue;
		}
		end->regions[i] = program_memory_take(end->region_bytes, by_page ? 0 : REGION_SKEW);
		record = find(end, RESOURCE_MR,
			      verbs_register(&end->user, end->pd, end->regions[i],
					     end->region_bytes, rights[i]));
		end->keys[i] = record->entry->key;
		if (is_plain && !site.fabric->options.share_memory)
			record->entry->range.umem.process = 0;
	}
}

enum feature {
	WITH_SRQ = 1 << 0,
	WITH_PLAIN_MEMORY = 1 << 1,
	WITH_CHECKS = 1 << 2,
	WITH_GROUP = 1 << 3,
};

/* The provider's part of the response opens with the number of their page. */
static void map_registers(struct pair_end *end)
{
	uint32_t page;

	memcpy(&page, site.answer + sizeof(struct ib_uverbs_create_qp_resp), sizeof(page));
	end->bar = arena_ring(&end->view.arena, (uint64_t)page * (uint64_t)getpagesize());
}

static void create_queues(struct pair_end *end, enum ibv_qp_type type, uint8_t features)
{
	struct verbs_user *user = &end->user;
	const uint32_t cqs[] = { verbs_create_cq(user, -1), verbs_create_cq(user, -1) };
	const uint32_t domain = type == IBV_QPT_XRC_RECV ? verbs_open_domain(user, -1) : 0;
	const bool has_srq = domain || (features & WITH_SRQ && user->kind != ADAPTER_usnic &&
					(type == IBV_QPT_RC || type == IBV_QPT_UD));
	const uint32_t srq = has_srq ? verbs_create_srq(user, end->pd, domain, cqs[1]) : 0;

	end->cqs[0] = find(end, RESOURCE_CQ, cqs[0]);
	end->cqs[1] = find(end, RESOURCE_CQ, cqs[1]);
	end->srq = find(end, RESOURCE_SRQ, srq);
	end->qp_handle = verbs_create_qp(user, type, domain ?: end->pd, cqs, srq);
	end->record = verbs_find_qp(user, end->qp_handle);
	assert(end->record);
	if (user->kind == ADAPTER_usnic)
		map_registers(end);
}

static void open_end(uint32_t program, enum ibv_qp_type type, uint8_t features, uint8_t numbers)
{
	static const struct view_ops ops = { .fetch = fetch, .close = close_fd, .notify = notify };
	struct pair_end *end = &pair[program];

	*end = (struct pair_end){ .user = { .mtu = IBV_MTU_256 + numbers % 4,
					    .timeout = numbers & 4 ? 0 : 8,
					    .retries = (uint8_t)(numbers / 8 % 4 * 2 + 1),
					    .read_depth = (uint8_t)((numbers / 32 + 2) % 5) } };
	if (features & WITH_CHECKS)
		site_request(program, (struct request){ REQUEST_LISTEN }, NO_BYTES, NO_BYTES, NULL);
	verbs_user_open(&end->user, program);
	if (view_open(&end->view, site.fabric->registry->view.arena.fd, &ops, adapters))
		abort();
	end->view.self = site.processes[program].id;
	end->pd = verbs_alloc_pd(&end->user);
	register_memory(end, features & WITH_PLAIN_MEMORY);
	create_queues(end, type, features);
	if (type != IBV_QPT_UD)
		return;
	end->ahs[0] = verbs_create_ah(&end->user, end->pd, false);
	end->ahs[1] = verbs_create_ah(&end->user, end->pd, true);
	if (features & WITH_GROUP)
		verbs_change_membership(&end->user, end->qp_handle, true);
}

static void move(struct pair_end *end, enum ibv_qp_state state)
{
	verbs_move_qp(&end->user, end->qp_handle, state, pair_peer(end)->record->qp->number);
}

static void connect_end(struct pair_end *end)
{
	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		move(end, state);
}

void pair_open(bool by_packets)
{
	static const struct setup {
		const char *options;
		enum ibv_qp_type type;
	} setups[] = {
		{ "", IBV_QPT_RC },
		{ "", IBV_QPT_UC },
		{ "", IBV_QPT_UD },
		{ "adapter=hns", IBV_QPT_RC },
		{ "adapter=hns", IBV_QPT_UD },
		{ "adapter=hns", IBV_QPT_XRC_SEND },
		{ "adapter=usnic", IBV_QPT_UD },
		{ "share-memory", IBV_QPT_RC },
		{ SUBNET, IBV_QPT_RC },
		{ SUBNET, IBV_QPT_UD },
		{ SUBNET "link-layer=opa", IBV_QPT_RC },
		{ SUBNET "link-layer=opa opa-header=16b", IBV_QPT_UD },
		{ "", IBV_QPT_RC },
	};
	const struct setup *setup = &CHOOSE(setups);
	const uint8_t features = take8(), numbers = take8();
	char options[128];

	snprintf(options, sizeof(options), "%s %s", setup->options,
		 by_packets ? "path=service" : "");
	site_open(options);
	open_end(0, setup->type, features, numbers);
	open_end(1, setup->type == IBV_QPT_XRC_SEND ? IBV_QPT_XRC_RECV : setup->type, features,
		 numbers);
	for (uint32_t program = 0; program < SITE_PROGRAMS; program++) {
		connect_end(&pair[program]);
		assert(qp_state(pair[program].record->qp) >= IBV_QPS_RTR);
	}
}

void pair_close(void)
{
	site_wait_ns(NS_PER_MS);
	for (uint32_t program = 0; program < SITE_PROGRAMS; program++) {
		site_file_close(&pair[program].user.file);
		view_close(&pair[program].view);
	}
	site_close();
	program_memory_check();
}

struct ibv_sge take_sge(const struct pair_end *end)
{
	static const uint32_t lengths[] = { 8, 0, 1, 60, 256, 300, 1024, 2500, 4096, REGION_BYTES };
	const uint8_t choice = take8();
	const uint32_t key = choice % 8 < PAIR_KEYS ? 0 : choice % PAIR_KEYS;
	const uint32_t length = (uint32_t)take_near(CHOOSE(lengths));
	/* The edges are where a stray access shows. */
	const bool overshoots = choice % 32 >= 28;
	const uint64_t offset = choice & 8 ? end->region_bytes - length + overshoots : 0;
	const uint64_t address = take_near((uintptr_t)end->regions[key == 1] + offset);

	return (struct ibv_sge){ address, length, (uint32_t)take_near(end->keys[key]) };
}

void pair_move(void)
{
	struct pair_end *end = &CHOOSE(pair);
	const uint8_t state = take8() % (IBV_QPS_ERR + 4);

	if (state <= IBV_QPS_ERR) {
		move(end, state);
		return;
	}
	move(end, IBV_QPS_RESET);
	end->posted[QUEUE_SEND] = 0;
	end->posted[QUEUE_RECV] = end->srq ? end->posted[QUEUE_RECV] : 0;
	connect_end(end);
}

/* From then on the region is a guard, so a late byte is found. */
void pair_deregister(void)
{
	struct pair_end *end = &CHOOSE(pair);
	const uint32_t region = take8() % 8 != 7;
	const struct ib_uverbs_dereg_mr body = { end->keys[region] >> KEY_TAG_BITS };

	verbs_call(&end->user,
		   (struct verbs_command){ IB_USER_VERBS_CMD_DEREG_MR, BYTES_OF(body) });
	if (find(end, RESOURCE_MR, body.mr_handle) || end->is_gone[region])
		return;
	end->is_gone[region] = true;
	program_memory_guard(end->regions[region], end->region_bytes);
}

void pair_arm(void)
{
	const struct pair_end *end = &CHOOSE(pair);
	const uint8_t choice = take8();

	cq_arm(end->cqs[choice % 2]->cq, choice & 2);
}

/* That moves whatever the rings hold. */
void pair_resize(void)
{
	struct pair_end *end = &CHOOSE(pair);
	const uint8_t choice = take8(), entries = take8();
	const uint64_t driver = ANSWER_ADDRESS;
	const struct ib_uverbs_resize_cq cq = { ANSWER_ADDRESS,
						end->cqs[choice % 2]->resource.number, entries };
	const struct ib_uverbs_modify_srq srq = { end->srq ? end->srq->resource.number : 0,
						  choice / 2U % 4, entries, choice / 8U };

	if (srq.attr_mask)
		verbs_call(&end->user,
			   (struct verbs_command){ IB_USER_VERBS_CMD_MODIFY_SRQ, BYTES_OF(srq), 0,
						   BYTES_OF(driver) });
	else
		verbs_call(&end->user,
			   (struct verbs_command){ IB_USER_VERBS_CMD_RESIZE_CQ, BYTES_OF(cq),
						   sizeof(struct ib_uverbs_resize_cq_resp) });
}
