#include "service/timed/far_ends.h"

#include "service/proc.h"
#include "service/timed/census.h"

#include <dirent.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/inet_diag.h>
#include <linux/sock_diag.h>
#include <linux/unix_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DIAG_BUFFER_BYTES 32768

/* A pipe or a socket that the service or one of the fabric's processes has open. */
struct held_end {
	ino_t inode;
	mode_t access; /* S_IRUSR and S_IWUSR */
};

struct endpoint {
	struct in6_addr address; /* IPv4 is mapped */
	uint16_t port;
};

struct tcp_socket {
	struct endpoint local, remote;
	ino_t inode; /* 0 until it has been accepted */
	uint8_t state;
};

static void list_held(struct far_ends *ends, int32_t pid)
{
	char path[32];

	(void)snprintf(path, sizeof(path), "/proc/%d/fd", pid);

	DIR *listing = opendir(path);

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		char link[32] = "";
		struct stat status = { .st_mode = S_IRUSR | S_IWUSR };

		if (readlinkat(dirfd(listing), entry->d_name, link, sizeof(link) - 1) <= 0 ||
		    !proc_link_inode(link))
			continue;
		/* The link's own mode tells which end of a pipe it is. */
		if (has_prefix(link, "pipe:") &&
		    fstatat(dirfd(listing), entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
			continue;

		struct held_end *held = array_cover(ends->held, &ends->held_capacity,
						    ends->held_count + 1, sizeof(*held));

		if (!held)
			break;
		ends->held = held;
		held[ends->held_count++] =
			(struct held_end){ proc_link_inode(link), status.st_mode };
	}
	closedir(listing);
}

static bool is_held(struct far_ends *ends, ino_t inode, mode_t access)
{
	if (!ends->held_count) {
		list_held(ends, getpid());
		list_for_each(process, &ends->census->processes, struct census_process, link)
			list_held(ends, process->pid);
	}
	for (uint32_t i = 0; i < ends->held_count; i++)
		if (ends->held[i].inode == inode && ends->held[i].access & access)
			return true;
	return false;
}

static enum far_end end_at(struct far_ends *ends, ino_t inode, mode_t access)
{
	return is_held(ends, inode, access) ? FAR_END_INSIDE : FAR_END_OUTSIDE;
}

/* Passes the kernel's answers about sockets to `take`. */
static void ask_kernel(const void *request, size_t bytes, uint16_t flags, mnl_cb_t take, void *data)
{
	_Alignas(struct nlmsghdr) char buffer[DIAG_BUFFER_BYTES];
	struct nlmsghdr *header = mnl_nlmsg_put_header(buffer);
	struct mnl_socket *diag = mnl_socket_open2(NETLINK_SOCK_DIAG, SOCK_CLOEXEC);

	if (!diag)
		return;
	header->nlmsg_type = SOCK_DIAG_BY_FAMILY;
	header->nlmsg_flags = NLM_F_REQUEST | flags;
	memcpy(mnl_nlmsg_put_extra_header(header, bytes), request, bytes);

	ssize_t got = mnl_socket_sendto(diag, header, header->nlmsg_len);

	while (got > 0 && (got = mnl_socket_recvfrom(diag, buffer, sizeof(buffer))) > 0)
		got = mnl_cb_run(buffer, (size_t)got, 0, 0, take, data);
	mnl_socket_close(diag);
}

struct unix_socket {
	bool is_open_to_all;
	ino_t peer;
};

static int take_unix_peer(const struct nlattr *attribute, void *data)
{
	if (mnl_attr_get_type(attribute) == UNIX_DIAG_PEER)
		*(struct unix_socket *)data =
			(struct unix_socket){ .peer = mnl_attr_get_u32(attribute) };
	return MNL_CB_OK;
}

static int take_unix_socket(const struct nlmsghdr *header, void *data)
{
	((struct unix_socket *)data)->is_open_to_all = true;
	mnl_attr_parse(header, sizeof(struct unix_diag_msg), take_unix_peer, data);
	return MNL_CB_STOP;
}

static enum far_end unix_far_end(struct far_ends *ends, ino_t inode)
{
	const struct unix_diag_req request = { .sdiag_family = AF_UNIX,
					       .udiag_ino = (uint32_t)inode,
					       .udiag_show = UDIAG_SHOW_PEER,
					       .udiag_cookie = { INET_DIAG_NOCOOKIE,
								 INET_DIAG_NOCOOKIE } };
	struct unix_socket found = { 0 };

	ask_kernel(&request, sizeof(request), 0, take_unix_socket, &found);
	return found.is_open_to_all ? FAR_END_ANYONE : end_at(ends, found.peer, S_IWUSR);
}

static struct endpoint endpoint_of(uint8_t family, const __be32 address[4], __be16 port)
{
	const uint32_t mapped[] = { 0, 0, htonl(0xffff), address[0] };
	struct endpoint endpoint = { .port = port };

	memcpy(&endpoint.address, family == AF_INET ? mapped : address, sizeof(endpoint.address));
	return endpoint;
}

static bool endpoints_match(const struct endpoint *a, const struct endpoint *b)
{
	return a->port == b->port && IN6_ARE_ADDR_EQUAL(&a->address, &b->address);
}

static int take_tcp_socket(const struct nlmsghdr *header, void *data)
{
	const struct inet_diag_msg *given = mnl_nlmsg_get_payload(header);
	struct far_ends *ends = data;
	struct tcp_socket *sockets = array_cover(ends->sockets, &ends->socket_capacity,
						 ends->socket_count + 1, sizeof(*sockets));

	if (!sockets)
		return MNL_CB_STOP;
	ends->sockets = sockets;
	sockets[ends->socket_count++] = (struct tcp_socket){
		endpoint_of(given->idiag_family, given->id.idiag_src, given->id.idiag_sport),
		endpoint_of(given->idiag_family, given->id.idiag_dst, given->id.idiag_dport),
		given->idiag_inode, given->idiag_state
	};
	return MNL_CB_OK;
}

static void list_tcp_sockets(struct far_ends *ends, uint8_t family)
{
	const struct inet_diag_req_v2 request = { .sdiag_family = family,
						  .sdiag_protocol = IPPROTO_TCP,
						  .idiag_states = ~(1U << TCP_TIME_WAIT) };

	ask_kernel(&request, sizeof(request), NLM_F_DUMP, take_tcp_socket, ends);
}

/* The inode of the other end, or of the listener that has yet to accept it. 0 on another host. */
static ino_t tcp_peer(const struct far_ends *ends, const struct tcp_socket *own)
{
	ino_t listener = 0;
	bool is_local = false;

	for (uint32_t i = 0; i < ends->socket_count; i++) {
		const struct tcp_socket *other = &ends->sockets[i];

		if (other->state == TCP_LISTEN && other->local.port == own->remote.port)
			listener = other->inode;
		if (!endpoints_match(&other->local, &own->remote) ||
		    !endpoints_match(&other->remote, &own->local))
			continue;
		if (other->inode)
			return other->inode;
		is_local = true;
	}
	return is_local ? listener : 0;
}

static enum far_end tcp_far_end(struct far_ends *ends, ino_t inode)
{
	if (!ends->socket_count) {
		list_tcp_sockets(ends, AF_INET);
		list_tcp_sockets(ends, AF_INET6);
	}
	for (uint32_t i = 0; i < ends->socket_count; i++) {
		const struct tcp_socket *own = &ends->sockets[i];

		if (own->inode == inode)
			return own->state == TCP_LISTEN
				       ? FAR_END_ANYONE
				       : end_at(ends, tcp_peer(ends, own), S_IWUSR);
	}
	return FAR_END_OUTSIDE;
}

static enum far_end socket_far_end(struct far_ends *ends, int directory,
				   const struct awaited *awaited)
{
	char path[64], protocol[32] = "";

	(void)snprintf(path, sizeof(path), "/proc/self/fd/%d/fd/%u", directory, awaited->fd);
	if (getxattr(path, "system.sockprotoname", protocol, sizeof(protocol) - 1) <= 0)
		return FAR_END_OUTSIDE;
	if (has_prefix(protocol, "TCP"))
		return tcp_far_end(ends, awaited->inode);
	if (has_prefix(protocol, "UNIX"))
		return unix_far_end(ends, awaited->inode);
	return has_prefix(protocol, "NETLINK") ? FAR_END_INSIDE : FAR_END_ANYONE;
}

/* A program that holds the master of a pseudo-terminal has given the other side to its child. */
static enum far_end file_far_end(const char *link)
{
	if (link[0] != '/' || strcmp(link, "/dev/ptmx") == 0 || strcmp(link, "/dev/pts/ptmx") == 0)
		return FAR_END_INSIDE;
	return has_prefix(link, "/dev/pts/") || has_prefix(link, "/dev/tty") ||
			       has_prefix(link, "/dev/console")
		       ? FAR_END_OUTSIDE
		       : FAR_END_ANYONE;
}

enum far_end far_end_of(struct far_ends *ends, int directory, const struct awaited *awaited)
{
	struct known_end *known = &ends->known[awaited->inode % FAR_ENDS_KNOWN];

	if (!proc_link_inode(awaited->link))
		return file_far_end(awaited->link);
	if (known->inode == awaited->inode && clock_tick_ns() < known->until_ns)
		return known->end;
	known->inode = awaited->inode;
	known->end = has_prefix(awaited->link, "pipe:")
			     ? end_at(ends, awaited->inode, awaited->is_read ? S_IWUSR : S_IRUSR)
			     : socket_far_end(ends, directory, awaited);
	known->until_ns =
		known->end == FAR_END_INSIDE ? TIME_NEVER : clock_tick_ns() + FAR_END_DOUBT_NS;
	return known->end;
}

void far_ends_end_survey(struct far_ends *ends)
{
	free(ends->held);
	free(ends->sockets);
	ends->held = NULL;
	ends->sockets = NULL;
	ends->held_count = ends->held_capacity = ends->socket_count = ends->socket_capacity = 0;
}
