/* The files of an RDMA device and of its uverbs device. */
#include "uapi/sysfs/subjects.h"

#include "net/subnet/subnet.h"
#include "providers/model.h"
#include "providers/usnic/layout.h"
#include "uapi/sysfs/names.h"

static void show_driver_version(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", adapter_model_of(subject->device->hca)->abi_version);
}

static void show_node_type(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	const enum ibv_node_type type = adapter_model_of(subject->device->hca)->node_type;

	sysfs_print(out, "%d: %s", type, type == IBV_NODE_USNIC_UDP ? "usNIC UDP" : "CA");
}

static void show_node_guid(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print_guid(out, subject->device->identity.guid);
}

static void show_system_guid(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print_guid(out, subject->device->identity.system_guid);
}

static void show_description(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	if (subject->node->place)
		sysfs_print(out, "%s", subnet_node_facts(subject->node->place)->description);
	else
		sysfs_print(out, "%s %s", subject->node->name, subject->device->identity.name);
}

static void show_usnic_functions(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u",
		    MAX(device_limit(subject->device, RESOURCE_QP) / USNIC_QPS_PER_FUNCTION, 1U));
}

static void show_usnic_qps(const struct sysfs_subject *subject UNUSED, struct sysfs_text *out)
{
	sysfs_print(out, "%d", USNIC_QPS_PER_FUNCTION);
}

static void show_usnic_cqs(const struct sysfs_subject *subject UNUSED, struct sysfs_text *out)
{
	sysfs_print(out, "%d", USNIC_CQS_PER_FUNCTION);
}

const struct sysfs_entry sysfs_verbs_entries[] = {
	{ "abi_version", .show = show_driver_version },
	{ "dev", .text = VERBS_NUMBER },
	{ "ibdev", .text = "{device}" },
	{ "uevent", .text = "MAJOR=" INFINIBAND_MAJOR
			    "\nMINOR={minor}\nDEVNAME=infiniband/{verbs}\nDEVMODE=0666" },
	{ "device", SYSFS_LINK, .text = "../../../{slot}" },
	{ "subsystem", SYSFS_LINK, .text = "../../../../../class/infiniband_verbs" },
	{ 0 },
};

const struct sysfs_entry sysfs_adapter_entries[] = {
	{ "node_type", .show = show_node_type },
	{ "node_guid", .show = show_node_guid },
	{ "sys_image_guid", .show = show_system_guid },
	{ "node_desc", .show = show_description },
	{ "fw_ver", .text = "" },
	{ "parent", .text = "{parent}" },
	{ "uevent", .text = "NAME={device}" },
	{ "device", SYSFS_LINK, .text = "../../../{slot}" },
	{ "subsystem", SYSFS_LINK, .text = "../../../../../class/infiniband" },
	{ 0 },
};

const struct sysfs_entry sysfs_usnic_entries[] = {
	{ "iface", .text = "{parent}" },
	{ "max_vf", .show = show_usnic_functions },
	{ "qp_per_vf", .show = show_usnic_qps },
	{ "cq_per_vf", .show = show_usnic_cqs },
	{ 0 },
};
