#include "net/wire/socket.h"

#include "proto/ib/packet.h"

#include <errno.h>
#include <netinet/udp.h>
#include <unistd.h>
/* After libc's headers, so that it adds only what they lack. */
#define RECEIVE_BUFFER_BYTES (8 << 20)
/* Less than an interface's queue holds, so the socket fills before that queue drops. */
#define SEND_BUFFER_BYTES (1 << 20)

struct setting {
	sa_family_t family; /* AF_UNSPEC for both */
	int level, name, value;
};

/* The wire works without any that an old kernel or a lack of privilege refuses. */
static const struct setting settings[] = {
	{ AF_UNSPEC, SOL_SOCKET, SO_RCVBUF, RECEIVE_BUFFER_BYTES },
	{ AF_UNSPEC, SOL_SOCKET, SO_RCVBUFFORCE, RECEIVE_BUFFER_BYTES },
	{ AF_UNSPEC, SOL_SOCKET, SO_SNDBUF, SEND_BUFFER_BYTES },
	{ AF_UNSPEC, SOL_SOCKET, SO_RXQ_OVFL, 1 },
	{ AF_UNSPEC, SOL_UDP, UDP_GRO, 1 },
	/* It fixes the identification and the don't-fragment bit, which the ICRC covers. */
	{ AF_INET, SOL_IP, IP_MTU_DISCOVER, IP_PMTUDISC_DO },
	{ AF_INET, SOL_IP, IP_RECVTOS, 1 },
	{ AF_INET, SOL_IP, IP_RECVTTL, 1 },
	{ AF_INET6, SOL_IPV6, IPV6_MTU_DISCOVER, IPV6_PMTUDISC_DO },
	{ AF_INET6, SOL_IPV6, IPV6_AUTOFLOWLABEL, 0 },
	{ AF_INET6, SOL_IPV6, IPV6_FLOWINFO, 1 },
	{ AF_INET6, SOL_IPV6, IPV6_RECVHOPLIMIT, 1 },
	/* RoCE adapters send no UDP checksum. */
	{ AF_INET6, SOL_UDP, UDP_NO_CHECK6_RX, 1 },
};

static int cannot_listen(const struct wire_address *address, uint16_t port, int code,
			 struct error *err)
{
	char text[WIRE_ADDRESS_TEXT_SIZE];

	wire_address_format(address, text);
	if (code == EADDRINUSE && port == ROCE_UDP_PORT)
		return fail(err, code,
			    "UDP port %d of %s is in use, by another fabric or by the kernel's "
			    "rxe; join that fabric with --fabric, give --wire another address, or "
			    "remove rxe with `rdma link delete` and `rmmod rdma_rxe`",
			    ROCE_UDP_PORT, text);
	return fail(err, code, "cannot listen on UDP port %d of %s: %s%s", port, text,
		    strerror(code),
		    code == EADDRNOTAVAIL
			    ? "; bring its interface up, and wait while `ip address` says tentative"
			    : "");
}

static void configure(int fd, sa_family_t family)
{
	for (const struct setting *at = settings; at < settings + ARRAY_SIZE(settings); at++)
		if (at->family == AF_UNSPEC || at->family == family)
			(void)setsockopt(fd, at->level, at->name, &at->value, sizeof(at->value));
}

static void allow_sharing(int fd, bool allowed)
{
	(void)setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ allowed }, sizeof(int));
}

int wire_socket_open(const struct wire_address *address, uint16_t port, struct error *err)
{
	const sa_family_t family = gid_ip_family(&address->gid);
	const int fd = socket(family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	union ip_socket_address own;

	if (fd < 0)
		return cannot_listen(address, port, errno, err);
	configure(fd, family);
	/* A usNIC program's own socket reserves the port, and lets us in. The later one receives.
	 */
	allow_sharing(fd, port != ROCE_UDP_PORT);
	if (bind(fd, &own.any, wire_address_to_socket(address, port, &own)) == 0) {
		allow_sharing(fd, false);
		return fd;
	}

	const int code = errno;

	close(fd);
	return cannot_listen(address, port, code, err);
}

bool wire_socket_can_segment(int fd)
{
	return setsockopt(fd, SOL_UDP, UDP_SEGMENT, &(int){ 0 }, sizeof(int)) == 0;
}
