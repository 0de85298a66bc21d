#include "service/machine_options.h"

#include "fault/rule.h"
#include "net/eth/eth.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#define LIST_MAX 400

/* 0 unless it is a decimal number from 1 to `most`. */
static uint64_t number_up_to(const char *text, uint64_t most)
{
	const uint64_t number = strtoull(text, NULL, 10);

	return text[strspn(text, "0123456789")] || number > most ? 0 : number;
}

static int parse_amount(const char *option, const char *text, uint8_t *amount, struct error *err)
{
	*amount = (uint8_t)number_up_to(text, MACHINE_MAX_PORTS);
	return *amount ? 0
		       : fail(err, EINVAL, "--%s cannot be \"%.40s\"; give 1 to %d", option, text,
			      MACHINE_MAX_PORTS);
}

int machine_parse_adapter(struct fabric_options *options, const char *text, struct error *err)
{
	char names[LIST_MAX] = "";

	for (enum adapter_kind kind = 0; kind < ADAPTER_KINDS; kind++) {
		if (!adapter_models[kind].name)
			continue;
		word_list_add(names, sizeof(names), adapter_models[kind].name);
		if (strcmp(text, adapter_models[kind].name) == 0) {
			options->machine.adapter = kind;
			return 0;
		}
	}
	return fail(err, EINVAL, "--adapter cannot be \"%.40s\"; give one of %s", text, names);
}

json_t *machine_describe_adapter(const struct fabric_options *options)
{
	return json_string(adapter_models[options->machine.adapter].name);
}

int machine_parse_devices(struct fabric_options *options, const char *text, struct error *err)
{
	return parse_amount("devices", text, &options->machine.devices, err);
}

json_t *machine_describe_devices(const struct fabric_options *options)
{
	return json_integer(machine_adapters(&options->machine));
}

int machine_parse_functions(struct fabric_options *options, const char *text, struct error *err)
{
	options->machine.functions = (uint8_t)number_up_to(text, MACHINE_MAX_PORTS - 1);
	if (options->machine.functions || strcmp(text, "0") == 0)
		return 0;
	return fail(err, EINVAL, "--functions cannot be \"%.40s\"; give 0 to %d", text,
		    MACHINE_MAX_PORTS - 1);
}

json_t *machine_describe_functions(const struct fabric_options *options)
{
	return json_integer(options->machine.functions);
}

int machine_parse_ports(struct fabric_options *options, const char *text, struct error *err)
{
	return parse_amount("ports", text, &options->machine.ports, err);
}

json_t *machine_describe_ports(const struct fabric_options *options)
{
	return json_integer(machine_ports(&options->machine));
}

int machine_parse_device_name(struct fabric_options *options, const char *text, struct error *err)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '_' || text[length] == '-')
		length++;
	if (text[length] || length > MACHINE_NAME_MAX || !isalpha((unsigned char)text[0]))
		return fail(err, EINVAL,
			    "--device-name is up to %d letters, digits, dashes and underscores, "
			    "and begins with a letter, as in mlx5_0",
			    MACHINE_NAME_MAX);
	memcpy(options->machine.device_name, text, length + 1);
	return 0;
}

json_t *machine_describe_device_name(const struct fabric_options *options)
{
	return json_string(machine_first_name(&options->machine));
}

int machine_parse_mtu(struct fabric_options *options, const char *text, struct error *err)
{
	for (enum ibv_mtu mtu = IBV_MTU_256; mtu <= IBV_MTU_4096; mtu++)
		if (number_up_to(text, UINT16_MAX) == mtu_bytes(mtu)) {
			options->machine.mtu = mtu;
			return 0;
		}
	return fail(err, EINVAL,
		    "--mtu cannot be \"%.40s\"; give 256, 512, 1024, 2048 or 4096 (Ethernet's "
		    "1500 leaves 1024, and 9000 leaves 4096)",
		    text);
}

json_t *machine_describe_mtu(const struct fabric_options *options)
{
	return json_integer(mtu_bytes(machine_mtu(&options->machine)));
}

typedef int item_parser(struct machine *machine, char *item, struct error *err);

static int parse_list(struct machine *machine, const char *text, item_parser *parse,
		      struct error *err)
{
	char *copy = strdup(text);
	int status = copy ? 0 : fail(err, ENOMEM, "out of memory");

	for (char *rest = copy; rest && !status;)
		status = parse(machine, strsep(&rest, ","), err);
	free(copy);
	return status;
}

static int parse_limit(struct machine *machine, char *item, struct error *err)
{
	const char *name = strsep(&item, "=");
	char names[LIST_MAX] = "";

	for (int which = 0; which < LIMITS; which++) {
		const struct limit *limit = &limit_table[which];

		word_list_add(names, sizeof(names), limit->name);
		if (strcmp(name, limit->name) != 0)
			continue;
		machine->limits.lowered[which] = item ? number_up_to(item, limit->maximum) : 0;
		if (machine->limits.lowered[which])
			return 0;
		return fail(err, EINVAL,
			    "--limit %s cannot be \"%.40s\"; give %s=N, from 1 to the adapter's "
			    "maximum of %" PRIu64,
			    name, item ?: "", name, limit->maximum);
	}
	return fail(err, EINVAL, "--limit knows no \"%.40s\"; give one of %s", name, names);
}

