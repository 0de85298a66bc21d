/* proto/mad/sa_subnet.h: the administrator's records of nodes, ports, cables and tables.
 * Each starts with the LID of the port or switch that it describes. */
#pragma once

#include "proto/mad/sa.h"

/* Where the attribute of subnet management lies in the first four. */
#define SA_INNER_OFFSET 4
/* Where the block lies in the record of a table. */
#define SA_TABLE_OFFSET 8

/* IBA 15.2.5.2. NodeInfo and the description follow. */
#define SA_NODE_SIZE 108
#define SA_NODE_FIELDS(X)                                                                          \
	X(SA_NODE_LID, 0, 0, 16, DECIMAL)                                                          \
	X(SA_NODE_RESERVED, 2, 0, 16, DECIMAL)
DEFINE_RECORD(SA_NODE, SA_NODE_SIZE);

/* IBA 15.2.5.3. PortInfo follows. */
#define SA_PORT_SIZE 68
#define SA_PORT_FIELDS(X)                                                                          \
	X(SA_PORT_LID, 0, 0, 16, DECIMAL)                                                          \
	X(SA_PORT_NUMBER, 2, 0, 8, DECIMAL)                                                        \
	X(SA_PORT_OPTIONS, 3, 0, 8, HEX)
DEFINE_RECORD(SA_PORT, SA_PORT_SIZE);

/* IBA 15.2.5.5. SwitchInfo follows. */
#define SA_SWITCH_SIZE 24
#define SA_SWITCH_FIELDS(X)                                                                        \
	X(SA_SWITCH_LID, 0, 0, 16, DECIMAL)                                                        \
	X(SA_SWITCH_RESERVED, 2, 0, 16, DECIMAL)
DEFINE_RECORD(SA_SWITCH, SA_SWITCH_SIZE);

/* IBA 15.2.5.10. SMInfo follows. */
#define SA_MANAGER_SIZE 25
#define SA_MANAGER_FIELDS(X)                                                                       \
	X(SA_MANAGER_LID, 0, 0, 16, DECIMAL)                                                       \
	X(SA_MANAGER_RESERVED, 2, 0, 16, DECIMAL)
DEFINE_RECORD(SA_MANAGER, SA_MANAGER_SIZE);

/* IBA 15.2.5.13 */
#define SA_LINK_SIZE 6
#define SA_LINK_FIELDS(X)                                                                          \
	X(SA_LINK_FROM_LID, 0, 0, 16, DECIMAL)                                                     \
	X(SA_LINK_FROM_PORT, 2, 0, 8, DECIMAL)                                                     \
	X(SA_LINK_TO_PORT, 3, 0, 8, DECIMAL)                                                       \
	X(SA_LINK_TO_LID, 4, 0, 16, DECIMAL)
DEFINE_RECORD(SA_LINK, SA_LINK_SIZE);

/* IBA 15.2.5.4 */
#define SA_SL_TO_VL_SIZE 16
#define SA_SL_TO_VL_FIELDS(X)                                                                      \
	X(SA_SL_TO_VL_LID, 0, 0, 16, DECIMAL)                                                      \
	X(SA_SL_TO_VL_INPUT_PORT, 2, 0, 8, DECIMAL)                                                \
	X(SA_SL_TO_VL_OUTPUT_PORT, 3, 0, 8, DECIMAL)                                               \
	X(SA_SL_TO_VL_RESERVED, 4, 0, 32, DECIMAL)                                                 \
	X(SA_SL_TO_VL_DATA, 8, 0, 64, BYTES)
DEFINE_RECORD(SA_SL_TO_VL, SA_SL_TO_VL_SIZE);

/* IBA 15.2.5.6 and 15.2.5.7: a block of a linear or a random table. */
#define SA_UNICAST_SIZE 72
#define SA_UNICAST_FIELDS(X)                                                                       \
	X(SA_UNICAST_LID, 0, 0, 16, DECIMAL)                                                       \
	X(SA_UNICAST_BLOCK, 2, 0, 16, DECIMAL)                                                     \
	X(SA_UNICAST_RESERVED, 4, 0, 32, DECIMAL)                                                  \
	X(SA_UNICAST_DATA, 8, 0, 512, BYTES)
