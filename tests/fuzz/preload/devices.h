/* fuzz/preload/devices.h: the part of fuzz.preload that reads what a program gives its devices. */
#pragma once

#include <stddef.h>

#define MAX_BYTES 2048
#define LIBRARY "/proc/self/exe"

/* The input after its first byte, in a block of its size and a terminator. */
extern char *input;
extern size_t input_bytes;

void invoke_method(void);
void write_mad(void);