int machine_parse_limits(struct fabric_options *options, const char *text, struct error *err)
{
	return parse_list(&options->machine, text, parse_limit, err);
}

json_t *machine_describe_limits(const struct fabric_options *options)
{
	json_t *lowered = json_object();

	for (int which = 0; which < LIMITS; which++) {
		const uint64_t value = limit_value(&options->machine.limits, which);

		if (value < limit_table[which].maximum)
			json_object_set_new(lowered, limit_table[which].name,
					    json_integer((json_int_t)value));
	}
	return lowered;
}

int machine_parse_vlan(const char *text, uint16_t *vlan, struct error *err)
{
	*vlan = (uint16_t)number_up_to(text, NETDEV_MAX_VLAN);
	return *vlan ? 0
		     : fail(err, EINVAL, "a VLAN cannot be \"%.40s\"; give 1 to %d", text,
			    NETDEV_MAX_VLAN);
}

static int parse_trait(struct machine *machine, char *item, struct error *err)
{
	if (has_prefix(item, "vlan="))
		return machine_parse_vlan(item + strlen("vlan="), &machine->gids.vlan, err);
	if (strcmp(item, "pairs") == 0)
		machine->gids.pairs = true;
	else if (strcmp(item, "ipv6-first") == 0)
		machine->gids.ipv6_first = true;
	else if (strcmp(item, "holes") == 0)
		machine->gids.holes = true;
	else
		return fail(err, EINVAL,
			    "--gids knows no \"%.40s\"; give any of pairs,ipv6-first,holes,vlan=ID",
			    item);
	return 0;
}

int machine_parse_gids(struct fabric_options *options, const char *text, struct error *err)
{
	options->machine.gids = (struct gid_layout){ 0 };
	return parse_list(&options->machine, text, parse_trait, err);
}

json_t *machine_describe_gids(const struct fabric_options *options)
{
	const struct gid_layout *layout = &options->machine.gids;

	return json_pack("{sb sb sb so}", "pairs", layout->pairs, "ipv6_first", layout->ipv6_first,
			 "holes", layout->holes, "vlan",
			 layout->vlan ? json_integer(layout->vlan) : json_null());
}

/* The name of an option that needs RoCE without a wire, or NULL. */
static const char *local_roce_option(const struct machine *machine)
{
	const struct gid_layout *gids = &machine->gids;

	if (machine->devices > 1)
		return "devices";
	if (machine->functions)
		return "functions";
	if (machine->ports > 1)
		return "ports";
	return gids->pairs || gids->ipv6_first || gids->holes || gids->vlan ? "gids" : NULL;
}

static int check_functions(const struct machine *machine, struct error *err)
{
	const struct function last = { machine->functions, machine->functions };
	const uint32_t gids = function_share(last, HCA_GIDS);

	if (machine->functions && !adapter_models[machine->adapter].pci_virtual_device)
		return fail(err, EINVAL,
			    "the %s adapter has no virtual functions; give --adapter hns, or use "
			    "--devices in place of --functions",
			    adapter_models[machine->adapter].name);
	for (int which = 0; which < LIMITS; which++)
		if (functions_divide(which) &&
		    !function_share(last, (uint32_t)limit_value(&machine->limits, which)))
			return fail(
				err, EINVAL,
				"--limit %s is divided among %d functions, and leaves some with "
				"none; raise it, or lower --functions",
				limit_table[which].name, machine->functions + 1);
	if (gid_layout_entries(&machine->gids) > gids)
		return fail(err, EINVAL,
			    "--gids needs %u entries, but a function's share of the table is %u; "
			    "ask for less, or lower --functions",
			    gid_layout_entries(&machine->gids), gids);
	return 0;
}

int machine_options_check(const struct fabric_options *options, struct error *err)
{
	const struct machine *machine = &options->machine;
	const char *option = local_roce_option(machine);

	if (!adapter_models[machine->adapter].has_infiniband &&
	    fabric_options_use_infiniband(options))
		return fail(
			err, EINVAL,
			"--adapter %s is for Ethernet, but the fabric is InfiniBand or Omni-Path; "
			"leave it out, or use a fabric without --topology and --link-layer",
			adapter_models[machine->adapter].name);
	if (machine_devices(machine) * machine_ports(machine) > MACHINE_MAX_PORTS)
		return fail(err, EINVAL,
			    "a node has at most %d ports in all; lower --devices, --functions or "
			    "--ports",
			    MACHINE_MAX_PORTS);
	if (option && wire_address_is_set(&options->wire))
		return fail(err, EINVAL,
			    "--wire is one port with one RoCEv2 address; leave out --%s or --wire",
			    option);
	if (option && fabric_options_use_infiniband(options))
		return fail(
			err, EINVAL,
			"--%s is for RoCE: on InfiniBand the topology gives adapters and ports, "
			"and the manager GIDs; leave it out, or --topology and --link-layer",
			option);
	return check_functions(machine, err);
}
