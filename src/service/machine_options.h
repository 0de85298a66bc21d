/* service/machine_options.h: the fabric options that say what each node is fitted with. */
#pragma once

#include "net/fabric.h"

#include <jansson.h>

#define ADAPTER_OPTION "adapter"
#define FUNCTIONS_OPTION "functions"

#define MACHINE_OPTION_ROWS(ROW)                                                                   \
	ROW(adapter, ADAPTER_OPTION, "KIND",                                                       \
	    "rxe, hns or usnic; with --node, for that node alone")                                 \
	ROW(devices, "devices", "N", "adapters in each node")                                      \
	ROW(functions, FUNCTIONS_OPTION, "N", "virtual functions of each hns adapter")             \
	ROW(ports, "ports", "N", "ports on each adapter")                                          \
	ROW(device_name, "device-name", "NAME", "the first adapter's name, such as mlx5_0")        \
	ROW(mtu, "mtu", "BYTES", "the ports' active MTU, from 256 to 4096")                        \
	ROW(limits, "limit", "NAME=N", "lower a limit, as in max_qp=64; may be repeated")          \
	ROW(gids, "gids", "LAYOUT", "GID tables with any of pairs,ipv6-first,holes,vlan=ID")

#define MACHINE_DECLARE(key, name, argument, help)                                                 \
	int machine_parse_##key(struct fabric_options *options, const char *text,                  \
				struct error *err);                                                \
	json_t *machine_describe_##key(const struct fabric_options *options);
#define MACHINE_ROW(key, name, argument, help)                                                     \
	{ name, argument, help, #key, machine_parse_##key, machine_describe_##key },

MACHINE_OPTION_ROWS(MACHINE_DECLARE)

/* Fails if they do not fit each other, the link layer or the wire. */
int machine_options_check(const struct fabric_options *options, struct error *err);

/* Returns 0 or -EINVAL. */
int machine_parse_vlan(const char *text, uint16_t *vlan, struct error *err);
