/* programs/datagram_endpoint.h: a libfabric datagram endpoint with registered buffers. */
#pragma once

#include "cases.h"

#include <arpa/inet.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <stdint.h>
#include <time.h>

#define BUFFER_BYTES 4200
#define PATIENCE_S 20

struct endpoint {
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *sent, *received;
	struct fid_ep *ep;
	struct fid_mr *mr;
	void *descriptor;
	struct sockaddr_in address;
	struct {
		uint8_t out[BUFFER_BYTES], in[BUFFER_BYTES];
	} buffers;
};

static inline double now_s(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

/* With no `host`, the provider chooses the address. NULL if it has no device. */
static inline struct fi_info *find_provider(const char *provider, const char *host)
{
	struct fi_info *hints = fi_allocinfo(), *info = NULL;

	hints->caps = FI_MSG;
	hints->addr_format = FI_SOCKADDR_IN;
	hints->ep_attr->type = FI_EP_DGRAM;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_VIRT_ADDR;
	hints->fabric_attr->prov_name = strdup(provider);

	const int status =
		fi_getinfo(FI_VERSION(1, 9), host, NULL, host ? FI_SOURCE : 0, hints, &info);

	if (status != -FI_ENODATA)
		EQUAL(status, 0);
	fi_freeinfo(hints);
	return info;
}

static inline struct fid_cq *bind_cq(const struct endpoint *self, uint64_t direction)
{
	struct fi_cq_attr attributes = { .format = FI_CQ_FORMAT_MSG };
	struct fid_cq *cq;

	EQUAL(fi_cq_open(self->domain, &attributes, &cq, NULL), 0);
	EQUAL(fi_ep_bind(self->ep, &cq->fid, direction), 0);
	return cq;
}

/* usNIC's provider refuses while the link is down, which in a soak it briefly may be. */
static inline int open_domain(struct endpoint *self)
{
	for (int waited_ms = 0;; waited_ms++) {
		const int status = fi_domain(self->fabric, self->info, &self->domain, NULL);

		if (status != -FI_ENETDOWN || waited_ms == PATIENCE_S * 1000)
			return status;
		nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
	}
}

static inline void endpoint_open(struct endpoint *self, const char *provider, const char *host)
{
	struct fi_av_attr av = { .type = FI_AV_MAP };

	*self = (struct endpoint){ .info = find_provider(provider, host) };
	EQUAL(self->info != NULL, 1);
	EQUAL(fi_fabric(self->info->fabric_attr, &self->fabric, NULL), 0);
	EQUAL(open_domain(self), 0);
	EQUAL(fi_av_open(self->domain, &av, &self->av, NULL), 0);
	EQUAL(fi_endpoint(self->domain, self->info, &self->ep, NULL), 0);
	self->sent = bind_cq(self, FI_TRANSMIT);
	self->received = bind_cq(self, FI_RECV);
	EQUAL(fi_ep_bind(self->ep, &self->av->fid, 0), 0);
	EQUAL(fi_enable(self->ep), 0);
	EQUAL(fi_getname(&self->ep->fid, &self->address, &(size_t){ sizeof(self->address) }), 0);
	EQUAL(fi_mr_reg(self->domain, &self->buffers, sizeof(self->buffers), FI_SEND | FI_RECV, 0,
			0, 0, &self->mr, NULL),
	      0);
	self->descriptor = fi_mr_desc(self->mr);
}

static inline void endpoint_close(const struct endpoint *self)
{
	struct fid *const parts[] = { &self->ep->fid,	    &self->mr->fid, &self->sent->fid,
				      &self->received->fid, &self->av->fid, &self->domain->fid,
				      &self->fabric->fid };

	for (size_t i = 0; i < sizeof(parts) / sizeof(struct fid *); i++)
		EQUAL(fi_close(parts[i]), 0);
	fi_freeinfo(self->info);
}

static inline fi_addr_t endpoint_meet(const struct endpoint *self, const struct sockaddr_in *peer)
{
	fi_addr_t handle;

	EQUAL(fi_av_insert(self->av, peer, 1, &handle, 0, NULL), 1);
	return handle;
}

/* Prints its own address and port, and then reads the peer's. */
static inline fi_addr_t endpoint_introduce(const struct endpoint *self, FILE *to, FILE *from)
{
	struct sockaddr_in peer = { .sin_family = AF_INET };
	char host[INET_ADDRSTRLEN], port[8];

	inet_ntop(AF_INET, &self->address.sin_addr, host, sizeof(host));
	(void)fprintf(to, "%s %u\n", host, ntohs(self->address.sin_port));
	(void)fflush(to);
	EQUAL(fscanf(from, "%15s %7s", host, port), 2);
	EQUAL(inet_pton(AF_INET, host, &peer.sin_addr), 1);
	peer.sin_port = htons((uint16_t)strtoul(port, NULL, 10));
	return endpoint_meet(self, &peer);
}

/* Returns 1, or -FI_EAVAIL for an error. */
static inline ssize_t await_entry(struct fid_cq *cq, struct fi_cq_msg_entry *entry)
{
	const double deadline_s = now_s() + PATIENCE_S;
	ssize_t status;

	do
		status = fi_cq_read(cq, entry, 1);
	while (status == -FI_EAGAIN && now_s() < deadline_s);
	return status;
}

static inline struct fi_cq_msg_entry await_success(struct fid_cq *cq)
{
	struct fi_cq_msg_entry entry;

	EQUAL(await_entry(cq, &entry), 1);
	return entry;
}

static inline void post_receive(struct endpoint *self, size_t length)
{
	EQUAL(fi_recv(self->ep, self->buffers.in, length, self->descriptor, FI_ADDR_UNSPEC, self),
	      0);
}

static inline void post_send(struct endpoint *self, fi_addr_t peer, size_t length)
{
	EQUAL(fi_send(self->ep, self->buffers.out, length, self->descriptor, peer, self), 0);
}
