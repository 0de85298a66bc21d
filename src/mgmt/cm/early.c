/* Keeps a request that comes just before its listener. Stock programs tell their client to connect
 * and only then listen. They win that race on hardware, where the client's own steps are slow, and
 * would lose it here whenever they had to wait for a core. */
#include "mgmt/cm/exchange.h"

#include <stdlib.h>

#define EARLY_REQUESTS_MAX 1024

struct early_request {
	struct cm *cm;
	struct list link;
	struct timer timer;
	uint64_t service_id;
	struct gsi_datagram datagram;
	uint8_t mad[MAD_SIZE];
};

static void release(struct early_request *early)
{
	timer_cancel(early->cm->timers, &early->timer);
	list_remove(&early->link);
	early->cm->early_count--;
	free(early);
}

static void offer_again(struct timer *timer)
{
	struct early_request *early = container_of(timer, struct early_request, timer);

	early->cm->last_offer = true;
	cm_receive(early->cm, &early->datagram);
	early->cm->last_offer = false;
	release(early);
}

bool cm_keep_early(struct cm *cm, const struct gsi_datagram *datagram, uint64_t service_id)
{
	if (cm->last_offer || cm->early_count == EARLY_REQUESTS_MAX ||
	    !datagram->device->node->program_count)
		return false;

	struct early_request *early = malloc(sizeof(*early));

	if (!early)
		return false;
	*early =
		(struct early_request){ .cm = cm, .service_id = service_id, .datagram = *datagram };
	memcpy(early->mad, datagram->mad.data, MAD_SIZE);
	early->datagram.mad = (struct bytes){ early->mad, MAD_SIZE };
	timer_init(&early->timer, offer_again);
	timer_arm_after(cm->timers, &early->timer, CM_PATIENCE_NS);
	list_append(&cm->early_requests, &early->link);
	cm->early_count++;
	return true;
}

void cm_wake_early(struct cm *cm, const struct node *node, uint64_t service_id)
{
	list_for_each(early, &cm->early_requests, struct early_request, link)
		if (early->service_id == service_id && early->datagram.device->node == node)
			timer_arm_after(cm->timers, &early->timer, 0);
}

void cm_drop_early(struct cm *cm)
{
	list_for_each(early, &cm->early_requests, struct early_request, link)
		release(early);
}
