#include "client/options.h"

#include "base/numbers.h"
#include "client/control_values.h"
#include "client/network_file.h"
#include "fault/rule.h"
#include "mgmt/sm/sm.h"
#include "net/eth/eth.h"
#include "providers/adapters.h"
#include "routing/routing.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIST_MAX 400

/* Returns 0 unless the text is a number from 1 to `most`. */
static uint64_t number_up_to(const char *text, uint64_t most)
{
	uint64_t number = 0;

	return parse_whole(text, 1, most, &number) ? number : 0;
}

static int parse_amount(const char *option, const char *text, uint8_t *amount, struct error *err)
{
	*amount = (uint8_t)number_up_to(text, MACHINE_MAX_PORTS);
	return *amount ? 0
		       : fail(err, EINVAL, "--%s cannot be \"%.40s\"; give 1 to %d", option, text,
			      MACHINE_MAX_PORTS);
}

static int parse_adapter(struct fabric_options *options, const char *text, struct error *err)
{
	char names[LIST_MAX] = "";

	for (uint32_t kind = 0; kind < ADAPTER_KINDS; kind++) {

		word_list_add(names, sizeof(names), adapters[kind]->name);
		if (strcmp(text, adapters[kind]->name) == 0) {
			options->machine.adapter = kind;
			return 0;
		}
	}
	return fail(err, EINVAL, "--adapter cannot be \"%.40s\"; give one of %s", text, names);
}

static json_t *describe_adapter(const struct fabric_options *options)
{
	return json_string(adapters[options->machine.adapter]->name);
}

static int parse_devices(struct fabric_options *options, const char *text, struct error *err)
{
	return parse_amount("devices", text, &options->machine.devices, err);
}

static json_t *describe_devices(const struct fabric_options *options)
{
	return json_integer(machine_adapters(&options->machine));
}

static int parse_functions(struct fabric_options *options, const char *text, struct error *err)
{
	options->machine.functions = (uint8_t)number_up_to(text, MACHINE_MAX_PORTS - 1);
	if (options->machine.functions || strcmp(text, "0") == 0)
		return 0;
	return fail(err, EINVAL, "--functions cannot be \"%.40s\"; give 0 to %d", text,
		    MACHINE_MAX_PORTS - 1);
}

static json_t *describe_functions(const struct fabric_options *options)
{
	return json_integer(options->machine.functions);
}

static int parse_ports(struct fabric_options *options, const char *text, struct error *err)
{
	return parse_amount("ports", text, &options->machine.ports, err);
}

static json_t *describe_ports(const struct fabric_options *options)
{
	return json_integer(machine_ports(&options->machine));
}

static int parse_device_name(struct fabric_options *options, const char *text, struct error *err)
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

static json_t *describe_device_name(const struct fabric_options *options)
{
	return json_string(
		machine_first_name(&options->machine, adapters[options->machine.adapter]));
}

static int parse_mtu(struct fabric_options *options, const char *text, struct error *err)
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

static json_t *describe_mtu(const struct fabric_options *options)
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

static int parse_limits(struct fabric_options *options, const char *text, struct error *err)
{
	return parse_list(&options->machine, text, parse_limit, err);
}

static json_t *describe_limits(const struct fabric_options *options)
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

static int parse_gids(struct fabric_options *options, const char *text, struct error *err)
{
	options->machine.gids = (struct gid_layout){ 0 };
	return parse_list(&options->machine, text, parse_trait, err);
}

static json_t *describe_gids(const struct fabric_options *options)
{
	const struct gid_layout layout =
		machine_gids(&options->machine, adapters[options->machine.adapter]);

	return json_pack("{sb sb sb so}", "pairs", layout.pairs, "ipv6_first", layout.ipv6_first,
			 "holes", layout.holes, "vlan",
			 layout.vlan ? json_integer(layout.vlan) : json_null());
}

static int parse_share_memory(struct fabric_options *options, const char *text UNUSED,
			      struct error *err UNUSED)
{
	options->share_memory = true;
	return 0;
}

static json_t *describe_share_memory(const struct fabric_options *options)
{
	return json_boolean(options->share_memory);
}

static int parse_timed(struct fabric_options *options, const char *text UNUSED,
		       struct error *err UNUSED)
{
	options->network.is_timed = options->has_timed_programs = true;
	return 0;
}

