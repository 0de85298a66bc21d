#include "core/address.h"

#include "core/registry.h"
#include "proto/opa/headers.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdlib.h>

static int check_lid_fits(struct device *device, const struct port *port,
			  const struct ibv_ah_attr *address)
{
	const enum opa_header header = port->opa_header;
	const uint32_t lid = opa_gid_lid(&address->grh.dgid);

	if (!header || lid <= opa_header_last_lid(header))
		return 0;
	return decline(device, EINVAL,
		       "grh.dgid names LID %#x, but unicast LIDs end at %#x with the %s header "
		       "that --opa-header forces; use GID 1 of the peer's port",
		       lid, opa_header_last_lid(header), opa_header_name(header));
}

int address_check(struct device *device, const struct ibv_ah_attr *address)
{
	const struct port *port = hca_port(device->hca, address->port_num);
	struct gid_entry source;

	if (!port)
		return check_range(device, "the address's port_num", address->port_num, 1,
				   device->identity.port_count);
	if (device->identity.service_levels &&
	    check_range(device, "sl", address->sl, 0, device->identity.service_levels - 1U))
		return -EINVAL;
	if (!address->is_global)
		return port->traits.needs_grh ? decline(device, EINVAL,
							"is_global is 0, but RoCE has no LIDs; set "
							"is_global, grh.dgid and grh.sgid_index")
					      : 0;

	const uint8_t index = address->grh.sgid_index;
	const int status = check_range(device, "grh.sgid_index", index, 0, port->gid_count - 1U)
				   ?: port_gid_query(port, index, &source);

	if (status == -ENODATA)
		return decline(device, ENODATA,
			       "grh.sgid_index %u is an empty entry of port %u's GID table; choose "
			       "one that `ibv_devinfo -v` shows",
			       index, address->port_num);
	if (status || !port->traits.has_ip_gids)
		return status ?: check_lid_fits(device, port, address);
	if (!address->grh.dgid.global.interface_id && !address->grh.dgid.global.subnet_prefix)
		return decline(device, gid_is_ipv4(&source.gid) ? EINVAL : ENETUNREACH,
			       "grh.dgid is zero; set it to the peer's GID");
	/* RoCEv2 cannot send from one IP version to the other. */
	if (source.type == IBV_GID_TYPE_ROCE_V2 &&
	    gid_is_ipv4(&source.gid) != gid_is_ipv4(&address->grh.dgid) &&
	    address->grh.dgid.raw[0] != 0xff)
		return decline(device, EINVAL,
			       "the GID at grh.sgid_index %u and grh.dgid are of different IP "
			       "versions; use the same kind of GID at both ends",
			       index);
	return 0;
}

static int decline_gid(struct device *device, const union ibv_gid *gid, int status)
{
	char text[INET6_ADDRSTRLEN];

	inet_ntop(AF_INET6, gid, text, sizeof(text));
	if (status == -EHOSTUNREACH)
		return decline(
			device, ETIMEDOUT,
			"the link-local GID %s is on another switch, and so in another subnet; "
			"at both ends, use a RoCE v2 GID that is an IPv4 or global IPv6 "
			"address, as `verbfab gid list` shows",
			text);
	/* Without a route, IPv4 looks for the peer on the port's own link. */
	return decline(
		device, gid_is_ipv4(gid) ? ETIMEDOUT : -status,
		"%s the GID %s; set grh.dgid to a GID of the peer's port, and check that the "
		"peer is in this fabric or that --wire reaches it",
		status == -ETIMEDOUT ? "nobody answers for" : "there is no route to", text);
}

int address_resolve(struct device *device, struct ibv_ah_attr *address)
{
	const struct registry_hooks *hooks = &device->registry->hooks;
	const struct port *port = hca_port(device->hca, address->port_num);
	struct ibv_global_route *grh = &address->grh;
	int status = address_check(device, address);

	if (status || !port->traits.has_ip_gids || gid_is_multicast(&grh->dgid) ||
	    !hooks->resolve_gid)
		return status;

	const struct gid_entry *source = &port->gids[grh->sgid_index];

	/* RoCE v1 takes the MAC address out of a link-local GID, and asks nobody. */
	if (source->type != IBV_GID_TYPE_ROCE_V2 && gid_is_link_local(&grh->dgid))
		return 0;
	status = hooks->resolve_gid(device, &source->gid, &grh->dgid, &grh->hop_limit);
	return status == -ETIMEDOUT || status == -ENETUNREACH || status == -EHOSTUNREACH
		       ? decline_gid(device, &grh->dgid, status)
		       : status;
}

