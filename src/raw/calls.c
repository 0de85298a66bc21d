/* raw/calls.c: the calls that are served, and the filter that catches them. */
#include "base/util.h"
#include "raw/raw.h"

#include <assert.h>
#include <linux/audit.h>
#include <linux/sockios.h>
#include <stddef.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

static const struct raw_call calls[] = {
	{ SYS_openat, CATCH_PATH_AT, .serve = serve_open },
	{ SYS_newfstatat, CATCH_PATH_AT, serve_lookup, 2, sizeof(struct stat) },
	{ SYS_statx, CATCH_PATH_AT, serve_lookup, 4, sizeof(struct statx) },
	{ SYS_faccessat, CATCH_PATH_AT, .serve = serve_lookup },
	{ SYS_faccessat2, CATCH_PATH_AT, .serve = serve_lookup },
	{ SYS_readlinkat, CATCH_PATH_AT, .serve = serve_readlink },
	{ SYS_statfs, CATCH_PATH, serve_lookup, 1, sizeof(struct statfs) },
#ifdef SYS_open
	{ SYS_open, CATCH_PATH, .serve = serve_open },
	{ SYS_stat, CATCH_PATH, serve_lookup, 1, sizeof(struct stat) },
	{ SYS_lstat, CATCH_PATH, serve_lookup, 1, sizeof(struct stat) },
	{ SYS_access, CATCH_PATH, .serve = serve_lookup },
	{ SYS_readlink, CATCH_PATH, .serve = serve_readlink },
#endif
	{ SYS_close, CATCH_SERVED, .serve = serve_close },
	{ SYS_fstat, CATCH_SERVED, serve_status, 1, sizeof(struct stat) },
	{ SYS_fstatfs, CATCH_SERVED, serve_status, 1, sizeof(struct statfs) },
	{ SYS_getdents64, CATCH_SERVED, .serve = serve_getdents },
	{ SYS_bind, CATCH_SERVED, .serve = serve_bind },
	{ SYS_getsockname, CATCH_SERVED, .serve = serve_getsockname },
	{ SYS_setsockopt, CATCH_SERVED, .serve = serve_setsockopt },
	{ SYS_sendto, CATCH_SERVED, .serve = serve_sendto },
	{ SYS_sendmsg, CATCH_SERVED, .serve = serve_sendmsg },
	{ SYS_recvfrom, CATCH_SERVED, .serve = serve_recvfrom },
	{ SYS_recvmsg, CATCH_SERVED, .serve = serve_recvmsg },
	{ SYS_socket, CATCH_NETLINK, .serve = serve_socket },
	{ SYS_ioctl, CATCH_INTERFACE, .serve = serve_ioctl },
};

const struct raw_call *raw_call_find(int number)
{
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		if (calls[i].number == number)
			return &calls[i];
	return NULL;
}

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

/* Both architectures are little-endian. */
#define LOW_WORD(field) offsetof(struct seccomp_data, field)
#define HIGH_WORD(field) (LOW_WORD(field) + sizeof(uint32_t))

/* A call is caught if these bits of that word have this value. */
struct condition {
	uint32_t offset, mask, value;
};

static struct condition condition_for(enum catch_when when)
{
	const uint32_t served = (uint32_t)served_number_bits();

	switch (when) {
	case CATCH_SERVED:
		return (struct condition){ LOW_WORD(args[0]), served, served };
	case CATCH_NETLINK:
		return (struct condition){ LOW_WORD(args[0]), UINT32_MAX, AF_NETLINK };
	case CATCH_INTERFACE:
		return (struct condition){ LOW_WORD(args[1]), ~UINT32_C(0xff), SOCK_IOC_TYPE << 8 };
	default:
		return (struct condition){ 0 };
	}
}

#define LOAD(offset) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offset)
#define JUMP(test, value, if_true, if_false)                                                       \
	BPF_JUMP(BPF_JMP | (test) | BPF_K, value, if_true, if_false)
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_##action)

#define EMIT(offer, ...)                                                                           \
	do {                                                                                       \
		const struct sock_filter steps[] = { __VA_ARGS__ };                                \
		assert((offer)->length + ARRAY_SIZE(steps) <= RAW_FILTER_MAX);                     \
		memcpy((offer)->filter + (offer)->length, steps, sizeof(steps));                   \
		(offer)->length += (uint16_t)ARRAY_SIZE(steps);                                    \
	} while (0)

/* Only the executable's own instructions are caught, since libc's have passed the library already.
 * Linux loads an executable below 4 GiB, or at random from two thirds of the way to the stack. */
static void emit_origin_test(struct raw_offer *offer)
{
	const uint64_t top = UINT64_C(1) << (64 - __builtin_clzl((uintptr_t)&offer));
	const uint32_t first = (uint32_t)(top / 3 * 2 >> 32), last = first + (uint32_t)(top >> 35);

	EMIT(offer, LOAD(HIGH_WORD(instruction_pointer)), JUMP(BPF_JEQ, 0, 3, 0),
	     JUMP(BPF_JGE, first, 0, 1), JUMP(BPF_JGT, last, 0, 1), RETURN(ALLOW),
	     RETURN(USER_NOTIF));
}

/* The number is tested first, so that the kernel learns which calls need no filtering at all. */
void raw_call_build_filter(struct raw_offer *offer)
{
	uint16_t jumps[ARRAY_SIZE(calls)];

	EMIT(offer, LOAD(LOW_WORD(arch)), JUMP(BPF_JEQ, OWN_ARCHITECTURE, 1, 0), RETURN(ALLOW),
	     LOAD(LOW_WORD(nr)), JUMP(BPF_JEQ, SYS_seccomp, 0, 4), LOAD(LOW_WORD(args[0])),
	     JUMP(BPF_JEQ, RAW_PROBE, 0, 1), RETURN(USER_NOTIF), RETURN(ALLOW));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		const struct condition condition = condition_for(calls[i].when);

		EMIT(offer, JUMP(BPF_JEQ, (uint32_t)calls[i].number, 0, 4), LOAD(condition.offset),
		     BPF_STMT(BPF_ALU | BPF_AND | BPF_K, condition.mask),
		     JUMP(BPF_JEQ, condition.value, 0, 0), RETURN(ALLOW));
		jumps[i] = offer->length - 2;
	}
	EMIT(offer, RETURN(ALLOW));
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++)
		offer->filter[jumps[i]].jt = (uint8_t)(offer->length - jumps[i] - 1);
	emit_origin_test(offer);
}
