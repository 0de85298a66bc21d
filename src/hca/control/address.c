#include "hca/control/address.h"

#include <errno.h>

int address_check(struct device *device, const struct ibv_ah_attr *address)
{
	const struct port *port = hca_port(device->hca, address->port_num);
	struct gid_entry source;

	if (!port)
		return -EINVAL;
	if (!address->is_global)
		return port_is_roce(port) ? -EINVAL : 0;

	const int status = port_gid_query(port, address->grh.sgid_index, &source);

	if (status || !port_is_roce(port))
		return status;
	if (!address->grh.dgid.global.interface_id && !address->grh.dgid.global.subnet_prefix)
		return -EINVAL;
	/* RoCEv2 cannot send from one IP version to the other. */
	return gid_is_ipv4(&source.gid) == gid_is_ipv4(&address->grh.dgid) ||
			       address->grh.dgid.raw[0] == 0xff
		       ? 0
		       : -EINVAL;
}

void path_set(struct device *device, struct path *path, const struct ibv_ah_attr *address)
{
	const struct port *port = hca_port(device->hca, address->port_num);
	struct view *view = &device->registry->view;

	path->address = *address;
	path->sgid = port->gids[address->is_global ? address->grh.sgid_index : 0].gid;
	view->ops->resolve(view, device->hca, path);
}

int ah_create(struct resource *pd, const struct ibv_ah_attr *address, struct resource **created)
{
	struct device *device = pd->context->device;
	const int status = address_check(device, address);

	if (status)
		return status;

	struct resource *resource =
		resource_create(pd->context, RESOURCE_AH, sizeof(struct ah_record), pd);
	struct ah *ah = resource ? resource_entry(resource, &device->hca->ahs) : NULL;

	if (!ah) {
		if (resource)
			resource_free(resource);
		return -ENOMEM;
	}
	container_of(resource, struct ah_record, resource)->ah = ah;
	ah->number = resource->number;
	ah->pd = pd->number;
	path_set(device, &ah->path, address);
	atomic_store(&ah->valid, true);
	*created = resource;
	return 0;
}

void ah_release(struct resource *resource)
{
	struct ah *ah = container_of(resource, struct ah_record, resource)->ah;

	atomic_store(&ah->valid, false);
	path_set_trail(resource->context->device, &ah->path, NULL);
}