static json_t *describe_timed(const struct fabric_options *options)
{
	return json_boolean(options->network.is_timed);
}

static int parse_charge_cpu(struct fabric_options *options, const char *text UNUSED,
			    struct error *err UNUSED)
{
	options->charges_computation = true;
	return 0;
}

static json_t *describe_charge_cpu(const struct fabric_options *options)
{
	return json_boolean(options->charges_computation);
}

/* Returns the index of `text` among `names`, of which the first may be NULL; or -EINVAL. */
static int choose(const char *option, const char *const *names, int count, const char *text,
		  struct error *err)
{
	char others[64] = "";

	for (int i = !names[0]; i < count; i++) {
		const size_t used = strlen(others);

		if (strcmp(text, names[i]) == 0)
			return i;
		if (i < count - 1)
			(void)snprintf(others + used, sizeof(others) - used, "%s%s",
				       used ? ", " : "", names[i]);
	}
	return fail(err, EINVAL, "--%s cannot be \"%.100s\"; give %s or %s", option, text, others,
		    names[count - 1]);
}

static const char *const path_names[] = {
	[PATH_DIRECT] = "direct", [PATH_PACKET] = "packet", [PATH_SERVICE] = "service"
};

static int parse_path(struct fabric_options *options, const char *text, struct error *err)
{
	const int chosen = choose("path", path_names, ARRAY_SIZE(path_names), text, err);

	options->path = (enum data_path)MAX(chosen, 0);
	return MIN(chosen, 0);
}

static json_t *describe_path(const struct fabric_options *options)
{
	return json_string(path_names[options->path]);
}

static int parse_wire(struct fabric_options *options, const char *text, struct error *err)
{
	char *copy = strdup(text), *rest = copy;
	int status = copy ? 0 : fail(err, ENOMEM, "out of memory");

	memset(options->wires, 0, sizeof(options->wires));
	for (size_t rail = 0; rest && !status; rail++)
		status = rail < MACHINE_MAX_PORTS ? wire_address_parse(&options->wires[rail],
								       strsep(&rest, ","), err)
						  : fail(err, EINVAL,
							 "--wire takes an address for each of at "
							 "most %d ports; give fewer",
							 MACHINE_MAX_PORTS);
	free(copy);
	return status;
}

static json_t *describe_wire(const struct fabric_options *options)
{
	char text[WIRE_ADDRESS_TEXT_SIZE], list[MACHINE_MAX_PORTS * WIRE_ADDRESS_TEXT_SIZE] = "";

	for (size_t rail = 0, used = 0;
	     rail < MACHINE_MAX_PORTS && wire_address_is_set(&options->wires[rail]); rail++)
		used += (size_t)snprintf(list + used, sizeof(list) - used, "%s%s", rail ? "," : "",
					 wire_address_format(&options->wires[rail], text));
	return *list ? json_string(list) : json_null();
}

/* Rules change while a fabric runs, so service/control/fault_requests.c keeps them. */
static int parse_fault(struct fabric_options *options UNUSED, const char *text, struct error *err)
{
	struct rule rule;

	return rule_parse(text, &rule, err);
}

static int parse_seed(struct fabric_options *options, const char *text, struct error *err)
{
	options->has_seed = true;
	return value_parse_seed(text, &options->seed, err);
}

static json_t *describe_seed(const struct fabric_options *options)
{
	return options->has_seed ? json_integer((json_int_t)options->seed) : json_null();
}

static int parse_topology(struct fabric_options *options, const char *text, struct error *err)
{
	if (strlen(text) >= sizeof(options->topology))
		return fail(err, EINVAL, "the path of --topology is too long; give a shorter one");
	(void)snprintf(options->topology, sizeof(options->topology), "%s", text);
	options->has_ethernet_topology = topology_source_is_ethernet(text);
	return 0;
}

static json_t *describe_topology(const struct fabric_options *options)
{
	return options->topology[0] ? describe_text(options->topology) : json_null();
}

bool fabric_options_use_builtin_manager(const struct fabric_options *options)
{
	return options->manager == MANAGER_BUILTIN ||
	       (options->manager == MANAGER_DEFAULT &&
		fabric_options_link_layer(options)->port.has_lids);
}

