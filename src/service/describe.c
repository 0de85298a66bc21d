#include "service/describe.h"

#include "fabric/capture.h"
#include "service/directory.h"
#include "service/options.h"

#include <inttypes.h>
#include <unistd.h>

static const char *const lifetime_names[] = {
	[LIFETIME_AUTOMATIC] = "automatic",
	[LIFETIME_PERSISTENT] = "persistent",
	[LIFETIME_PRIVATE] = "private",
};

static json_t *describe_use(json_int_t used, json_int_t limit)
{
	return json_pack("{sI sI}", "used", used, "limit", limit);
}

static json_t *describe_extents(const struct buddy *buddy, json_int_t unit)
{
	return describe_use(buddy->used * unit, unit << buddy->order);
}

static json_t *describe_resources(const struct device *device)
{
	json_t *resources = json_object();

	for (int kind = RESOURCE_KINDS - 1; kind >= 0; kind--) {
		const struct bitmap *numbers = &device->pools[kind].numbers;

		json_object_set_new(resources, resource_kind_name((enum resource_kind)kind),
				    describe_use(numbers->used, numbers->count));
	}
	json_object_set_new(resources, "multicast_groups",
			    describe_use(device->group_count, HCA_MAX_GROUPS));
	json_object_set_new(resources, "translation_pages",
			    describe_extents(&device->translations, 1));
	json_object_set_new(resources, "responder_entries",
			    describe_extents(&device->responder, HCA_RESPONDER_UNIT));
	return resources;
}

/* As ibv_devinfo prints it. */
static json_t *describe_guid(uint64_t guid)
{
	return json_sprintf("%04" PRIx16 ":%04" PRIx16 ":%04" PRIx16 ":%04" PRIx16,
			    (uint16_t)(guid >> 48), (uint16_t)(guid >> 32), (uint16_t)(guid >> 16),
			    (uint16_t)guid);
}

static json_t *describe_drops(const struct device *device)
{
	json_int_t malformed = 0, bad_crc = 0, unknown_qp = 0, overflow = 0, undeliverable = 0;

	for (uint8_t port = 1; port <= device->hca->port_count; port++) {
		const _Atomic uint64_t *incidents = hca_port(device->hca, port)->incidents;
		const uint64_t *counters = device_port_counters(device, port)->values;

		malformed += (json_int_t)incidents[INCIDENT_MALFORMED];
		bad_crc += (json_int_t)incidents[INCIDENT_BAD_CRC];
		unknown_qp += (json_int_t)incidents[INCIDENT_UNKNOWN_QP];
		overflow += (json_int_t)counters[COUNTER_BUFFER_OVERRUNS];
		undeliverable += (json_int_t)counters[COUNTER_XMIT_DISCARDS];
	}
	return json_pack("{sI sI sI sI sI}", "malformed", malformed, "bad_crc", bad_crc,
			 "unknown_qp", unknown_qp, "overflow", overflow, "undeliverable",
			 undeliverable);
}

static json_t *describe_device(const struct device *device, bool with_resources)
{
	return json_pack("{ss so so* so*}", "name", device->identity.name, "guid",
			 describe_guid(device->identity.guid), "resources",
			 with_resources ? describe_resources(device) : NULL, "dropped",
			 with_resources ? describe_drops(device) : NULL);
}

static json_t *describe_node(const struct node *node, bool with_resources)
{
	json_t *devices = json_array();
	const struct wire_address known = { .gid = node_public_gid(node) };
	char address[WIRE_ADDRESS_TEXT_SIZE];

	for (uint32_t i = 0; i < node->device_count; i++)
		json_array_append_new(devices, describe_device(node->devices[i], with_resources));
	wire_address_format(&known, address);

	json_t *guid = json_object_get(json_array_get(devices, 0), "guid");

	return json_pack("{ss sO? ss ss sI so}", "name", node->name, "guid", guid, "address",
			 address, "interface", node->interface, "programs",
			 (json_int_t)node->program_count, "devices", devices);
}

static json_t *list_nodes(const struct fabric *fabric, bool with_resources)
{
	json_t *nodes = json_array();

	for (uint32_t i = 0; i < fabric->node_count; i++)
		json_array_append_new(nodes, describe_node(fabric->nodes[i], with_resources));
	return nodes;
}

json_t *describe_nodes(const struct fabric *fabric)
{
	return json_pack("{so}", "nodes", list_nodes(fabric, false));
}

static json_t *list_captures(const struct fabric *fabric)
{
	json_t *captures = json_array();

	list_for_each(file, capture_files(fabric->capture), struct capture_file, link)
		json_array_append_new(captures, json_pack("{ss sI ss?}", "file", file->name,
							  "bytes", (json_int_t)file->written_bytes,
							  "stopped", file->stopped));
	return captures;
}

json_t *describe_service(const struct service *service)
{
	json_t *status = json_object();

	json_object_set_new(status, "fabric",
			    json_string(directory_fabric_name(service->directory)));
	json_object_set_new(status, "pid", json_integer(getpid()));
	json_object_set_new(status, "version", json_string(VERBFAB_VERSION));
	/* Left out if the path is not UTF-8. */
	json_object_set_new(status, "directory", json_string(service->directory));
	json_object_set_new(status, "lifetime", json_string(lifetime_names[service->lifetime]));
	json_object_set_new(status, "options", fabric_options_describe(&service->fabric->options));
	json_object_set_new(status, "captures", list_captures(service->fabric));
	json_object_set_new(status, "runs", json_integer(service_run_count(service)));
	json_object_set_new(status, "programs", json_integer(programs_count(service->programs)));
	json_object_set_new(status, "nodes", list_nodes(service->fabric, true));
	return status;
}
