/* client/option_conflicts.c: refuses options that contradict each other or a running fabric. */
#include "client/options.h"
#include "mgmt/sm/sm.h"
#include "net/eth/eth.h"
#include "proto/opa/headers.h"
#include "providers/adapters.h"

#include <errno.h>
#include <stdlib.h>

/* Returns the name of an option that needs RoCE without a wire, or NULL. */
static const char *local_roce_option(const struct machine *machine)
{
	const struct gid_layout *gids = &machine->gids;

	if (machine->functions)
		return "functions";

	return gids->pairs || gids->ipv6_first || gids->holes || gids->vlan ? "gids" : NULL;
}

static int check_functions(const struct machine *machine, struct error *err)
{
	const struct function last = { machine->functions, machine->functions };
	const uint32_t gids = function_share(last, HCA_GIDS);

	if (machine->functions && !adapters[machine->adapter]->pci_virtual_device)
		return fail(err, EINVAL,
			    "the %s adapter has no virtual functions; give --adapter hns, or use "
			    "--devices in place of --functions",
			    adapters[machine->adapter]->name);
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

static int check_card(const struct fabric_options *options, struct error *err)
{
	const struct adapter *adapter = adapters[options->machine.adapter];

	if (!adapter->card)
		return 0;
	if (fabric_options_link_layer(options)->port.has_wide_lids)
		return fail(err, EINVAL,
			    "--adapter %s is for RoCE and InfiniBand, but the fabric is Omni-Path; "
			    "leave it out, or give --link-layer ib",
			    adapter->name);
	if (machine_ports(&options->machine) > adapter->card->max_ports)
		return fail(err, EINVAL,
			    "a device of the %s adapter has at most %u ports; lower --ports, and "
			    "give --devices for more",
			    adapter->name, adapter->card->max_ports);
	return 0;
}

static int machine_options_check(const struct fabric_options *options, struct error *err)
{
	const struct machine *machine = &options->machine;
	const char *option = local_roce_option(machine);

	if (!adapters[machine->adapter]->has_infiniband &&
	    fabric_options_link_layer(options)->port.has_lids)
		return fail(
			err, EINVAL,
			"--adapter %s is for Ethernet, but the fabric is InfiniBand or Omni-Path; "
			"leave it out, or give --link-layer roce",
			adapters[machine->adapter]->name);
	if (adapters[machine->adapter]->lacks_timing && options->has_timed_programs)
		return fail(err, EINVAL,
			    "--adapter %s cannot be timed, since there is no model of its queues; "
			    "choose another, or leave out --timed",
			    adapters[machine->adapter]->name);
	if (machine_devices(machine, adapters[machine->adapter]) * machine_ports(machine) >
	    MACHINE_MAX_PORTS)
		return fail(err, EINVAL,
			    "a node has at most %d ports in all; lower --devices, --functions or "
			    "--ports",
			    MACHINE_MAX_PORTS);
	if (option && wire_address_is_set(options->wires))
		return fail(err, EINVAL,
			    "--wire gives each port one RoCEv2 address; leave out --%s or --wire",
			    option);
	if (option && fabric_options_link_layer(options)->port.has_lids)
		return fail(err, EINVAL,
			    "--%s is for RoCE: on InfiniBand the manager gives out the GIDs; leave "
			    "it out, or give --link-layer roce",
			    option);
	return check_card(options, err) ?: check_functions(machine, err);
}

static int check_roce(const struct fabric_options *options, struct error *err)
{
	const uint32_t ports =
		machine_adapters(&options->machine) * machine_ports(&options->machine);

	if (ports < MACHINE_MAX_PORTS && wire_address_is_set(&options->wires[ports]))
		return fail(err, EINVAL,
			    "--wire has more addresses than the default node has ports; give "
			    "fewer, or raise --devices or --ports");
	if (fabric_options_link_layer(options)->has_subnet && wire_address_is_set(options->wires))
		return fail(err, EINVAL,
			    "--wire leads to the host's own network, so the fabric can have no "
			    "switches; leave out --wire, or --topology and the options for links");
	if (options->manager == MANAGER_BUILTIN || options->forwarding != FORWARDING_LINEAR)
		return fail(err, EINVAL,
			    "--%s is for InfiniBand; give --link-layer ib, or leave it out",
			    options->manager == MANAGER_BUILTIN ? "sm" : "forwarding");
	return 0;
}

static int check_opa(const struct fabric_options *options, struct error *err)
{
	const struct opa_options *opa = &options->opa;
	const struct link_layer *link_layer = fabric_options_link_layer(options);
	const uint32_t last = opa_header_last_lid(opa->header);

	if (!link_layer->port.has_wide_lids && (opa->header || opa->first_lid))
		return fail(err, EINVAL,
			    "--%s is for Omni-Path; give --link-layer opa, or leave it out",
			    opa->header ? "opa-header" : "first-lid");
	if (opa->first_lid > last)
		return fail(err, EINVAL,
			    "LID %#x does not fit the %s header, whose unicast LIDs end at %#x; "
			    "lower --first-lid, or use --opa-header 16b",
			    opa->first_lid, opa_header_option(opa->header), last);
	if (link_layer->port.has_lids && !link_layer->subnet.has_random_table &&
	    options->forwarding != FORWARDING_LINEAR)
		return fail(err, EINVAL,
			    "Omni-Path switches have no random table; leave out --forwarding");
	if (link_layer->subnet.has_service_channels && options->manager_texts[POLICY_SM_CONFIG][0])
		return fail(err, EINVAL,
			    "--sm-config does not apply to Omni-Path, since OpenSM's settings "
			    "describe InfiniBand's lanes and tables; leave it out");
	if (opa->first_lid >= LID_MULTICAST_FIRST &&
	    options->manager_texts[POLICY_ADAPTIVE_ROUTING][0])
		return fail(err, EINVAL,
			    "switches have port groups only for LIDs below %#x; lower --first-lid, "
			    "or leave out --adaptive-routing",
			    LID_MULTICAST_FIRST);
	return 0;
}

static int check_network(const struct fabric_options *options, struct error *err)
{
	const struct network_options *network = &options->network;
	const bool has_lids = fabric_options_link_layer(options)->port.has_lids;

	if (network->congestion == CONGESTION_DCQCN && has_lids)
		return fail(err, EINVAL,
			    "--cc dcqcn is for RoCE; give --cc ib, or --link-layer roce");
	if (network->congestion == CONGESTION_IB && !has_lids)
		return fail(err, EINVAL,
			    "--cc ib is for InfiniBand and Omni-Path; give --cc dcqcn, or "
			    "--link-layer ib");
	if (wire_address_is_set(options->wires) && (network->link_mbps || network->has_link_delay))
		return fail(err, EINVAL,
			    "--wire uses the host's network, whose speed and delay cannot be set; "
			    "leave out --%s, and use a `cap` or `delay` rule",
			    network->link_mbps ? "link-speed" : "link-delay");
	if (network->link_setting_count && !options->topology[0])
		return fail(err, EINVAL,
			    "line %u of the --network file names a link, but the fabric has no "
			    "topology; add --topology, or give --link-speed and --link-delay",
			    network->link_settings[0].line);
	return 0;
}

static int check_timed(const struct fabric_options *options, struct error *err)
{
	if (options->charges_computation && !options->network.is_timed)
		return fail(err, EINVAL,
			    "--charge-cpu adds processor time to a simulated clock; give --timed "
			    "too, or leave it out");
	if (options->network.is_timed && wire_address_is_set(options->wires))
		return fail(err, EINVAL,
			    "--timed cannot have --wire, since other machines keep real time; put "
			    "all nodes on this fabric, or leave out --timed");
	return 0;
}

/* Returns the name of an option that was given for the built-in manager, or NULL. */
static const char *manager_option_given(const struct fabric_options *options)
{
	for (const struct fabric_option *option = fabric_option_table; option->name; option++) {
		const enum policy_option_id id = policy_option_find(option->name);

		if (id < POLICY_OPTIONS && options->manager_texts[id][0])
			return option->name;
	}
	if (options->opa.first_lid)
		return "first-lid";
	return options->engine ? "engine" : NULL;
}

int fabric_options_check_new(const struct fabric_options *options, struct error *err)
{
	if (check_timed(options, err) || check_opa(options, err) || check_network(options, err))
		return -EINVAL;
	if (manager_option_given(options) && options->topology[0] &&
	    !fabric_options_link_layer(options)->port.has_lids)
		return fail(
			err, EINVAL,
			"--%s is for the subnet manager, but Ethernet's switches find their own "
			"routes; leave it out, or give --link-layer ib",
			manager_option_given(options));
	if (manager_option_given(options) && !fabric_options_use_builtin_manager(options))
		return fail(err, EINVAL,
			    "--%s is for the built-in subnet manager, which needs --topology or "
			    "--link-layer ib, and no --sm none; change those, or leave it out",
			    manager_option_given(options));
	if (machine_options_check(options, err))
		return -EINVAL;
	if (!fabric_options_link_layer(options)->port.has_lids)
		return check_roce(options, err);
	if (wire_address_is_set(options->wires))
		return fail(err, EINVAL,
			    "--wire speaks RoCEv2, which an InfiniBand fabric cannot; leave out "
			    "--wire, or --topology and --link-layer");
	return 0;
}

static bool option_differs(const struct fabric_option *option, const struct fabric_options *a,
			   const struct fabric_options *b)
{
	json_t *first = option->describe(a);
	json_t *second = option->describe(b);
	const bool differs = !json_equal(first, second);

	json_decref(first);
	json_decref(second);
	return differs;
}

int fabric_options_check_running(const struct fabric_options *running, const json_t *given,
				 struct error *err)
{
	struct fabric_options wanted = *running;
	const int status = fabric_options_apply(&wanted, given, err);

	if (status)
		return status;
	/* On a fabric that was given none, a seed serves the rules that come with it. */
	wanted.has_seed = running->has_seed;
	for (const struct fabric_option *option = fabric_option_table; option->name; option++)
		if (option->describe && option_differs(option, running, &wanted))
			return fail(err, EINVAL,
				    "--%s contradicts the running fabric, which was started %s; "
				    "leave the option out, choose another fabric with --fabric or "
				    "--private, or end this one with `verbfab down`",
				    option->name,
				    option->argument ? "with another value" : "without it");
	return 0;
}

int node_options_apply(const struct fabric *fabric, struct machine *machine, const json_t *given,
		       struct error *err)
{
	struct fabric_options wanted = fabric->options;

	wanted.machine = *machine;
	if (fabric_options_apply(&wanted, given, err))
		return -EINVAL;
	/* The fabric's virtual functions are those of the fabric's adapter. */
	if (wanted.machine.adapter != machine->adapter) {
		wanted.machine.functions = 0;
		fabric_options_apply(&wanted, given, NULL);
	}
	/* The wire belongs to the default node, which has the fabric's own options. */
	memset(wanted.wires, 0, sizeof(wanted.wires));
	*machine = wanted.machine;
	return machine_options_check(&wanted, err);
}

int node_options_check_running(const struct node *node, const json_t *given, struct error *err)
{
	struct fabric_options has = { .machine = node->machine }, wanted = has;

	if (fabric_options_apply(&wanted, given, err))
		return -EINVAL;
	for (const struct fabric_option *option = fabric_option_table; option->name; option++) {
		if (!fabric_option_is_of_node(option->name) ||
		    !option_differs(option, &has, &wanted))
			continue;

		json_t *value = option->describe(&has);
		char *text = json_dumps(value, JSON_ENCODE_ANY);

		fail(err, EINVAL, "--%s contradicts node %s, which already has the %s %s; leave the option out, or name a new node", option->name, node->name, option->name, json_string_value(value) ?: text ?: "");
		free(text);
		json_decref(value);
		return -EINVAL;
	}
	return 0;
}
