/* The files of a port. */
#include "net/eth/eth.h"
#include "net/interface.h"
#include "proto/mad/smp.h"
#include "topology/topology.h"
#include "uapi/sysfs/subjects.h"

static void print_state(struct sysfs_text *out, uint32_t state, const char *const *names,
			size_t count)
{
	sysfs_print(out, "%u: %s", state, state < count ? names[state] : "<unknown>");
}

static void show_state(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	static const char *const names[] = {
		"NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER",
	};

	print_state(out, subject->port->state, names, ARRAY_SIZE(names));
}

static void show_phys_state(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	static const char *const names[] = {
		"<unknown>",
		"Sleep",
		"Polling",
		"Disabled",
		"PortConfigurationTraining",
		"LinkUp",
		"LinkErrorRecovery",
		"Phy Test",
	};

	print_state(out, subject->port->phys_state, names, ARRAY_SIZE(names));
}

static void show_rate(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	static const uint32_t lane_mbps[LINK_SPEEDS] = {
		[SPEED_SDR] = 2500,    [SPEED_DDR] = 5000,   [SPEED_QDR] = 10000,
		[SPEED_FDR10] = 10000, [SPEED_FDR] = 14000,  [SPEED_EDR] = 25000,
		[SPEED_HDR] = 50000,   [SPEED_NDR] = 100000, [SPEED_XDR] = 200000,
	};
	const enum link_speed speed = log2_ceil(subject->port->active_speed) % LINK_SPEEDS;
	const uint32_t lanes = link_widest(subject->port->active_width);
	const uint32_t mbps = lanes * lane_mbps[speed];

	sysfs_print(out, "%u%s Gb/sec (%uX %s)", mbps / 1000, mbps % 1000 ? ".5" : "", lanes,
		    link_speed_name(speed));
}

static void show_link_layer(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%s", port_is_roce(subject->port) ? "Ethernet" : "InfiniBand");
}

static void show_lid(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%x", subject->port->lid);
}

static void show_lmc(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", subject->port->lmc);
}

static void show_sm_lid(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%x", subject->port->sm_lid);
}

static void show_sm_sl(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "%u", subject->port->sm_sl);
}

static void show_capabilities(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%08x", subject->port->cap_flags);
}

static void show_gid(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	const union ibv_gid *gid = &subject->port->gids[subject->row].gid;

	sysfs_print_guid(out, be64toh(gid->global.subnet_prefix));
	sysfs_print(out, ":");
	sysfs_print_guid(out, be64toh(gid->global.interface_id));
}

static void show_gid_type(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	struct gid_entry entry;

	if (port_gid_query(subject->port, subject->row, &entry) == 0)
		sysfs_print(out, "%s",
			    entry.type == IBV_GID_TYPE_ROCE_V2 ? "RoCE v2" : "IB/RoCE v1");
}

static void show_gid_interface(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	struct gid_entry entry;

	if (port_is_roce(subject->port) &&
	    port_gid_query(subject->port, subject->row, &entry) == 0) {
		char name[IF_NAMESIZE];

		gid_interface_name(subject->node, subject->port, &entry, name);
		sysfs_print(out, "%s", name);
	}
}

static void show_pkey(const struct sysfs_subject *subject, struct sysfs_text *out)
{
	sysfs_print(out, "0x%04x", subject->port->pkeys[subject->row]);
}

static uint32_t gid_rows(const struct port *port)
{
	return port->gid_count;
}

static uint32_t pkey_rows(const struct port *port)
{
	return port->pkey_count;
}

const struct sysfs_entry sysfs_port_entries[] = {
	{ "state", .show = show_state },
	{ "phys_state", .show = show_phys_state },
	{ "rate", .show = show_rate },
	{ "link_layer", .show = show_link_layer },
	{ "lid", .show = show_lid },
	{ "lid_mask_count", .show = show_lmc },
	{ "sm_lid", .show = show_sm_lid },
	{ "sm_sl", .show = show_sm_sl },
	{ "cap_mask", .show = show_capabilities },
	{ "gids", SYSFS_TABLE, .show = show_gid, .rows = gid_rows },
	{ "gid_attrs/types", SYSFS_TABLE, .show = show_gid_type, .rows = gid_rows },
	{ "gid_attrs/ndevs", SYSFS_TABLE, .show = show_gid_interface, .rows = gid_rows },
	{ "pkeys", SYSFS_TABLE, .show = show_pkey, .rows = pkey_rows },
	{ "counters", SYSFS_TABLE, .counters = &standard_counters },
	{ "hw_counters", SYSFS_TABLE, .counters = &driver_counters },
	{ 0 },
};
