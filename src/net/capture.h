/* net/capture.h: gives the fabric's packets to its capture files, and never holds up traffic. */
#pragma once

#include "base/list.h"
#include "net/fabric.h"
#include "proto/roce/pause.h"

#include <sys/stat.h>

#define CAPTURE_RECORD_MAX (64 + PACKET_BYTES_MAX)

struct capture_style {
	enum capture_format format;
	bool has_nanoseconds; /* in its times, which otherwise count microseconds */
};

/* These write at most CAPTURE_RECORD_MAX bytes of a pcap file, and return how many. Only ERF holds
 * packets that are not RoCE's. */
size_t capture_record_preamble(struct capture_style style, uint8_t *to);
size_t capture_record_packet(struct capture_style style, const struct packet *packet,
			     struct timespec time, uint8_t *to);
/* For CAPTURE_ETHERNET. */
size_t capture_record_pause(struct capture_style style, const struct pause_frame *pause,
			    struct timespec time, uint8_t *to);

/* One capture file or pipe. Where it cannot go on, it stops and says why. */
struct capture_file {
	struct list link;
	uint32_t holders;
	char *name;
	const char *stopped; /* why; NULL while it takes packets */
	uint64_t written_bytes;

	struct loop *loop;
	struct timer *flush; /* armed when there is something to write, or the file has stopped */
	struct watch watch;  /* the descriptor is -1 once closed */
	bool awaits_room;
	struct stat identity;
	struct capture_style style;
	uint8_t *backlog;
	size_t begin, end; /* of what is yet to be written */
};

/* NULL if memory runs out. */
struct capture *capture_create(struct loop *loop, struct fabric *fabric);
/* Gives slow readers a few seconds to take the rest. */
void capture_destroy(struct capture *capture);

/* Takes over `fd`, which must not block. Whoever brings a file that is in use already shares it;
 * any other is emptied. `name` is for messages. NULL on failure. */
struct capture_file *capture_hold(struct capture *capture, int fd, const char *name,
				  struct error *err);
/* With its last holder gone, a file takes no more packets. */
void capture_release(struct capture *capture, struct capture_file *file);
/* Writes now what would be written in the loop's next turn. */
void capture_flush(struct capture *capture);
/* The list holds each struct capture_file. */
const struct list *capture_files(const struct capture *capture);

/* Whether any file takes packets. Each change of this calls registry_reroute. */
bool capture_is_active(const struct capture *capture);
/* Records the packets, if any file takes them. */
void capture_packets(struct capture *capture, const struct packet *packets, uint32_t count);
/* Serves the registry's hook of that name. */
void capture_carried(struct device *from, uint8_t port, struct packet *packet,
		     uint64_t time_of_day_ns);
void capture_pause(struct capture *capture, const struct pause_frame *pause);