static int parse_link_layer(struct fabric_options *options, const char *text, struct error *err)
{
	const char *names[ARRAY_SIZE(link_layers)];

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		names[i] = link_layers[i]->name;

	const int chosen = choose("link-layer", names, ARRAY_SIZE(names), text, err);

	options->link_layer = chosen < 0 ? NULL : link_layers[chosen];
	return MIN(chosen, 0);
}

static json_t *describe_link_layer(const struct fabric_options *options)
{
	return json_string(fabric_options_link_layer(options)->name);
}

static int parse_link_speed(struct fabric_options *options, const char *text, struct error *err)
{
	struct link_spec spec = { 0 };
	struct error cause;

	if (link_spec_parse_speed(&spec, text, &cause))
		return fail(err, EINVAL, "--link-speed cannot be \"%.40s\"; %s", text, cause.text);
	options->network.link_mbps = spec.mbps;
	return 0;
}

static json_t *describe_link_speed(const struct fabric_options *options)
{
	return options->network.link_mbps ? json_integer(options->network.link_mbps) : json_null();
}

static int parse_link_delay(struct fabric_options *options, const char *text, struct error *err)
{
	struct link_spec spec = { 0 };
	struct error cause;

	if (link_spec_parse_delay(&spec, text, &cause))
		return fail(err, EINVAL, "--link-delay cannot be \"%.40s\"; %s", text, cause.text);
	options->network.has_link_delay = true;
	options->network.link_delay_ps = spec.delay_ps;
	return 0;
}

static json_t *describe_link_delay(const struct fabric_options *options)
{
	return options->network.has_link_delay
		       ? json_real((double)options->network.link_delay_ps / PS_PER_NS)
		       : json_null();
}

static const char *const congestion_names[] = {
	[CONGESTION_NONE] = "none", [CONGESTION_DCQCN] = "dcqcn", [CONGESTION_IB] = "ib"
};

static int parse_congestion(struct fabric_options *options, const char *text, struct error *err)
{
	const int chosen = choose("cc", congestion_names, ARRAY_SIZE(congestion_names), text, err);

	options->network.congestion = (enum congestion_control)MAX(chosen, 0);
	return MIN(chosen, 0);
}

static json_t *describe_congestion(const struct fabric_options *options)
{
	return json_pack("s?", congestion_names[options->network.congestion]);
}

static int parse_network(struct fabric_options *options, const char *text, struct error *err)
{
	return network_file_read(&options->network, text, err);
}

static json_t *describe_network(const struct fabric_options *options)
{
	return network_file_describe(&options->network);
}

static const char *const opa_header_names[] = { [OPA_HEADER_8B] = "8b",
						[OPA_HEADER_9B] = "9b",
						[OPA_HEADER_10B] = "10b",
						[OPA_HEADER_16B] = "16b" };

const char *opa_header_option(enum opa_header header)
{
	return opa_header_names[header];
}

static int parse_opa_header(struct fabric_options *options, const char *text, struct error *err)
{
	const int chosen =
		choose("opa-header", opa_header_names, ARRAY_SIZE(opa_header_names), text, err);

	options->opa.header = (enum opa_header)MAX(chosen, 0);
	return MIN(chosen, 0);
}

static json_t *describe_opa_header(const struct fabric_options *options)
{
	return options->opa.header ? json_string(opa_header_names[options->opa.header])
				   : json_null();
}

static int parse_first_lid(struct fabric_options *options, const char *text, struct error *err)
{
	const uint32_t last = opa_header_last_lid(OPA_HEADER_16B);
	const uint64_t lid = number_up_to(text, last);

	if (!lid)
		return fail(err, EINVAL,
			    "--first-lid cannot be \"%.100s\"; give a unicast LID of 24 bits, from "
			    "1 to %#x",
			    text, last);
	options->opa.first_lid = (uint32_t)lid;
	return 0;
}

static json_t *describe_first_lid(const struct fabric_options *options)
{
	return fabric_options_link_layer(options)->port.has_wide_lids || options->opa.first_lid
		       ? json_integer(options->opa.first_lid ?: 1)
		       : json_null();
}