DEFINE_RECORD(SA_UNICAST, SA_UNICAST_SIZE);

/* IBA 15.2.5.8 */
#define SA_MULTICAST_SIZE 72
#define SA_MULTICAST_FIELDS(X)                                                                     \
	X(SA_MULTICAST_LID, 0, 0, 16, DECIMAL)                                                     \
	X(SA_MULTICAST_POSITION, 2, 0, 4, DECIMAL)                                                 \
	X(SA_MULTICAST_RESERVED, 2, 4, 3, DECIMAL)                                                 \
	X(SA_MULTICAST_BLOCK, 2, 7, 9, DECIMAL)                                                    \
	X(SA_MULTICAST_RESERVED2, 4, 0, 32, DECIMAL)                                               \
	X(SA_MULTICAST_DATA, 8, 0, 512, BYTES)
DEFINE_RECORD(SA_MULTICAST, SA_MULTICAST_SIZE);

/* IBA 15.2.5.9 */
#define SA_ARBITRATION_SIZE 72
#define SA_ARBITRATION_FIELDS(X)                                                                   \
	X(SA_ARBITRATION_LID, 0, 0, 16, DECIMAL)                                                   \
	X(SA_ARBITRATION_PORT, 2, 0, 8, DECIMAL)                                                   \
	X(SA_ARBITRATION_BLOCK, 3, 0, 8, DECIMAL)                                                  \
	X(SA_ARBITRATION_RESERVED, 4, 0, 32, DECIMAL)                                              \
	X(SA_ARBITRATION_DATA, 8, 0, 512, BYTES)
DEFINE_RECORD(SA_ARBITRATION, SA_ARBITRATION_SIZE);

/* IBA 15.2.5.11 */
#define SA_PKEYS_SIZE 72
#define SA_PKEYS_FIELDS(X)                                                                         \
	X(SA_PKEYS_LID, 0, 0, 16, DECIMAL)                                                         \
	X(SA_PKEYS_BLOCK, 2, 0, 16, DECIMAL)                                                       \
	X(SA_PKEYS_PORT, 4, 0, 8, DECIMAL)                                                         \
	X(SA_PKEYS_RESERVED, 5, 0, 24, DECIMAL)                                                    \
	X(SA_PKEYS_DATA, 8, 0, 512, BYTES)
DEFINE_RECORD(SA_PKEYS, SA_PKEYS_SIZE);

/* IBA 15.2.5.18 */
#define SA_GUIDS_SIZE 72
#define SA_GUIDS_FIELDS(X)                                                                         \
	X(SA_GUIDS_LID, 0, 0, 16, DECIMAL)                                                         \
	X(SA_GUIDS_BLOCK, 2, 0, 8, DECIMAL)                                                        \
	X(SA_GUIDS_RESERVED, 3, 0, 8, DECIMAL)                                                     \
	X(SA_GUIDS_RESERVED2, 4, 0, 32, DECIMAL)                                                   \
	X(SA_GUIDS_GUID0, 8, 0, 64, HEX)                                                           \
	X(SA_GUIDS_GUID1, 16, 0, 64, HEX)                                                          \
	X(SA_GUIDS_GUID2, 24, 0, 64, HEX)                                                          \
	X(SA_GUIDS_GUID3, 32, 0, 64, HEX)                                                          \
	X(SA_GUIDS_GUID4, 40, 0, 64, HEX)                                                          \
	X(SA_GUIDS_GUID5, 48, 0, 64, HEX)                                                          \
	X(SA_GUIDS_GUID6, 56, 0, 64, HEX)                                                          \
	X(SA_GUIDS_GUID7, 64, 0, 64, HEX)
DEFINE_RECORD(SA_GUIDS, SA_GUIDS_SIZE);
