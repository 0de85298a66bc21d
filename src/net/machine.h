/* net/machine.h: what each node of a fabric is fitted with. All zero is the default. */
#pragma once

#include "core/function.h"
#include "providers/model.h"

#define MACHINE_MAX_PORTS 16 /* over all devices */
#define MACHINE_NAME_MAX 32

struct gid_layout {
	bool pairs;	 /* a RoCE v1 entry before each v2 entry */
	bool ipv6_first; /* a routable IPv6 address before the IPv4 one */
	bool holes;
	uint16_t vlan; /* 0 for none */
};

struct machine {
	enum adapter_kind adapter;
	uint8_t devices, ports;
	uint8_t functions; /* virtual ones, of each adapter that can have them */
	char device_name[MACHINE_NAME_MAX + 1]; /* of the first */
	enum ibv_mtu mtu;
	struct limits limits;
	struct gid_layout gids;
};

static inline uint32_t machine_adapters(const struct machine *machine)
{
	return machine->devices ?: 1;
}

/* Each physical function is followed by its virtual ones. */
static inline struct function machine_function(const struct machine *machine, uint32_t index)
{
	const uint8_t count =
		adapter_models[machine->adapter].pci_virtual_device ? machine->functions : 0;

	return (struct function){ (uint8_t)(index % (count + 1U)), count };
}

static inline uint32_t machine_devices(const struct machine *machine)
{
	return machine_adapters(machine) * (machine_function(machine, 0).virtual_count + 1U);
}

static inline uint8_t machine_ports(const struct machine *machine)
{
	return machine->ports ?: 1;
}

static inline enum ibv_mtu machine_mtu(const struct machine *machine)
{
	return machine->mtu ?: IBV_MTU_4096;
}

static inline const char *machine_first_name(const struct machine *machine)
{
	return machine->device_name[0] ? machine->device_name
				       : adapter_models[machine->adapter].device_name;
}

/* Those that were given, made to suit the adapter. */
struct limits machine_limits(const struct machine *machine);

/* Counts up the number that ends the first device's name. */
void machine_name_device(const struct machine *machine, uint32_t index,
			 char name[IBV_SYSFS_NAME_MAX]);
