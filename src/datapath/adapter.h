/* datapath/adapter.h: what the general code knows of one kind of adapter: its identity, its habits,
 * and the format of its queues. Each folder of providers/ fills one in. Shared memory holds no
 * pointers, so contexts name their adapter by its index in `view->adapters`. */
#pragma once

#include "datapath/hca.h"
#include "datapath/key.h"

#include <rdma/ib_user_ioctl_verbs.h>

struct executor;
struct qp;
struct queue;
struct recv_request;
struct send_request;
struct view;

#define DEVICE_ATOMIC_WRITE (UINT64_C(1) << 40) /* newer than the oldest headers we build with */
/* What the general code offers on any adapter with connections. */
#define DEVICE_CORE_CAPABILITIES                                                                   \
	(IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_UD_AV_PORT_ENFORCE |     \
	 IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |    \
	 IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B)
#define QP_TYPE_BIT(name) (UINT32_C(1) << IBV_QPT_##name)

#define PCI_CLASS_ETHERNET 0x020000
#define PCI_CLASS_INFINIBAND 0x020700
#define PCI_CLASS_OTHER_NETWORK 0x028000

enum cq_arming {
	CQ_UNARMED,
	CQ_ARMED_SOLICITED,
	CQ_ARMED_ANY
};

struct arming {
	enum cq_arming level;
	uint32_t index; /* of the first completion that the program had not polled by then */
};

/* What is known of a completion with an error, beyond its status. */
struct failure {
	enum ibv_wc_status status;
	enum key_fault key_fault; /* of a protection error; KEY_OK if the memory itself failed */
	bool scatters;		  /* the adapter was to write the request's buffers */
	bool is_first;		  /* no error came before it in its queue */
	bool was_ordered;	  /* the program, and no error, has ended the queue pair */
};

/* Each `ring` is what queue_ring returned. Indexes count slots, and a send may take several. A
 * request's `wr_id` means nothing to the general code, and comes back in its completion, so a
 * format may put the request's index there. */
struct queue_format {
	/* Given the role and the least `mask`, `max_sge` and `max_inline`, sets what they will be,
	 * and `slot_order` and `bytes`; and `capacity`, if that is not `mask`. */
	void (*shape)(struct queue *queue);
	uint32_t (*program_index)(const struct queue *queue, void *ring);
	void (*publish_cursor)(struct executor *executor, const struct queue *queue, void *ring,
			       uint32_t cursor);
	/* These three are called only once `program_index` has shown a request. The last two return
	 * false if the ring cannot be reached just now. */
	void (*read_send)(const struct queue *queue, void *ring, uint32_t index, bool datagram,
			  struct send_request *request);
	bool (*read_recv)(const struct queue *queue, void *ring, uint32_t index,
			  struct recv_request *request);
	bool (*write_completion)(struct executor *executor, const struct queue *queue, void *ring,
				 uint32_t index, const struct ibv_wc *wc, uint64_t time_ns);
	/* The one flag of read_send, also of a request that has been executed. */
	bool (*is_signalled)(const struct queue *queue, void *ring, uint32_t index);

	/* The rest may be NULL. */
	/* Gives the `vendor_err` that write_completion will get. */
	uint32_t (*vendor_error)(const struct failure *failure);
	/* For a provider that frees a request's slot before its completion is polled, and that
	 * purges no completions: the entry that write_completion has written. */
	const struct ibv_wc *(*completion_at)(const struct queue *queue, void *ring,
					      uint32_t index);
	/* Executes the bind at the head of a send queue, which names that indirect key. */
	enum mw_result (*configure_key)(struct executor *executor, const struct qp *qp,
					struct key_entry *entry);
	void (*initialize)(const struct queue *queue, void *ring);
	/* For a provider that arms a CQ in the word after the record of its index. So many `events`
	 * have been raised. */
	struct arming (*parse_arming)(uint32_t record, uint32_t events);
	/* Copies what is waiting into a new ring that is large enough, and sets its indexes. */
	void (*move)(struct queue *to, void *to_ring, const struct queue *from, void *from_ring);
	/* For a provider that moves a CQ's entries itself: writes the one that ends the old ring.
	 */
	bool (*end_ring)(const struct queue *queue, void *ring, uint32_t index);
	/* For a provider that starts again at index 0 when its queue pair is reset. */
	void (*restart)(const struct queue *queue, void *ring);
	/* For a provider that drops a queue pair's completions, when it is reset or destroyed,
	 * without recording its new index: how many of them are waiting. */
	uint32_t (*count_completions)(const struct queue *queue, void *ring, uint32_t qpn);
	/* For rings that the driver serves itself: returns a queue pair's requests, in place of a
	 * flush, once the service has gone. False if it must be called again. */
	bool (*abandon)(struct view *view, struct qp *qp);
};

