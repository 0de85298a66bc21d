/* mgmt/cma/cma.h: the ids of rdma_cm, which give IP addresses and ports to connections, as Linux's
 * cma does. States, events and errnos are those of Linux. Functions return 0 or -errno. Events come
 * from the loop, never from inside a call, and their handlers make none of these calls. */
#pragma once

#include "mgmt/cm/cm.h"
#include "mgmt/cma/sa_client.h"
#include "net/fabric.h"

#include <infiniband/ib.h>
#include <rdma/rdma_user_cm.h>

union cm_address {
	sa_family_t family;
	struct sockaddr_in in;
	struct sockaddr_in6 in6;
	struct sockaddr_ib ib;
};

/* Where an end of a connection is attached. */
struct cm_place {
	struct device *device; /* NULL for nowhere yet */
	uint8_t port;
	union ibv_gid gid;
};

/* 0 for a family that rdma_cm does not know. */
size_t cm_address_size(const union cm_address *address);
uint16_t cm_address_port(const union cm_address *address);
void cm_address_set_port(union cm_address *address, uint16_t port);

/* The address without its port, in the form of a GID. All zero for a wildcard. */
union ibv_gid cm_address_gid(const union cm_address *address);
/* The reverse, with port 0. */
union cm_address cm_address_from_gid(sa_family_t family, const union ibv_gid *gid);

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

#define CMA_MAX_OBJECTS (UINT32_C(1) << 20) /* ids, and as many memberships */

/* What all the ids of a fabric share. */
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
static inline struct cm_id *cma_next_id(const struct cma *cma, uint32_t from)
{
	for (uint32_t number = from; number < cma->ids.capacity; number++)
		if (cma->ids.objects[number])
			return cma->ids.objects[number];
	return NULL;
}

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

/* Of an address of this identifier (IBA A11.2). */
uint64_t cm_id_service(const struct cm_id *id, const union cm_address *address);
/* The attributes, and their IBV_QP_* mask, that move its queue pair to `state`. */
int cm_id_qp_attributes(struct cm_id *id, enum ibv_qp_state state, struct ibv_qp_attr *attributes,
			int *mask);

/* Port 0 picks a free one. */
int cm_id_bind(struct cm_id *id, const union cm_address *address);

/* Each call that resolves or joins starts a query, and an event brings its result. */

/* `source` has family 0 to leave the choice to us. */
int cm_id_resolve_address(struct cm_id *id, const union cm_address *source,
			  const union cm_address *destination, uint32_t timeout_ms);
int cm_id_resolve_route(struct cm_id *id, uint32_t timeout_ms);
/* Takes the program's own route in place of a query. */
int cm_id_set_route(struct cm_id *id, const struct cm_path *path);

int cm_id_join(struct cm_id *id, struct cm_membership *membership, const union cm_address *group,
	       bool send_only);
void cm_id_leave(struct cm_membership *membership);

struct cm_id_parameters {
	struct cm_offer offer; /* we choose the PSN */
	struct cm_private_data private_data;
	uint32_t qkey; /* 0 for the usual one */
	uint8_t retry_count;
};

int cm_id_listen(struct cm_id *id);
int cm_id_connect(struct cm_id *id, const struct cm_id_parameters *parameters);
/* With NULL, the active side confirms the reply. A failure rejects the peer. */
int cm_id_accept(struct cm_id *id, const struct cm_id_parameters *parameters);
int cm_id_reject(struct cm_id *id, enum cm_reject_reason reason, struct cm_private_data data);
int cm_id_disconnect(struct cm_id *id);
/* Passes on an event that its queue pair has had. */
int cm_id_notify(struct cm_id *id, enum ibv_event_type event);

/* The path that a PathRecord describes. */
struct cm_path cm_path_of_record(struct bytes record);