static const char *const manager_names[] = {
	[MANAGER_BUILTIN] = "builtin", [MANAGER_NONE] = "none"
};

static int parse_manager(struct fabric_options *options, const char *text, struct error *err)
{
	const int chosen = choose("sm", manager_names, ARRAY_SIZE(manager_names), text, err);

	options->manager = (enum manager)MAX(chosen, 0);
	return MIN(chosen, 0);
}

static json_t *describe_manager(const struct fabric_options *options)
{
	return json_string(
		manager_names[fabric_options_use_builtin_manager(options) ? MANAGER_BUILTIN
									  : MANAGER_NONE]);
}

static const char *const forwarding_names[] = {
	[FORWARDING_LINEAR] = "linear", [FORWARDING_RANDOM] = "random"
};

static int parse_forwarding(struct fabric_options *options, const char *text, struct error *err)
{
	const int chosen =
		choose("forwarding", forwarding_names, ARRAY_SIZE(forwarding_names), text, err);

	options->forwarding = (enum forwarding)MAX(chosen, 0);
	return MIN(chosen, 0);
}

static json_t *describe_forwarding(const struct fabric_options *options)
{
	return json_string(forwarding_names[options->forwarding]);
}

static int parse_engine(struct fabric_options *options, const char *text, struct error *err)
{
	const struct engine *engine = engine_find(text, err);

	options->engine = engine && engine != engine_find(NULL, NULL) ? engine->name : NULL;
	return engine ? 0 : -EINVAL;
}

static json_t *describe_engine(const struct fabric_options *options)
{
	return json_string(engine_find(options->engine, NULL)->name);
}

static_assert(MANAGER_OPTIONS == POLICY_OPTIONS, "a fabric keeps each of the manager's options");

/* Keeps an option's text unparsed, since the subnet manager parses it. */
static int keep_for_manager(char kept[PATH_MAX], const char *option, const char *text,
			    struct error *err)
{
	if (!*text || strlen(text) >= PATH_MAX)
		return fail(err, EINVAL, "the value of --%s is empty or too long; give another",
			    option);
	(void)snprintf(kept, PATH_MAX, "%s", text);
	return 0;
}

/* Numbers are spelled one way, so that equal ones do not contradict each other. */
static json_t *describe_for_manager(enum policy_option_id id, const char *argument,
				    const char *text)
{
	if (!argument)
		return json_boolean(*text);
	if (!*text)
		return json_null();
	if (policy_option_is_file(id))
		return describe_text(text);

	const unsigned long long number = strtoull(text, NULL, 0);

	return strcmp(argument, "KEY") == 0 ? json_sprintf("0x%016llx", number)
					    : json_integer((json_int_t)number);
}

#define MANAGER_FUNCTIONS(id, name, argument, key, help)                                           \
	static int parse_##id(struct fabric_options *options, const char *text, struct error *err) \
	{                                                                                          \
		return keep_for_manager(options->manager_texts[id], name,                          \
					(argument) == NULL ? "on" : text, err);                    \
	}                                                                                          \
	static json_t *describe_##id(const struct fabric_options *options)                         \
	{                                                                                          \
		return describe_for_manager(id, argument, options->manager_texts[id]);             \
	}
