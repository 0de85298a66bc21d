/* mgmt/mad/agent.h: a port's clients, which take requests by class and method, and get the
 * responses to their own. Time-outs, retries and RMPP are done for them.
 * Callbacks come from the loop. They may send, and may unregister any agent. */
#pragma once

#include "mgmt/mad/port.h"

/* Of one RMPP message. */
#define MAD_MESSAGE_BYTES_MAX (UINT32_C(256) << 20)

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

/* Returns 0, -ENOMEM, -EPROTONOSUPPORT for QP0 on RoCE, or -EINVAL, as Linux does, for a bad
 * registration or a method that another agent has. */
int mad_agent_register(struct mad_port port, const struct mad_registration *registration,
		       struct mad_agent **agent);
/* Drops what it has under way, without callbacks. Harmless on NULL. */
void mad_agent_unregister(struct mad_agent *agent);

/* Copies the request. Unless it is a response, the high half of its transaction ID becomes the
 * agent's. Returns as mad_send, -EINVAL if the same transaction is under way, or -ENOMEM. */
int mad_agent_send(struct mad_agent *agent, const struct mad_request *request);
/* Forgets the requests that have this context, without callbacks. */
void mad_agent_cancel(struct mad_agent *agent, uint64_t context);
