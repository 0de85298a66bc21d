/* fuzz/choices.h: reads an input as a sequence of choices. Past its end, every choice is 0.
 * A fuzzer builds a sound message from a few of them, and lets further ones damage it. */
#pragma once

#include "base/util.h"

#define CHOICES_MAX_BYTES 1024
#define CHOOSE(array) ((array)[take8() % ARRAY_SIZE(array)])

typedef void fuzz_step(void);

void choices_begin(const uint8_t *data, size_t size);
/* Runs the chosen steps until the input ends. */
void choices_run(fuzz_step *const steps[], size_t count);
/* For fuzz_target's `make_seeds`: choices from a fixed seed, with each first byte below 64. */
void choices_make_seeds(void);

uint8_t take8(void);
uint16_t take16(void);
uint32_t take32(void);
uint64_t take64(void);
bool take_flag(void);
/* True for one byte in 16. */
bool take_rarely(void);
/* Mostly `usual`, and else a number near it, near a power of two, or any. */
uint64_t take_near(uint64_t usual);
size_t take_size(size_t usual, size_t most);
void take_bytes(void *to, size_t length);

/* Half of the time, makes a few edits. */
void tamper(void *message, size_t length);
