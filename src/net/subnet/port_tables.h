/* net/subnet/port_tables.h: a port's GUIDs, P_Keys, SL-to-VL maps and VL arbitration.
 * Blocks are those of the SMPs, in host order. The writers return 0, -EINVAL for a block that the
 * port does not have, or -ENOMEM, and call subnet_port_changed; the readers return false for such
 * a block. Writing the defaults takes no memory. */
#pragma once

#include "net/subnet/subnet.h"

#define GUID_CAPACITY HCA_GIDS
#define GUID_BLOCK 8
#define END_PORT_PKEYS HCA_PKEYS
#define SWITCH_PORT_PKEYS 32 /* PartitionEnforcementCap */
#define PKEY_BLOCK 32
#define SERVICE_LEVELS 16
#define ARBITRATION_CAPACITY 8 /* of each priority */

enum arbitration_priority {
	ARBITRATION_LOW,
	ARBITRATION_HIGH,
	ARBITRATION_PRIORITIES,
};

struct arbitration_entry {
	uint8_t vl;
	uint8_t weight; /* in units of 64 bytes */
};

/* End ports only. GUID 0 is the port's own, and cannot be written. */
bool port_read_guids(const struct subnet_port *port, uint32_t block, uint64_t guids[GUID_BLOCK]);
int port_write_guids(struct subnet_port *port, uint32_t block, const uint64_t guids[GUID_BLOCK]);
/* 0 for an empty entry, and beyond the table. */
uint64_t subnet_port_guid(const struct subnet_port *port, uint32_t index);
/* As programs see it: on Omni-Path, one entry holds the LID. All zero for an empty one. */
union ibv_gid subnet_port_gid(const struct subnet_port *port, uint32_t index);

bool port_read_pkeys(const struct subnet_port *port, uint32_t block, uint16_t pkeys[PKEY_BLOCK]);
int port_write_pkeys(struct subnet_port *port, uint32_t block, const uint16_t pkeys[PKEY_BLOCK]);
/* No entry from this index on is in use. */
uint32_t subnet_port_pkey_end(const struct subnet_port *port);
/* 0 beyond the table. */
uint16_t subnet_port_pkey(const struct subnet_port *port, uint32_t index);
/* The index of a P_Key that matches, a full member's if there is one, or -ENOENT. */
int subnet_port_pkey_match(const struct subnet_port *port, uint16_t pkey);
/* For a switch that enforces partitions: may a packet with this P_Key pass the port? */
bool subnet_port_admits(const struct subnet_port *port, uint16_t pkey, bool inbound);

/* A map has four bits for each SL, with SL 0 at the top: the attribute, read as one big-endian
 * number. `in_port` is one of the switch's ports, and is ignored on other nodes. */
uint64_t port_sl_to_vl(const struct subnet_port *out, uint8_t in_port);
int port_write_sl_to_vl(struct subnet_port *out, uint8_t in_port, uint64_t map);

/* ARBITRATION_CAPACITY entries, valid until the next write. */
const struct arbitration_entry *port_arbitration(const struct subnet_port *port,
						 enum arbitration_priority priority);
int port_write_arbitration(struct subnet_port *port, enum arbitration_priority priority,
			   const struct arbitration_entry entries[ARBITRATION_CAPACITY]);
