/* fuzz/umad_user.h: a program of the site with a umad device, and an agent for each class. */
#pragma once

#include "fuzz/site.h"
#include "proto/opa/mad.h"

#define UMAD_USER_MAD_BYTES 4096
#define CLASS_WITH_RMPP MAD_CLASS_OUI_FIRST
#define CLASS_WITH_OWN_RMPP (MAD_CLASS_OUI_FIRST + 1)

struct mad {
	uint32_t lid; /* of the far end */
	size_t length;
	bool is_raw; /* it leaves by the agent that does its own RMPP, whatever its class */
	uint8_t data[UMAD_USER_MAD_BYTES];
};

struct umad_user {
	struct site_file file;
	struct mad received; /* the last */
};

extern struct umad_user umad_users[SITE_PROGRAMS];

void umad_users_open(void);
void umad_users_close(void);

/* A request in the link layer's form. A directed one has no hops yet. */
void mad_begin(struct mad *mad, uint8_t class, uint8_t method, uint16_t attribute, uint32_t lid);
/* The attribute, behind the headers of its class. */
struct writable_bytes mad_attribute(struct mad *mad);
#define MAD_BYTES(mad) ((struct bytes){ (mad)->data, (mad)->length })
#define MAD_ROOM(mad) ((struct writable_bytes){ (mad)->data, (mad)->length })

/* Rarely damages the headers. Then both programs read what has come. Returns whether this one got
 * anything. */
bool umad_user_send(struct umad_user *user, const struct mad *mad);

/* That of an end port, mostly. */
uint32_t take_lid(void);
struct umad_user *take_umad_user(void);
/* Reads all that has come. Returns whether there was anything. */
bool umad_user_receive(struct umad_user *user);
/* Turns what it has last received into its response. */
void umad_user_answer(struct umad_user *user);
/* Both of those, for a chosen program. */
fuzz_step umad_user_respond;
