/* A Cisco VIC as a usNIC: its identity, and the return of its descriptors once the service has
 * gone. */
#include "providers/usnic/rings.h"

#include <unistd.h>

#define CISCO 0x1137
#define CISCO_VIC_ETHERNET 0x0043
#define CISCO_USNIC 0x00cf

static bool abandon_sends(struct view *view, struct qp *qp)
{
	struct executor *executor = &view->executor;
	struct usnic_step step;

	if (!lock_take(executor, &qp->sender.lock))
		return false;
	for (uint32_t left = USNIC_RING_MAX;
	     left && sender_settle(executor, qp) && usnic_has_sends(view, qp) &&
	     usnic_read_frame(executor, qp, NULL, 0, &step) == USNIC_DONE;
	     left--)
		usnic_take_step(view, qp, QUEUE_SEND, &step);
	lock_release(executor, &qp->sender.lock);
	return stage_phase(&qp->sender.pending.stage) == PHASE_IDLE;
}

static bool abandon_receives(struct view *view, struct qp *qp)
{
	struct executor *executor = &view->executor;
	struct usnic_step step;

	if (receiver_lock(executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;
	for (uint32_t left = USNIC_RING_MAX;
	     left && receiver_settle(executor, qp) &&
	     usnic_place_frame(executor, qp, NULL, 0, &step) == USNIC_DONE;
	     left--)
		usnic_take_step(view, qp, QUEUE_RECV, &step);
	receiver_unlock(executor, qp);
	return stage_phase(&qp->receiver.pending.stage) == PHASE_IDLE;
}

/* The card has no flush. So sends complete and are lost, and receives complete as damaged. */
static bool abandon(struct view *view, struct qp *qp)
{
	const bool has_returned_sends = abandon_sends(view, qp);

	return abandon_receives(view, qp) && has_returned_sends;
}

/* The program makes the real rings. The queues that verbs asks for stay empty, and only their sizes
 * are ever seen. A CQ's cursor still counts its entries, over two rounds of the largest ring. */
static void shape(struct queue *queue)
{
	if (queue->role == QUEUE_SEND) {
		queue->max_sge = queue->max_sge ?: 1;
		queue->max_inline = (uint16_t)(queue->max_sge * sizeof(struct ibv_sge));
	}
	queue->mask = (UINT32_C(1) << log2_ceil(queue->mask + UINT64_C(1))) - 1;
	queue->bytes = (uint32_t)getpagesize();
	if (queue->role == QUEUE_COMPLETION) {
		queue->capacity = queue->mask;
		queue->mask |= 2 * USNIC_CQ_MAX - 1;
	}
}

static uint32_t program_index(const struct queue *queue, void *ring UNUSED)
{
	return queue_cursor(queue);
}

static void publish_cursor(struct executor *executor UNUSED, const struct queue *queue UNUSED,
			   void *ring UNUSED, uint32_t cursor UNUSED)
{
}

const struct adapter usnic_adapter = {
	.format = { .shape = shape,
		    .program_index = program_index,
		    .publish_cursor = publish_cursor,
		    .write_completion = usnic_write_completion,
		    .abandon = abandon },
	.name = "usnic",
	.lacks_timing = true,
	.device_name = "usnic_0",
	.driver_id = RDMA_DRIVER_USNIC,
	.abi_version = 4,
	.pci_vendor = CISCO,
	.pci_device = CISCO_VIC_ETHERNET,
	.pci_class = PCI_CLASS_ETHERNET,
	.vendor_id = CISCO,
	.part_id = CISCO_USNIC,
	.hardware_version = 0x24a, /* by which the provider knows a VIC 1495 */
	.node_type = IBV_NODE_USNIC_UDP,
	.node_type_name = "usNIC UDP",
	.capabilities = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID,
	.qp_types = QP_TYPE_BIT(UD),
	.protocol = "usnic",
	.leaves_regions = true, /* the one for its headers */
};