void path_set(struct device *device, struct path *path, const struct ibv_ah_attr *address)
{
	const struct port *port = hca_port(device->hca, address->port_num);
	struct view *view = &device->registry->view;
	const struct gid_entry *source =
		&port->gids[address->is_global ? address->grh.sgid_index : 0];

	path->address = *address;
	path->dlid = port_address_lid(port, address);
	path->sgid = source->gid;
	path->plane = gid_plane(source);
	view->ops->resolve(view, device->hca, path);
}

int ah_create(struct resource *pd, const struct ibv_ah_attr *address, struct resource **created)
{
	struct device *device = pd->context->device;
	struct ibv_ah_attr resolved = *address;
	const int status = address_resolve(device, &resolved);

	if (status)
		return status;

	struct resource *resource =
		resource_create(pd->context, RESOURCE_AH, sizeof(struct ah_record), pd);

	if (!resource)
		return -ENOMEM;

	struct ah *ah = resource_entry(resource);

	container_of(resource, struct ah_record, resource)->ah = ah;
	ah->number = resource->number;
	ah->pd = pd->number;
	ah->revision++;
	ah->path.in_handle = true;
	path_set(device, &ah->path, &resolved);
	atomic_store(&ah->valid, true);
	*created = resource;
	return 0;
}

static struct ibv_ah_attr address_of_vector(const struct port *port,
					    const struct address_vector *vector)
{
	struct ibv_ah_attr address = { .grh = { .flow_label = vector->flow_label,
						.sgid_index = vector->sgid_index,
						.hop_limit = vector->hop_limit,
						.traffic_class = vector->traffic_class },
				       .dlid = vector->dlid,
				       .sl = vector->service_level,
				       .src_path_bits = vector->path_bits,
				       .is_global = vector->is_global,
				       .port_num = port->number };

	memcpy(address.grh.dgid.raw, vector->dgid, sizeof(vector->dgid));
	if (vector->has_dscp && vector->sgid_index < port->gid_count &&
	    port->gids[vector->sgid_index].type == IBV_GID_TYPE_ROCE_V2)
		address.grh.traffic_class = (uint8_t)(vector->traffic_class << 2);
	return address;
}

struct ah *ah_learn_vector(struct view *view, struct hca *hca, uint8_t port,
			   const struct address_vector *vector)
{
	struct registry *registry = registry_of(view);
	struct device *device = registry->devices[hca->index];
	struct ibv_ah_attr address = address_of_vector(hca_port(hca, port), vector);

	if (!hca->vector_buckets)
		hca->vector_buckets =
			heap_alloc(&registry->heap, VECTOR_BUCKETS * sizeof(uint32_t));
	if (!hca->vector_buckets)
		return NULL;

	_Atomic uint32_t *bucket = address_vector_bucket(view, hca, vector);
	struct ah_record *record =
		address_check(device, &address) ? NULL : calloc(1, sizeof(*record));
	uint32_t number;

	if (!record || !pool_add(&device->vectors, record, &number)) {
		free(record);
		return NULL;
	}
	record->ah = heap_fill_table(&registry->heap, &hca->ahs, number);
	if (!record->ah) {
		pool_remove(&device->vectors, number);
		free(record);
		return NULL;
	}
	/* Packets to a peer that cannot be found are simply lost. */
	address_resolve(device, &address);
	record->ah->number = number;
	record->ah->path.in_handle = true;
	record->ah->vector = *vector;
	record->ah->next = *bucket;
	path_set(device, &record->ah->path, &address);
	atomic_store(bucket, number);
	return record->ah;
}

void ah_release(struct resource *resource)
{
	struct ah *ah = container_of(resource, struct ah_record, resource)->ah;

	atomic_store(&ah->valid, false);
	path_set_trail(resource->context->device, &ah->path, NULL);
}
