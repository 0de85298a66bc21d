/* providers/mlx5/mkey.h: the context of a memory key, as DEVX's commands have it. */
#pragma once

#include "proto/field.h"

/* The context lies alike in a creation's input and a query's output. */
#define MKEY_FIELDS(X)                                                                             \
	X(MKEY_ON_DEMAND, 0xc, 0, 1, HEX)                                                          \
	X(MKEY_HAS_UMEM, 0xc, 1, 1, HEX)                                                           \
	X(MKEY_IS_FREE, 0x10, 1, 1, HEX)                                                           \
	X(MKEY_MODE_HIGH, 0x10, 3, 3, HEX)                                                         \
	X(MKEY_RELAXED_WRITES, 0x11, 5, 1, HEX)                                                    \
	X(MKEY_MAY_CHANGE, 0x12, 0, 1, HEX)                                                        \
	X(MKEY_RIGHTS, 0x12, 1, 5, HEX)                                                            \
	X(MKEY_MODE, 0x12, 6, 2, HEX)                                                              \
	X(MKEY_QPN, 0x14, 0, 24, HEX)                                                              \
	X(MKEY_TAG, 0x17, 0, 8, HEX)                                                               \
	X(MKEY_IS_BOUNDLESS, 0x1c, 0, 1, HEX)                                                      \
	X(MKEY_HAS_SIGNATURE, 0x1c, 1, 1, HEX)                                                     \
	X(MKEY_PEER_MAY_INVALIDATE, 0x1c, 7, 1, HEX)                                               \
	X(MKEY_PD, 0x1d, 0, 24, HEX)                                                               \
	X(MKEY_START, 0x20, 0, 64, HEX)                                                            \
	X(MKEY_LENGTH, 0x28, 0, 64, DECIMAL)                                                       \
	X(MKEY_CAPACITY, 0x44, 0, 32, DECIMAL)                                                     \
	X(MKEY_PIECE_ORDER, 0x4b, 3, 5, DECIMAL)                                                   \
	X(MKEY_CRYPTO, 0x4c, 3, 2, HEX)                                                            \
	X(MKEY_PIECES, 0x60, 0, 32, DECIMAL)                                                       \
	X(MKEY_UMEM, 0x64, 0, 32, HEX)                                                             \
	X(MKEY_UMEM_OFFSET, 0x68, 0, 64, HEX)
DEFINE_LAYOUT(MKEY, 0x110);

enum mkey_mode {
	MODE_DIRECT = 1,
	MODE_KLM,
	MODE_KSM,
};

static inline uint64_t mkey_mode(struct bytes context)
{
	return field_get(context, MKEY_MODE_HIGH) << 2 | field_get(context, MKEY_MODE);
}
