/* soak/message.h: messages whose every byte follows from their label, and the poison that shows
 * a byte that comes late. */
#pragma once

#include "board.h"

#define MESSAGE_MAX_BYTES 20000
#define DATAGRAM_MAX_BYTES 1000

/* A message opens with it. */
struct label {
	uint32_t lane, side, life, round, step;
	uint32_t outages; /* as the round began */
};

/* Returns its length. */
uint32_t message_write(void *message, const struct label *label);
uint32_t message_length(const struct label *label);
void message_check(const void *message, const struct label *label);
/* Checks a message against its own label, and returns that. */
struct label message_read(const void *message, uint32_t length);

void poison(void *memory, size_t bytes);
void poison_check(const void *memory, size_t bytes);
