/* proto/service/environment.h: how a program finds its fabric and its node. */
#pragma once

/* The fabric's directory, of mode 0700. Without it the preloaded library does nothing.
 * A child that lacks it gets its parent's, so it is set empty to leave the fabric. */
#define ENV_FABRIC_DIR "VERBFAB_DIR"
/* The index of the program's node, in decimal. */
#define ENV_NODE_INDEX "VERBFAB_NODE_INDEX"
/* Set under --check. If it is an absolute path, that is the tally of datapath/announce.h, and the
 * same with the suffix is the reporter's socket. */
#define ENV_CHECK "VERBFAB_CHECK"
#define REPORTER_SUFFIX ".sock"
/* Set under --chaos, to its seed in decimal. */
#define ENV_CHAOS "VERBFAB_CHAOS"
/* If this is "off", only the polling thread rings the doorbells that are stores. */
#define ENV_HOOKS "VERBFAB_HOOKS"
/* The soft and hard limits on locked memory that `run` inherited, in bytes, as SOFT:HARD. */
#define ENV_MEMLOCK "VERBFAB_MEMLOCK"
/* `run` turns this off in ASAN_OPTIONS, since the library comes before the sanitizer's. */
#define ASAN_ORDER_CHECK "verify_asan_link_order"

/* These names lie inside the fabric's directory. */
#define PROGRAM_SOCKET "programs.sock"
#define SHARING_MARK "shares-memory" /* an empty file, there only with --share-memory */
#define NODES_DIR "nodes"
#define NODE_ROOT_FORMAT NODES_DIR "/%u" /* leads to the node's sys/ and dev/ */
