/* mgmt/mad/mad.h: MADs between the ports' QP0 and QP1, for the agents that are built into every
 * port and for clients. Nothing is ever delivered from inside a call that sends. */
#pragma once

#include "datapath/qp.h"
#include "net/fabric.h"
#include "proto/ib/packet.h"
#include "proto/opa/mad.h"

/* The length of the longest MAD on any link layer. */
#define MAD_BYTES_MAX OPA_MAD_SIZE

/* Attaches the MAD layer to the fabric. NULL when memory runs out. */
struct mad_layer *mad_layer_create(struct fabric *fabric);
/* Every client must have unregistered. Harmless on NULL. */
void mad_layer_destroy(struct mad_layer *layer);

/* A value, made by one of the two functions below. */
struct mad_port {
	struct fabric *fabric;
	struct subnet_port
		*subnet_port;  /* an adapter's port or a switch's port 0; NULL without a subnet */
	struct device *device; /* NULL in a subnet */
	uint8_t number;
};

/* Any port of a switch gives its port 0. */
struct mad_port mad_port_of_subnet(struct subnet_port *port);
struct mad_port mad_port_of_device(struct device *device, uint8_t number);

/* The far end, and how to get there. An SMP needs only `lid`, which is permissive for a route that
 * begins directed. */
struct mad_address {
	uint32_t lid, qpn, qkey;
	uint16_t pkey_index;
	uint8_t sl, path_bits;
	bool is_global;
	struct ibv_global_route grh;
};

struct mad_datagram {
	struct mad_port port;	   /* where it arrived */
	uint8_t entry_port;	   /* by which it came into the node: LocalPortNum */
	struct mad_address sender; /* ready for a reply */
	/* Borrowed for the call. Omni-Path's may be shorter than MAD_SIZE; zeros follow up to that.
	 */
	struct bytes mad;
};

/* A built-in agent. It sees Gets, Sets, Sends, Traps and TrapRepresses before any client does, and
 * returns false to pass one on to the port's clients. If none takes a Get or a Set, the port
 * answers that it is unsupported. */
typedef bool mad_handler(void *owner, const struct mad_datagram *datagram);

/* For that class on every port; the two subnet classes are set apart. NULL removes it. */
void mad_set_handler(struct fabric *fabric, uint8_t class, mad_handler *handler, void *owner);

/* Sends one datagram as it is: an SMP from QP0, anything else from QP1. It arrives from the loop,
 * or is lost without a word. Returns 0, -EINVAL for a bad address, length or directed route, or
 * -ENODATA for an empty source GID. */
int mad_send(struct mad_port from, const struct mad_address *to, struct bytes mad);
/* `response` starts as a copy of the request. This sets its method to GetResp, its status and any
 * direction bit, and sends it back. */
void mad_reply(const struct mad_datagram *request, struct writable_bytes response, uint16_t status);

/* The length of the longest RMPP message. */
#define MAD_MESSAGE_BYTES_MAX (UINT32_C(256) << 20)

/* A port's client, which takes requests by class and method, and gets the responses to its own.
 * Time-outs, retries and RMPP are done for it. Callbacks come from the loop; they may send, and may
 * unregister any agent. */
struct mad_agent;

struct mad_request {
	struct mad_address to;
	/* A short one is padded with zeros, unless it is Omni-Path's. A long one needs RMPP's
	 * active flag, and has its headers once, followed by all the data. */
	struct bytes mad;
	uint32_t timeout_ms; /* for each try; 0 if no response is awaited */
	uint32_t retries;
	uint64_t context; /* the caller's own */
};

struct mad_client {
	/* `request` is what this answers, or NULL. An RMPP message comes whole, laid out as in a
	 * request, and may be shorter than MAD_SIZE. */
	void (*receive)(void *owner, const struct mad_datagram *datagram,
			const struct mad_request *request);
	/* -ETIMEDOUT after the last retry, or -ECONNABORTED if an RMPP peer gave up. May be NULL.
	 */
	void (*fail)(void *owner, const struct mad_request *request, int status);
};

struct mad_registration {
	uint8_t qpn;   /* SMI_QPN or GSI_QPN */
	uint8_t class; /* 0 to get only responses */
	uint8_t class_version;
	uint8_t rmpp_version; /* 0 or 1 */
	bool does_own_rmpp;   /* segments, ACKs and aborts pass through */
	bool gives_way;	      /* another agent may register for its methods, and then gets them */
	uint32_t oui;	      /* for classes 0x30 to 0x4f */
	uint64_t methods[2];  /* the requests that it takes: bit N % 64 of word N / 64 */
	const struct mad_client *client;
	void *owner;
};

/* Returns 0, -ENOMEM, -EPROTONOSUPPORT for QP0 without a subnet, or -EINVAL, as Linux does, for a
 * bad registration or a method that another agent has. */
int mad_agent_register(struct mad_port port, const struct mad_registration *registration,
		       struct mad_agent **agent);
/* Drops what it has under way, without callbacks. Harmless on NULL. */
void mad_agent_unregister(struct mad_agent *agent);

/* Copies the request. Unless it is a response, the high half of its transaction ID becomes the
 * agent's. Returns as mad_send, -EINVAL if the same transaction is under way, or -ENOMEM. */
int mad_agent_send(struct mad_agent *agent, const struct mad_request *request);
/* Forgets the requests that have this context, without callbacks. */
void mad_agent_cancel(struct mad_agent *agent, uint64_t context);

/* The gsi_ calls are QP1 for a built-in agent that thinks in devices and address vectors, as the CM
 * does. */
struct gsi_address {
	struct ibv_ah_attr vector;
	uint32_t qpn, qkey;
	uint16_t pkey_index;
};

struct gsi_datagram {
	struct device *device; /* where it arrived */
	uint8_t port;
	struct gsi_address sender; /* ready for a reply */
	struct bytes mad;	   /* at least MAD_SIZE, and borrowed for the call */
};

typedef void gsi_handler(void *owner, const struct gsi_datagram *datagram);

/* For that class on every port. Gets and Sets are not for it. NULL removes it. */
void gsi_set_handler(struct fabric *fabric, enum mad_class class, gsi_handler *handler,
		     void *owner);

/* The datagram arrives from the loop, in order, or is lost without a word. Returns 0, or as
 * mad_send. */
int gsi_send(struct device *device, uint8_t port, const struct gsi_address *address,
	     const void *mad, size_t length);
