/* proto/ib/syndrome.h: the codes in an AETH's syndrome (IBA 9.7.5.2). */
#pragma once

#include <stdint.h>

/* A syndrome is one of these, or'ed with a credit code, an RNR timer or an enum nak_code. */
enum syndrome_kind {
	SYNDROME_ACK = 0x00,
	SYNDROME_RNR_NAK = 0x20,
	SYNDROME_RESERVED = 0x40,
	SYNDROME_NAK = 0x60,
};

enum nak_code {
	NAK_PSN_SEQUENCE,
	NAK_INVALID_REQUEST,
	NAK_REMOTE_ACCESS,
	NAK_REMOTE_OPERATION,
	NAK_INVALID_RD_REQUEST,
};

/* The responder does not count credits, as with a shared receive queue. */
#define CREDIT_CODE_INVALID 0x1f

static inline enum syndrome_kind syndrome_kind(uint8_t syndrome)
{
	return (enum syndrome_kind)(syndrome & 0x60);
}

static inline uint8_t syndrome_code(uint8_t syndrome)
{
	return syndrome & 0x1f;
}

/* 0, 1, 2, 3, 4, 6, 8, 12 and so on to 32768. */
static inline uint32_t credits_of_code(uint8_t code)
{
	return code < 2 ? code : (2U + code % 2) << (code / 2 - 1);
}

/* The largest code that promises no more than `credits`. */
static inline uint8_t credit_code(uint32_t credits)
{
	if (credits < 2)
		return (uint8_t)credits;
	if (credits >= credits_of_code(CREDIT_CODE_INVALID - 1))
		return CREDIT_CODE_INVALID - 1;

	const uint32_t top = log2_floor(credits);

	return (uint8_t)(2 * top + (credits >> (top - 1) & 1));
}
