/* datapath/path.h: where a queue pair or an address handle sends, and the fabric's verdict on that.
 */
#pragma once

#include "datapath/view.h"

enum verdict {
	VERDICT_UNKNOWN, /* only the service can say */
	VERDICT_LOST,	 /* nothing arrives */
	VERDICT_DIRECT,	 /* it arrives, unharmed, at the route's device and port */
	VERDICT_CARRIED, /* the same, but as packets, which a poster may carry: see datapath/carry.h
			  */
	VERDICT_PACKET,	 /* the service sends packets, whatever then becomes of them */
};

struct route {
	uint32_t generation; /* of the fabric, when this was worked out */
	uint16_t device;
	uint8_t port;
	uint8_t verdict; /* enum verdict */
};

/* Where a connected queue pair's packets end. */
struct route_report {
	struct hca *hca; /* NULL unless they reach an adapter of this fabric */
	uint8_t port;
	bool is_misaddressed; /* no port in use has that address */
	bool has_remedy;      /* in `end` */
	char end[256];	      /* where they are lost, and why; or empty */
	const char *rule;     /* a fault rule that may have lost some; or NULL */
};

struct path {
	alignas(8) _Atomic struct route route; /* the service writes */
	struct ibv_ah_attr address;
	union ibv_gid sgid;
	uint16_t plane; /* of that GID */
	bool in_handle; /* it is an address handle's, and not a queue pair's */
	uint32_t dlid;	/* that the address names, or that Ethernet's switches know it by */
};

/* A destination that lies in the request itself. It has no padding, so its bytes can be compared.
 */
struct address_vector {
	uint8_t dgid[16];
	uint32_t flow_label;
	uint16_t dlid;
	uint8_t sgid_index, hop_limit, service_level, traffic_class, path_bits;
	uint8_t is_global : 1;
	uint8_t has_dscp : 1;	 /* on RoCEv2, `traffic_class` lacks its two low bits */
	uint8_t is_reliable : 1; /* it is for DC, which other fault rules touch than UD */
	uint8_t unused : 5;
};

struct ah {
	alignas(CACHE_LINE) _Atomic bool valid;
	uint32_t number, pd;
	struct path path;
	/* On InfiniBand, for the switches on the way. Posters add, and the service takes. */
	_Atomic uint64_t sent_packets, sent_bytes;
	/* Only the adapter's own handles have these two. */
	struct address_vector vector;
	uint32_t next;	   /* in its bucket; or 0 */
	uint32_t revision; /* it rises when the entry is used again */
};

/* Whether a poster may deliver along it, in either way. */
static inline bool route_is_sure(struct route route)
{
	return route.verdict == VERDICT_DIRECT || route.verdict == VERDICT_CARRIED;
}

static inline struct route path_route(struct view *view, struct hca *from, struct path *path)
{
	const struct route route = atomic_load_explicit(&path->route, memory_order_acquire);

	if (likely(route.generation ==
		   atomic_load_explicit(&view->root->generation, memory_order_acquire)))
		return route;
	if (!view->ops->resolve)
		return (struct route){ .verdict = VERDICT_UNKNOWN };
	view->ops->resolve(view, from, path);
	return atomic_load(&path->route);
}

/* Gives a queue pair the path of a handle. Only the service does. */
static inline void path_copy(struct path *to, const struct path *from)
{
	memcpy(to, from, sizeof(*to));
	to->in_handle = false;
}

#define AH_IN_REQUEST UINT32_MAX /* in place of an address handle's number */

#define VECTOR_BUCKETS 1021

/* The first of the chain of handles whose vectors hash alike. The adapter must have its buckets. */
_Atomic uint32_t *address_vector_bucket(struct view *view, const struct hca *hca,
					const struct address_vector *vector);
/* A program may write any vector into a request, and some providers tell nobody of their handles.
 * So the adapter makes a handle of its own for each vector that it meets, and keeps it for good.
 * Only the service makes one. NULL in a poster until then, and for a vector that is invalid. */
struct ah *address_vector_find(struct view *view, struct hca *hca, uint8_t port,
			       const struct address_vector *vector);

struct network_header;

/* The adapter whose first port a plain frame reaches unharmed from `from`'s, or NULL. The route is
 * that of a vector, so a poster finds it only once the service has. Between switches there is none,
 * since a frame's way there depends on its UDP ports. */
struct hca *frame_direct_target(struct view *view, struct hca *from,
				const struct network_header *network);
