/* topology/file/reader.h: what the steps of reading a file share.
 *
 * Lines make nodes at once. A port line may name a node that comes later, so it only leaves a
 * claim, and the claims become cables when the last line has been read. Strings point into the
 * files' text, which is kept until then. */
#pragma once

#include "topology/topology.h"
#include "topology/warnings.h"

#define NAME_MAX_BYTES 255
#define RATE_UNKNOWN UINT8_MAX
/* EUI-64's bit for an identifier that no vendor gave out. */
#define LOCAL_GUID_BIT (UINT64_C(1) << 57)

struct place {
	const char *path;
	uint32_t line;
};

/* Each part is RATE_UNKNOWN unless the file gives it. */
struct rate {
	uint8_t lanes, speed;
};

/* What one port line says. GUIDs and LIDs are 0 where it is silent. */
struct claim {
	struct place place;
	const char *module, *peer_name;
	uint64_t guid, peer_guid;
	struct port_ref end;
	uint16_t peer_lid;
	uint8_t peer_port;
	struct rate active;  /* as ibnetdiscover saw it */
	struct rate allowed; /* the most that ibsim's options enable */
};

/* What lines such as "devid=0x1013" have set for the nodes that follow. */
struct settings {
	uint32_t vendor_id;
	uint16_t device_id;
	struct rate allowed;
	const char *module; /* ibsim's prefix of names, or NULL */
	uint64_t base_guid[NODE_ROUTER + 1], next_guid[NODE_ROUTER + 1];
	/* The rest holds for one node. */
	bool has_guid[NODE_ROUTER + 1];
	uint64_t system_guid, switch_port_guid;
	struct place awaits_node; /* a line that only a node's record starts with; or line 0 */
};

struct reader {
	struct topology *topology;
	struct warnings *warnings;
	struct error *err;

	struct place place;
	bool line_is_open;  /* the file ends without finishing this line */
	bool is_grouped;    /* by chassis, where a switch may be listed twice */
	bool has_wide_lids; /* which are left to the manager */
	struct settings settings;
	uint32_t node; /* whose port lines may follow, or NO_NODE */

	struct place *node_places;
	struct claim *claims;
	uint32_t claim_count, claim_capacity, claims_with_speed, alias_count;
	void *aliases;	      /* a tree, in cables.c */
	bool *has_given_guid; /* by port, once the cables are there */
};

/* Both put "PATH:LINE: " first. The first returns -EINVAL. */
int reader_fail(struct reader *reader, struct place place, const char *format, ...)
	PRINTF_LIKE(3, 4);
void reader_warn(struct reader *reader, struct place place, const char *format, ...)
	PRINTF_LIKE(3, 4);

/* For the present line, which should look like `example`. */
int reader_fail_syntax(struct reader *reader, const char *what, const char *example);
int reader_fail_cut_off(struct reader *reader, struct place place);
int reader_fail_memory(struct reader *reader);

/* Returns `name`, or "MODULE#NAME" in `buffer`, as ibsim names the nodes of a module. */
const char *reader_full_name(const char *module, const char *name, char buffer[NAME_MAX_BYTES + 1]);
