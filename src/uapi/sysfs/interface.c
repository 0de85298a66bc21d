/* The files of a network interface. */
#include "uapi/sysfs/subjects.h"

#include "net/interface.h"

#include <assert.h>

static struct netdev interface_of(const struct sysfs_subject *subject)
{
	struct netdev netdev;

	node_describe_interface(subject->node, &netdev);
	return netdev;
}

static void print_link_address(struct sysfs_text *out, const uint8_t *bytes, size_t size)
{
	for (size_t i = 0; i < size; i++)
		sysfs_print(out, "%s%02x", i ? ":" : "", bytes[i]);
}

static void show_link_address(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	const struct netdev netdev = interface_of(subject);

	print_link_address(out,
			   netdev_link_address(&netdev, subject->link,
					       (uint8_t[NETDEV_LINK_ADDRESS_MAX]){ 0 }),
			   netdev.link_address_size);
}

static void show_link_broadcast(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	const struct netdev netdev = interface_of(subject);

	print_link_address(out, netdev.link_broadcast, netdev.link_address_size);
}

static void show_link_address_size(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", interface_of(subject).link_address_size);
}

static void show_link_type(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", interface_of(subject).link_type);
}

void sysfs_show_interface_record(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	const struct netdev netdev = interface_of(subject);

	static_assert(sizeof(netdev) < sizeof(out->data), "the record is one file");
	memcpy(out->data, &netdev, sizeof(netdev));
	out->length = sizeof(netdev);
}

static void show_interface_index(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", netdev_index(subject->link));
}

static void show_parent_index(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", netdev_parent_index(subject->link));
}

static void show_queue_length(UNUSED const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%d", NETDEV_QUEUE_LENGTH);
}

static void show_interface_mtu(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", interface_of(subject).mtu);
}

static bool has_carrier(const struct sysfs_subject *subject)
{
	const struct netdev netdev = interface_of(subject);

	return netdev_has_carrier(&netdev, subject->link);
}

static void show_carrier(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%d", has_carrier(subject));
}

static void show_operstate(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%s", has_carrier(subject) ? "up" : "down");
}

const struct sysfs_entry sysfs_interface_entries[] = {
	{ "address", .show = show_link_address },
	{ "addr_len", .show = show_link_address_size },
	{ "broadcast", .show = show_link_broadcast },
	{ "carrier", .show = show_carrier },
	{ "dev_id", .text = "0x0" },
	{ "dev_port", .text = "{port_from_0}" },
	{ "duplex", .text = "unknown" },
	{ "flags", .text = "0x1003" },
	{ "ifindex", .show = show_interface_index },
	{ "iflink", .show = show_parent_index },
	{ "mtu", .show = show_interface_mtu },
	{ "operstate", .show = show_operstate },
	{ "speed", .text = "-1" },
	{ "tx_queue_len", .show = show_queue_length },
	{ "type", .show = show_link_type },
	{ "uevent", .text = "INTERFACE={interface}" },
	{ "device", SYSFS_LINK, .text = "../../../{slot}" },
	{ "subsystem", SYSFS_LINK, .text = "../../../../../class/net" },
	{ 0 },
};
