/* cli/doctor/resources.c: checks the files, limits and port that a fabric uses. */
#include "cli/doctor/checks.h"
#include "cli/installation.h"
#include "datapath/arena.h"
#include "proto/ib/packet.h"
#include "service/directory.h"

#include <errno.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define DESCRIPTORS_WANTED 1024
#define ADDRESS_SPACE_NEEDED_BYTES (ARENA_CONTEXT_BYTES + (UINT64_C(1) << 30))
#define KIB 1024

/* Our errors end with their remedy, after a semicolon. */
static void take_error(struct finding *finding, const struct error *err, const char *remedy)
{
	const char *end = strrchr(err->text, ';');

	finding_set(finding, remedy, "%.*s",
		    (int)(end ? (size_t)(end - err->text) : strlen(err->text)), err->text);
}

void check_installation(struct finding *finding)
{
	char path[PATH_MAX];
	struct error err;

	if (installation_find(SERVICE_FILE, path, &err) ||
	    installation_find(PRELOAD_FILE, path, &err))
		take_error(finding, &err, "keep bin/ and lib/ together, or install again");
	else
		finding_set(finding, NULL, "the service and %s are in place", path);
}

static struct rlimit limit_of(unsigned int resource)
{
	struct rlimit limit = { 0 };

	getrlimit(resource, &limit);
	return limit;
}

/* The service raises its own soft limit. */
void check_descriptors(struct finding *finding)
{
	const unsigned long long hard = limit_of(RLIMIT_NOFILE).rlim_max;

	if (hard < DESCRIPTORS_WANTED)
		finding_set(finding, "raise `ulimit -Hn` to 1024 or more",
			    "the service may open only %llu, enough for few programs", hard);
	else
		finding_set(finding, NULL, "the service may open %llu", hard);
}

static void check_size(struct finding *finding, unsigned int resource,
		       unsigned long long needed_bytes, const char *remedy)
{
	const unsigned long long bytes = limit_of(resource).rlim_cur;

	if (bytes == RLIM_INFINITY)
		finding_set(finding, NULL, "unlimited");
	else
		finding_set(finding, bytes < needed_bytes ? remedy : NULL,
			    "limited to %llu KiB, and a fabric's sparse memory needs %llu KiB",
			    bytes / KIB, needed_bytes / KIB);
}

void check_file_size(struct finding *finding)
{
	check_size(finding, RLIMIT_FSIZE, ARENA_BYTES, "run `ulimit -f unlimited`");
}

void check_address_space(struct finding *finding)
{
	check_size(finding, RLIMIT_AS, ADDRESS_SPACE_NEEDED_BYTES, "run `ulimit -v unlimited`");
}

void check_runtime_directory(struct finding *finding)
{
	static const char remedy[] = "set " ENV_RUNTIME_DIR " to a directory of your own";
	char home[PATH_MAX];
	struct error err;

	if (directory_find_home(home, &err))
		take_error(finding, &err, remedy);
	else if (access(home, W_OK | X_OK))
		finding_set(finding, remedy, "cannot write in %s: %s", home, strerror(errno));
	else
		finding_set(finding, NULL, "%s is yours alone", home);
}

void check_wire_port(struct finding *finding)
{
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(ROCE_UDP_PORT),
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)))
		finding_set(
			finding,
			errno == EADDRINUSE
				? "for --wire, stop its holder (another fabric, or the rdma_rxe "
				  "module), or use a network namespace"
				: "for --wire, allow UDP sockets and run `ip link set lo up`",
			"cannot bind UDP port %d on loopback: %s", ROCE_UDP_PORT, strerror(errno));
	else
		finding_set(finding, NULL, "UDP port %d is free on loopback", ROCE_UDP_PORT);
	if (fd >= 0)
		close(fd);
}