/* What a real card shows and allows, where an adapter without one has verbfab's own values. */
struct card {
	const char *hca_type, *board_id;
	uint64_t firmware_version; /* as ibv_query_device gets it */
	uint64_t page_sizes;
	uint64_t limits[LIMITS]; /* 0 for those of datapath/limits.h */
	uint32_t max_message;
	uint16_t roce_gids; /* in each port's table, which has RoCE v1 and v2 in pairs */
	uint16_t pci_subsystem;
	uint8_t pci_generation;
	uint8_t max_ports;
};

struct adapter {
	struct queue_format format;

	const char *name;	 /* for --adapter */
	const char *device_name; /* of a node's first device */
	const char *protocol;	 /* for netlink; NULL if that is the link layer's */
	enum rdma_driver_id driver_id;
	uint32_t abi_version; /* of the driver's data */

	const struct card *card; /* may be NULL */

	uint16_t pci_vendor, pci_device;
	uint16_t pci_virtual_device; /* 0 if it has no virtual functions */
	uint8_t pci_revision;
	uint32_t pci_class;

	uint32_t vendor_id, part_id, hardware_version;
	enum ibv_node_type node_type;
	const char *node_type_name; /* as in sysfs */
	uint64_t capabilities; /* enum ibv_device_cap_flags, and the extended flags above them */
	uint32_t qp_types;     /* a bit for each enum ibv_qp_type */
	uint32_t qp_flags;     /* enum ibv_qp_create_flags */
	uint32_t cq_flags;     /* enum ib_uverbs_ex_create_cq_flags */
	uint32_t reserved_key; /* its rings give this key another meaning; or 0 */
	/* Unless this is 0, the provider rounds sizes up to it, and to a power of 2. */
	uint32_t least_ring;
	uint8_t event_queues, service_levels; /* as in struct device_identity */
	uint32_t clock_khz;		      /* of its timestamps, if it has a clock to read */
	uint16_t longest_moderation_us;	      /* 0 if its CQs have no moderation */
	bool has_null_key;		      /* see KEY_NULL */
	uint32_t memory_bytes;		      /* of device memory */
	bool takes_dmabufs;
	bool has_dc; /* its place_qp makes a QPT_DCI or a QPT_DCT of an IBV_QPT_DRIVER */
	bool pages_on_demand;
	bool has_private_rings; /* its provider allocates them */
	bool has_infiniband;	/* besides Ethernet */
	bool has_masked_atomics;
	bool lacks_multicast;
	bool lacks_timing;		   /* its frames pass the adapter model by */
	bool fails_short_datagram_receive; /* and the queue pair, where others drop the datagram */
	bool sizes_are_masks; /* its provider rounds CQs and SRQs up to one less than a power of 2
			       */
	bool queues_events;   /* its events pass through the context's event queue in the service */
	bool reports_cq_mask; /* a CQ's size is reported one short, for its provider to mask with */
	bool leaves_regions; /* its provider does not deregister its own regions before it closes */
};

static inline uint32_t adapter_max_message(const struct adapter *adapter)
{
	return adapter->card ? adapter->card->max_message : HCA_MAX_MESSAGE;
}

static inline bool adapter_has_qp_type(const struct adapter *adapter, uint32_t type)
{
	if (type == IBV_QPT_DRIVER)
		return adapter->has_dc;
	return type < 32 && adapter->qp_types & UINT32_C(1) << type;
}
