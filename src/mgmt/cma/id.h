/* mgmt/cma/id.h: the identifiers of rdma_cm, which give IP addresses and ports to connections.
 * States, events and errnos are those of Linux. Functions return 0 or -errno. Events come from
 * the loop, never from inside a call, and their handlers make none of these calls. */
#pragma once

#include "mgmt/cma/address.h"
#include "mgmt/cma/connection.h"
#include "mgmt/cma/sa/group.h"

#include <rdma/rdma_user_cm.h>

#define CM_ID_DEFAULT_QKEY 0x01234567

/* Numbered as `rdma res show cm_id` knows them. */
enum cm_id_state {
	CM_ID_IDLE,
	CM_ID_ADDR_QUERY,
	CM_ID_ADDR_RESOLVED,
	CM_ID_ROUTE_QUERY,
	CM_ID_ROUTE_RESOLVED,
	CM_ID_CONNECT,
	CM_ID_DISCONNECT,
	CM_ID_ADDR_BOUND,
	CM_ID_LISTEN,
	CM_ID_DEVICE_REMOVAL,
};

/* Numbered as librdmacm's, whose header cannot be included beside the kernel's. */
enum cm_id_event_type {
	CM_ID_EVENT_ADDR_RESOLVED,
	CM_ID_EVENT_ADDR_ERROR,
	CM_ID_EVENT_ROUTE_RESOLVED,
	CM_ID_EVENT_ROUTE_ERROR,
	CM_ID_EVENT_CONNECT_REQUEST,
	CM_ID_EVENT_CONNECT_RESPONSE,
	CM_ID_EVENT_CONNECT_ERROR,
	CM_ID_EVENT_UNREACHABLE,
	CM_ID_EVENT_REJECTED,
	CM_ID_EVENT_ESTABLISHED,
	CM_ID_EVENT_DISCONNECTED,
	CM_ID_EVENT_DEVICE_REMOVAL,
	CM_ID_EVENT_MULTICAST_JOIN,
	CM_ID_EVENT_MULTICAST_ERROR,
	CM_ID_EVENT_ADDR_CHANGE,
	CM_ID_EVENT_TIMEWAIT_EXIT,
	CM_ID_EVENT_USER = 18,
	CM_ID_EVENT_INTERNAL,
};

/* What all the identifiers of a fabric share. */
#define CMA_MAX_OBJECTS (UINT32_C(1) << 20) /* identifiers, and as many memberships */

struct cma {
	struct fabric *fabric;
	struct timers *timers;
	struct pool ids;	 /* of struct cm_id */
	struct pool memberships; /* of struct cm_membership */
	void *bindings;		 /* ports in use, in a tsearch tree */
	struct list sa_clients;
	uint32_t next_port;
	uint32_t last_psn;
};

/* Embed it, and find the owner with container_of. */
struct cm_id {
	struct cma *cma;
	const struct cm_id_ops *ops;
	struct node *node;
	uint32_t number;
	int32_t pid;
	enum cm_id_state state;
	enum rdma_ucm_port_space port_space;
	enum ibv_qp_type qp_type;
	union cm_address source, destination;
	struct cm_place place;
	struct cm_path path; /* its dgid is known once the address is resolved */
	bool has_path, is_established;
	uint32_t starting_psn; /* the first that its queue pair expects */
	uint32_t qpn, qkey;    /* 0 until they are known */

	bool reuses_address;
	bool one_family, one_family_chosen;
	bool has_ack_timeout;
	uint8_t ack_timeout, type_of_service;

	struct cm_binding *binding;
	struct list binding_link;
	struct cm_connection *connection;
	struct list memberships;
	struct timer query;
	int query_status;
	struct sa_query path_query;
	struct sa_join broadcast; /* in the IPoIB port space, for its Q_Key */
};

/* An identifier's place in a multicast group. Embed it too. */
struct cm_membership {
	struct cm_id *id;
	struct list link;
	uint32_t number;
	union ibv_gid mgid;
	bool send_only;
	struct timer query;		/* on RoCE */
	struct sa_join broadcast, join; /* on InfiniBand */
};

struct cm_id_event {
	enum cm_id_event_type type;
	int status;	  /* -errno, or the reason of a REJ, or the status of a SIDR_REP */
	bool is_injected; /* by a fault rule */
	struct cm_private_data private_data;
	struct cm_offer offer;		  /* of the peer; for UD, only its qpn and ECE */
	uint8_t retry_count;		  /* CONNECT_REQUEST */
	struct cm_id *child;		  /* CONNECT_REQUEST */
	struct cm_membership *membership; /* MULTICAST_JOIN and MULTICAST_ERROR */
	uint32_t qkey;			  /* UD */
	struct ibv_ah_attr address;	  /* UD */
};

struct cm_id_ops {
	/* False if memory has run out. */
	bool (*report)(struct cm_id *id, const struct cm_id_event *event);
	/* A new identifier like the listener, for a request. NULL if its backlog is full. */
	struct cm_id *(*spawn)(struct cm_id *listener);
	/* Releases one whose request could not be reported. */
	void (*discard)(struct cm_id *child);
};

/* Sets fabric->cma. NULL when memory runs out. */
struct cma *cma_create(struct fabric *fabric);
/* Every identifier must have been released. */
void cma_destroy(struct cma *cma);
/* The identifier of the whole fabric with the lowest number that is at least `from`, or NULL. */
struct cm_id *cma_next_id(const struct cma *cma, uint32_t from);

int cm_id_init(struct cm_id *id, const struct cm_id_ops *ops, struct node *node,
	       enum rdma_ucm_port_space port_space, enum ibv_qp_type qp_type);
/* Tells the peer, if there is one. Its memberships must have been left. */
void cm_id_release(struct cm_id *id);

int cm_id_set_reuse_address(struct cm_id *id, bool reuse);
int cm_id_set_one_family(struct cm_id *id, bool only);
int cm_id_set_ack_timeout(struct cm_id *id, uint8_t timeout);

/* For one that has a place. */
static inline const struct port *cm_id_port(const struct cm_id *id)
{
	return hca_port(id->place.device->hca, id->place.port);
}

/* Attaches it there, in the partition that its source address implies. */
void cm_id_set_place(struct cm_id *id, const struct cm_place *place);
/* The Q_Key that it has, or else its port space's. */
uint32_t cm_id_qkey(const struct cm_id *id);
/* Of an address of this identifier (IBA A11.2). */
uint64_t cm_id_service(const struct cm_id *id, const union cm_address *address);
/* The attributes, and their IBV_QP_* mask, that move its queue pair to `state`. */
int cm_id_qp_attributes(struct cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attributes,
			int *mask);
