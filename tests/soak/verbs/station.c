#include "station.h"

#include <fcntl.h>
#include <string.h>

#define CQ_ENTRIES 255
#define ROCE_GID_INDEX 1
#define FIRST_QKEY 0x51ed270b

struct station station;

static bool is_roce(void)
{
	return station.port.link_layer == IBV_LINK_LAYER_ETHERNET;
}

struct ibv_ah_attr station_address_of(const struct seat *peer)
{
	struct ibv_ah_attr address = { .dlid = peer->lid,
				       .port_num = 1,
				       .is_global = is_roce(),
				       .grh = { .sgid_index = ROCE_GID_INDEX, .hop_limit = 1 } };

	memcpy(&address.grh.dgid, peer->address, sizeof(address.grh.dgid));
	return address;
}

void station_post_receive(uint8_t slot)
{
	const union request_id id = { .kind = REQUEST_SHARED_RECEIVE, .index = slot };
	struct ibv_sge sge = { (uintptr_t)station.memory.slots[slot], MESSAGE_MAX_BYTES,
			       station.mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = id.wr_id, .sg_list = &sge, .num_sge = 1 }, *bad;

	NEED(!(slot < SHARED_SLOTS ? ibv_post_srq_recv(station.srq, &wr, &bad)
				   : ibv_post_recv(station.datagrams, &wr, &bad)));
	station.posted |= 1U << slot;
}

static void start_datagrams(void)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = station.qkey };

	NEED(!ibv_modify_qp(station.datagrams, &attr,
			    IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_QKEY));
	attr.qp_state = IBV_QPS_RTR;
	NEED(!ibv_modify_qp(station.datagrams, &attr, IBV_QP_STATE));
	attr.qp_state = IBV_QPS_RTS;
	NEED(!ibv_modify_qp(station.datagrams, &attr, IBV_QP_STATE | IBV_QP_SQ_PSN));
	for (int slot = 0; slot < (station.datagrams->srq ? 1 : 2) * SHARED_SLOTS; slot++)
		station_post_receive((uint8_t)slot);
}

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	NEED(devices && devices[0]);
	NEED(station.context = ibv_open_device(devices[0]));
	ibv_free_device_list(devices);
	NEED(!fcntl(station.context->async_fd, F_SETFL, O_NONBLOCK));
	NEED(!ibv_query_port(station.context, 1, &station.port));
	NEED(!is_roce() || !ibv_query_gid(station.context, 1, ROCE_GID_INDEX, &station.gid));
}

static void create_objects(size_t region_bytes)
{
	struct ibv_srq_init_attr srq = { .attr = { .max_wr = SHARED_SLOTS, .max_sge = 1 } };
	struct ibv_qp_init_attr init = { .cap = { LANES, SHARED_SLOTS, 1, 1, 0 },
					 .qp_type = IBV_QPT_UD,
					 .sq_sig_all = 1 };

	NEED(station.pd = ibv_alloc_pd(station.context));
	NEED(station.mr =
		     ibv_reg_mr(station.pd, &station.memory, region_bytes, IBV_ACCESS_LOCAL_WRITE));
	NEED(station.cq = ibv_create_cq(station.context, CQ_ENTRIES, NULL, station.channel, 0));
	NEED(station.srq = ibv_create_srq(station.pd, &srq));
	init.send_cq = init.recv_cq = station.cq;
	init.srq = station.actor % 2 ? station.srq : NULL;
	NEED(station.datagrams = ibv_create_qp(station.pd, &init));
}

void station_open(int actor)
{
	station.actor = actor;
	/* Far apart, so that no scribbled byte turns one actor's into another's. */
	station.qkey = (uint32_t)(actor + 1) * FIRST_QKEY & INT32_MAX;
	open_device();
	NEED(station.channel = ibv_create_comp_channel(station.context));
	NEED(!fcntl(station.channel->fd, F_SETFL, O_NONBLOCK));
	create_objects(sizeof(station.memory));
	NEED(!ibv_req_notify_cq(station.cq, 0));
	start_datagrams();
}

void station_use_numbers(void)
{
	struct seat self;

	if (!station.context)
		open_device();
	create_objects(1);
	self.lid = station.port.lid;
	memcpy(self.address, &station.gid, sizeof(self.address));

	struct ibv_ah_attr address = station_address_of(&self);
	struct ibv_ah *ah = ibv_create_ah(station.pd, &address);

	NEED(ah && !ibv_destroy_ah(ah) && !ibv_destroy_qp(station.datagrams));
	NEED(!ibv_destroy_srq(station.srq) && !ibv_destroy_cq(station.cq));
	NEED(!ibv_dereg_mr(station.mr) && !ibv_dealloc_pd(station.pd));
}
