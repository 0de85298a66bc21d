/* fuzz/site.h: a service with two programs, inside the fuzzer, in simulated time.
 * The programs have a pid that no process can have, and a file for their memory. So the service
 * reaches nothing real by an address that they give it. */
#pragma once

#include "fuzz/choices.h"
#include "proto/field.h"
#include "service/programs/requests.h"
#include "service/service.h"

#define SITE_PROGRAMS 2
#define SITE_PID(program) (INT32_MAX - (int32_t)(program))
/* A response that is sent to this address, or a little above, lands in `site.answer`. */
#define ANSWER_ADDRESS UINT64_C(0x1000)
#define SUBNET "topology=ring:3 "

/* An open device. */
struct site_file {
	uint32_t program, id;
	struct message_fds fds; /* none while it is closed */
};

struct site {
	struct service service;
	struct fabric *fabric;
	struct request_server server;
	struct process processes[SITE_PROGRAMS]; /* each on a node of its own */
	struct reply reply;			 /* to the last request */
	alignas(uint64_t) uint8_t answer[1024];
};

extern struct site site;

/* `options` are the fabric's, as in "topology=ring:3 sm=none". A manager has swept on return. */
void site_open(const char *options);
/* Fails if a descriptor is left over. */
void site_close(void);

/* One turn of the loop. */
void site_turn(void);
/* Runs the timers for that long, or for a bounded number of rounds. */
void site_wait_ns(uint64_t ns);

/* Steps for any fuzzer: a wait of a chosen length; and a fault rule, or a cable pulled. */
fuzz_step site_wait, site_disturb;

/* The service gets a copy that ends where the request does. Descriptors that come back go to
 * `received`, or are closed if that is NULL. */
int site_request(uint32_t program, struct request request, struct bytes payload, struct bytes extra,
		 struct message_fds *received);

int site_file_open(struct site_file *file, uint32_t program, const char *name);
int site_file_write(const struct site_file *file, struct bytes written, struct bytes extra);
/* Harmless if it is closed. */
void site_file_close(struct site_file *file);

static inline struct device *site_device(uint32_t program)
{
	return site.processes[program].node->devices[0];
}

static inline const struct port *site_port(uint32_t program)
{
	return hca_port(site_device(program)->hca, 1);
}

#define BYTES_OF(object) ((struct bytes){ (const uint8_t *)&(object), sizeof(object) })
#define NO_BYTES ((struct bytes){ 0 })
