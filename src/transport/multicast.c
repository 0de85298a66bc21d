#include "transport/multicast.h"

#include "hca/control/group.h"
#include "hca/control/registry.h"

enum answer multicast_deliver(struct worker *worker, const union ibv_gid *group,
			      const struct datagram *datagram, uint32_t *served)
{
	const struct registry *registry = registry_of(worker->view);
	uint32_t position = 0;

	for (uint32_t index = 0; index < registry->device_count; index++) {
		struct device *device = registry->devices[index];
		const struct group *members = group_find(device, group);

		for (uint32_t i = 0; members && i < members->count; i++) {
			const struct qp *qp = members->qps[i];

			if (position++ < *served)
				continue;

			const enum answer answer = datagram_deliver(
				worker, device->hca, qp->attr.port_num, qp->number, datagram);

			if (answer == ANSWER_BUSY || answer == ANSWER_DATA_FAULT)
				return answer;
			(*served)++;
		}
	}
	return ANSWER_ACK;
}
