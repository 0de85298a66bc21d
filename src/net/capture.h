/* net/capture.h: gives the fabric's packets to its capture files, and never holds up traffic. */
#pragma once

#include "net/capture_file.h"
#include "net/fabric.h"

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
/* Of struct capture_file. */
const struct list *capture_files(const struct capture *capture);

/* Whether any file takes packets. Each change of this calls registry_reroute. */
bool capture_is_active(const struct capture *capture);
/* Does nothing unless active. */
void capture_packets(struct capture *capture, const struct packet *packets, uint32_t count);
