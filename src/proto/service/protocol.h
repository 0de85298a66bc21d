/* proto/service/protocol.h: what the preloaded library and the service say to each other.
 * A process keeps one connection for as long as it lives, for HELLO, ATTACH and SERVICE; its end
 * tells the service of the death. Other requests use further connections, one call at a time.
 * It makes those by passing one end of a socket pair through the door (service/listener.h), which
 * needs no path and no credentials, and so still works after chroot or setuid. */
#pragma once

#include <stdint.h>

/* The two must come from one build, because they share the layout of every context. */
#define PROTOCOL_VERSION 6

/* The name of the library's own thread, which the service must not take for the program's. */
#define POLLER_THREAD_NAME "verbfab-poller"

/* What a process is to put on its page file. */
enum sharing {
	SHARES_REGIONS = 1 << 0,
	SHARES_RINGS = 1 << 1,
};

enum request_kind {
	/* target: the node; argument: PROTOCOL_VERSION. Reply: the fabric's memory; value: enum
	 * sharing; argument: the fabric's identity. */
	REQUEST_HELLO,
	/* target: the node; argument: the guard page; with the descriptors of
	 * datapath/peer_cache.h. Payload: the seed of --chaos, or nothing. Reply value: the
	 * process's id. */
	REQUEST_ATTACH,
	/* Payload: struct service_request. No reply. */
	REQUEST_SERVICE,
	/* target: an export. Reply: its descriptors. */
	REQUEST_FETCH,
	/* target: the node; payload: a path under sysfs that is about to be read. */
	REQUEST_REFRESH,
	/* Payload: a name under /dev/infiniband. Reply: the program's descriptor, whose
	 * last close ends the file; value: the file's id; argument: the index of its adapter. */
	REQUEST_OPEN,
	/* target: a file; payload: what was written, then `argument` extra bytes. Reply: patches
	 * and perhaps a descriptor, with its id in value and the address for its number in
	 * argument. A failure whose value is 1 has a text for stderr in place of patches. */
	REQUEST_WRITE,
	/* target: a file; argument: the id of a descriptor that was closed. */
	REQUEST_FORGET_FD,
	/* target: a file. If its last holder has let go, the reply waits until it is gone. */
	REQUEST_CLOSED,
	/* After ATTACH, with the descriptors of struct explain_listener; argument: how many. */
	REQUEST_LISTEN,
	/* Payload: each struct page_move of the pages that are about to move. */
	REQUEST_HOLD_PAGES,
	/* The same payload, once they have. */
	REQUEST_MOVE_PAGES,
	/* Reply: the door. */
	REQUEST_DOOR,
	/* Reply: the directory /proc, for a process that has lost its way there. */
	REQUEST_PROC,
	/* target: a node. Reply: the directory that holds its sys/ and dev/, likewise. */
	REQUEST_TREE,
	/* target: a file; payload: a struct call_question, and its requests. Reply: what the fault
	 * rules make of the call; value: how many requests come before the bad one;
	 * argument: whether to ask no more from this stack in this generation. */
	REQUEST_JUDGE_CALL,
	/* argument: the ticket of a reply. -EAGAIN while events have yet to be acknowledged. */
	REQUEST_ACKNOWLEDGED,
	/* target: the node; payload: a path under sysfs. Reply: a descriptor to write its value to.
	 */
	REQUEST_OPEN_SETTING,
	/* target: the node; payload: that path, a NUL, and the text of one write. */
	REQUEST_WRITE_SETTING,
	REQUEST_KINDS,
};

struct request {
	uint32_t kind;
	uint32_t process;
	uint32_t target;
	uint32_t fabric; /* its identity, or 0 before HELLO */
	uint64_t argument;
	uint64_t memlock_bytes; /* of REQUEST_WRITE: how much the caller may pin */
	uint64_t stack;		/* of a call: its stack_id */
	uint32_t was_delayed;	/* the rules have seen this call, and it has waited as they said */
	uint32_t spins_on; /* 1 + the processor on which the caller spins for the reply, or 0 */
};

struct reply {
	int32_t status; /* 0 or -errno */
	uint32_t value;
	uint8_t fd_role;       /* enum fd_role */
	uint8_t hangs_up;      /* the service had no room for this connection, and read nothing */
	uint16_t lacks_memory; /* an allocation of the service's has failed */
	uint16_t letterbox;    /* the ticket of the connection's, or 0 */
	uint16_t served_on;    /* 1 + the service's processor */
	uint64_t argument;
	/* A rule delays the call. The program waits, and then asks again unless `status` is set. */
	uint64_t delay_ns;
	/* Unless it is 0, the caller's library is going to wait for acknowledgements of events. */
	uint64_t ticket;
};