#define MANAGER_ROW(id, name, argument, key, help)                                                 \
	{ name, argument, help, key, parse_##id, describe_##id },

POLICY_OPTION_ROWS(MANAGER_FUNCTIONS)

const struct fabric_option fabric_option_table[] = {
	{ TOPOLOGY_OPTION, "FILE",
	  "have these switches and cables: a file, or a shape such as ring:4", "topology",
	  parse_topology, describe_topology },
	{ "link-layer", "KIND", "roce, ib (InfiniBand) or opa (Omni-Path)", "link_layer",
	  parse_link_layer, describe_link_layer },
	{ "link-speed", "RATE", "the rate of every link, such as 100Gbit", "link_speed_mbps",
	  parse_link_speed, describe_link_speed },
	{ "link-delay", "TIME", "the delay of every cable, such as 1us", "link_delay_ns",
	  parse_link_delay, describe_link_delay },
	{ "cc", "KIND", "congestion control: none, dcqcn or ib", "cc", parse_congestion,
	  describe_congestion },
	{ NETWORK_OPTION, "FILE", "buffers, thresholds, profiles and single links, from this file",
	  "network", parse_network, describe_network },
	{ "opa-header", "KIND", "force one Omni-Path header: 8b, 9b, 10b or 16b", "opa_header",
	  parse_opa_header, describe_opa_header },
	{ "first-lid", "LID", "where the manager starts to give out Omni-Path LIDs", "first_lid",
	  parse_first_lid, describe_first_lid },
	{ "sm", "WHICH", "the subnet manager: builtin, or none to run your own", "sm",
	  parse_manager, describe_manager },
	{ "engine", "NAME", "how the manager routes: " ENGINE_NAMES, "engine", parse_engine,
	  describe_engine },
	{ "forwarding", "TABLE", "the switches' unicast table: linear or random", "forwarding",
	  parse_forwarding, describe_forwarding },
	{ "timed", NULL, "give programs the simulated network's time", "timed", parse_timed,
	  describe_timed },
	{ "charge-cpu", NULL, "with --timed, count programs' processor time too", "charge_cpu",
	  parse_charge_cpu, describe_charge_cpu },
	{ "share-memory", NULL, "move registered pages into shared memory, for speed",
	  "share_memory", parse_share_memory, describe_share_memory },
	{ "path", "PATH", "direct; packet for real packets; or service, which sends those itself",
	  "path", parse_path, describe_path },
	{ "wire", "ADDRESS", "speak RoCEv2 to other machines from this address", "wire", parse_wire,
	  describe_wire },
	{ FAULT_OPTION, "RULE",
	  "break something, as in 'drop rate=2%'; may be repeated, or come later", NULL,
	  parse_fault, NULL },
	{ "seed", "N", "fix the choices that ECMP, fault rules and --chaos make", "seed",
	  parse_seed, describe_seed },
	{ "adapter", "KIND", ADAPTER_NAMES "; with --node, for that node alone", "adapter",
	  parse_adapter, describe_adapter },
	{ "devices", "N", "adapters in each node", "devices", parse_devices, describe_devices },
	{ "functions", "N", "virtual functions of each hns adapter", "functions", parse_functions,
	  describe_functions },
	{ "ports", "N", "ports on each adapter", "ports", parse_ports, describe_ports },
	{ "device-name", "NAME", "the first adapter's name, such as mlx5_0", "device_name",
	  parse_device_name, describe_device_name },
	{ "mtu", "BYTES", "the ports' active MTU, from 256 to 4096", "mtu", parse_mtu,
	  describe_mtu },
	{ "limit", "NAME=N", "lower a limit, as in max_qp=64; may be repeated", "limits",
	  parse_limits, describe_limits },
	{ "gids", "LAYOUT", "GID tables with any of pairs,ipv6-first,holes,vlan=ID", "gids",
	  parse_gids, describe_gids },
	POLICY_OPTION_ROWS(MANAGER_ROW){ 0 },
};

const struct fabric_option *fabric_option_find(const char *name)
{
	for (const struct fabric_option *option = fabric_option_table; option->name; option++)
		if (strcmp(option->name, name) == 0)
			return option;
	return NULL;
}

bool fabric_option_is_of_node(const char *name)
{
	static const char *const names[] = { "adapter",	    "devices", "functions", "ports",
					     "device-name", "mtu",     "limit",	    "gids" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		if (strcmp(name, names[i]) == 0)
			return true;
	return false;
}

int fabric_options_apply(struct fabric_options *options, const json_t *given, struct error *err)
{
	for (size_t i = 0; i < json_array_size(given); i++) {
		const char *name, *text;

		if (json_unpack(json_array_get(given, i), "[ss]", &name, &text))
			return fail(err, EPROTO, "a fabric option must be a name and a text");

		const struct fabric_option *option = fabric_option_find(name);

		if (!option)
			return fail(err, EINVAL, "--%s is not a fabric option", name);

		const int status = option->parse(options, text, err);

		if (status)
			return status;
	}
	return 0;
}

json_t *fabric_options_describe(const struct fabric_options *options)
{
	json_t *description = json_object();

	for (const struct fabric_option *option = fabric_option_table; option->name; option++)
		if (option->describe)
			json_object_set_new(description, option->key, option->describe(options));
	return description;
}
