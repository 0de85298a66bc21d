/* The requests behind `rdma statistic`. */
#include "uapi/counter_names.h"
#include "uapi/netlink/query.h"

#include <errno.h>

static struct nlmsghdr *answer_for_port(const struct query *query)
{
	struct nlmsghdr *message = query_answer_for_device(query);

	if (message)
		mnl_attr_put_u32(message, RDMA_NLDEV_ATTR_PORT_INDEX, query->port);
	return message;
}

static int list_counters(const struct query *query, bool with_values)
{
	struct nlmsghdr *message = answer_for_port(query);

	if (!message)
		return -ENOMEM;

	struct nlattr *table = mnl_attr_nest_start(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTERS);

	for (uint32_t i = 0; i < driver_counters.count; i++) {
		const struct named_counter *counter = &driver_counters.counters[i];
		struct nlattr *entry =
			mnl_attr_nest_start(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY);

		mnl_attr_put_strz(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_NAME,
				  counter->name);
		if (with_values)
			mnl_attr_put_u64(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_ENTRY_VALUE,
					 counter_read(counter, query->device, query->port));
		else
			mnl_attr_put_u32(message, RDMA_NLDEV_ATTR_STAT_HWCOUNTER_INDEX, i);
		mnl_attr_nest_end(message, entry);
	}
	mnl_attr_nest_end(message, table);
	return 0;
}

static int describe_binding_mode(const struct query *query)
{
	struct nlmsghdr *message = answer_for_port(query);

	if (!message)
		return -ENOMEM;
	mnl_attr_put_u32(message, RDMA_NLDEV_ATTR_STAT_MODE, RDMA_COUNTER_MODE_NONE);
	return 0;
}

/* Binding a counter to queue pairs needs privilege, so there are none to list. */
static int get_qp_statistics(const struct query *query)
{
	if (query->dump)
		return 0;
	if (query->attributes[RDMA_NLDEV_ATTR_STAT_COUNTER_ID])
		return -ENOENT;
	return query->port ? describe_binding_mode(query) : -EINVAL;
}

int nldev_get_statistics(struct query *query)
{
	uint32_t kind;

	if (!query->device)
		return -EINVAL;
	if (query_u32(query, RDMA_NLDEV_ATTR_STAT_RES, &kind)) {
		if (kind == RDMA_NLDEV_ATTR_RES_MR)
			return nldev_get_region_statistics(query);
		return kind == RDMA_NLDEV_ATTR_RES_QP ? get_qp_statistics(query) : -EINVAL;
	}
	if (query->dump || !query->port)
		return -EINVAL;
	device_update_counters(query->device);
	return list_counters(query, true);
}

int nldev_get_counter_status(struct query *query)
{
	return query->port ? list_counters(query, false) : -EINVAL;
}
