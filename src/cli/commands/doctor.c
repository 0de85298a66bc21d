/* cli/commands/doctor.c: reports whether this machine can run verbfab, and what to mend. */

#include "base/error.h"
#include "base/printable.h"
#include "cli/output.h"
#include "client/directory.h"
#include "client/launch.h"
#include "datapath/arena.h"
#include "datapath/fence.h"
#include "fault/rule.h"
#include "proto/ib/packet.h"
#include "providers/adapters.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <libgen.h>
#include <limits.h>
#include <link.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

struct remark {
	char text[512];
	const char *remedy; /* NULL if all is well */
};

static PRINTF_LIKE(3, 4) void remark_set(struct remark *remark, const char *remedy,
					 const char *format, ...)
{
	va_list values;

	va_start(values, format);
	(void)vsnprintf(remark->text, sizeof(remark->text), format, values);
	va_end(values);
	remark->remedy = remedy;
	/* A path may hold anything, and the text goes to terminals and into JSON. */
	make_printable(remark->text);
}

/* The first checks concern the libibverbs that a program would load, and its provider. */

#define VERBS_LIBRARY "libibverbs.so.1"
#define OLDEST_TESTED_RELEASE 44
#define INSTALL_PROVIDERS "install ibverbs-providers (Debian, Ubuntu) or libibverbs (Fedora, RHEL)"

static bool find_library(char path[PATH_MAX])
{
	void *library = dlopen(VERBS_LIBRARY, RTLD_LAZY);
	struct link_map *map;

	if (!library)
		return false;

	const bool found =
		!dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) && realpath(map->l_name, path);

	dlclose(library);
	return found;
}

/* The file is libibverbs.so.1.ABI.RELEASE.PATCH. Returns 0 for any other name. */
static unsigned long release_of(const char *path)
{
	const char *name = strstr(strrchr(path, '/'), VERBS_LIBRARY ".");
	const char *dot = name ? strchr(name + sizeof(VERBS_LIBRARY), '.') : NULL;

	return dot ? strtoul(dot + 1, NULL, 10) : 0;
}

static void check_rdma_core(struct remark *remark)
{
	char path[PATH_MAX];

	if (!find_library(path)) {
		remark_set(remark, INSTALL_PROVIDERS, "cannot load " VERBS_LIBRARY);
		return;
	}

	const unsigned long release = release_of(path);

	if (!release)
		remark_set(remark, NULL, "%s, whose name gives no version", path);
	else if (release < OLDEST_TESTED_RELEASE)
		remark_set(remark, "install a newer rdma-core, such as conda-forge's",
			   "version %lu, in %s, is older than %d, the oldest that is tested",
			   release, path, OLDEST_TESTED_RELEASE);
	else
		remark_set(remark, NULL, "version %lu, in %s", release, path);
}

static bool has_match(const char *folder, const char *pattern)
{
	char path[PATH_MAX];
	glob_t matches;

	if (snprintf(path, sizeof(path), "%s/%s", folder, pattern) >= PATH_MAX ||
	    glob(path, GLOB_BRACE, NULL, &matches))
		return false;
	globfree(&matches);
	return true;
}

static bool has_provider(const char *folder, const char *name)
{
	char pattern[NAME_MAX];

	(void)snprintf(pattern, sizeof(pattern), "{libibverbs/,}lib%s-rdmav*.so", name);
	return has_match(folder, pattern);
}

static bool is_configured(const char *folder, const char *name)
{
	const char *drivers = getenv("RDMAV_DRIVERS");
	char pattern[NAME_MAX];

	(void)snprintf(pattern, sizeof(pattern), "../etc/libibverbs.d/%s.driver", name);
	return (drivers && strstr(drivers, name)) || has_match("/usr", pattern) ||
	       has_match(folder, pattern);
}

/* Only the default adapter's provider is needed, so a missing one of the others is just told. */
static void report_providers(struct remark *remark, const char *folder)
{
	char found[NAME_MAX] = "", missing[NAME_MAX] = "";

	for (uint32_t kind = 0; kind < ADAPTER_KINDS; kind++) {
		const char *name = adapters[kind]->name;

		if (adapters[kind]->node_type == IBV_NODE_CA)
			word_list_add(has_provider(folder, name) && is_configured(folder, name)
					      ? found
					      : missing,
				      NAME_MAX, name);
	}
	remark_set(remark, NULL, "installed under %s: %s%s%s", folder, found,
		   *missing ? "; --adapter shows no device for " : "", missing);
}

static void check_provider(struct remark *remark)
{
	char path[PATH_MAX];

	if (!find_library(path)) {
		remark_set(remark, INSTALL_PROVIDERS, "there is no libibverbs to load it");
		return;
	}

	const char *folder = dirname(path);

	if (!has_provider(folder, "rxe"))
		remark_set(remark, INSTALL_PROVIDERS, "%s has no rxe provider", folder);
	else if (!is_configured(folder, "rxe"))
		remark_set(remark, "set RDMAV_DRIVERS=rxe, or install the provider again",
			   "libibverbs.d has no rxe.driver, so libibverbs does not load rxe");
	else
		report_providers(remark, folder);
}

/* These checks try what one program needs to reach another's memory. */

#define ALLOW_VM_CALLS                                                                             \
	"for faster large transfers, use --share-memory, or allow the call: "                      \
	"`sysctl kernel.yama.ptrace_scope=0`, or `--cap-add SYS_PTRACE` for a container"

/* This byte lies at the same address in every child. */
static char landing;

static void check_own_memory(struct remark *remark)
{
	const int fd = open("/proc/self/mem", O_RDWR | O_CLOEXEC);

	if (fd < 0 || pwrite(fd, "x", 1, (off_t)(uintptr_t)&landing) != 1)
		remark_set(remark,
			   "mount /proc for writing, and let the security policy allow this file",
			   "cannot write through /proc/self/mem: %s", strerror(errno));
	else
		remark_set(remark, NULL, "/proc/self/mem can be written");
	if (fd >= 0)
		close(fd);
}

static pid_t start_target(void)
{
	const pid_t parent = getpid();
	const pid_t target = fork();

	if (target)
		return target;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	while (getppid() == parent)
		pause();
	_exit(0);
}

/* The writer is the target's sibling, as programs on a fabric are: Yama would let a parent through.
 * It also takes the blow if seccomp kills the caller. Returns its wait status, or -errno. */
static int write_from_sibling(pid_t target)
{
	const pid_t writer = fork();
	int status;

	if (!writer) {
		const struct iovec byte = { &landing, 1 };

		setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
		_exit(process_vm_writev(target, &byte, 1, &byte, 1, 0) == 1 ? 0 : errno);
	}
	return writer < 0 || waitpid(writer, &status, 0) < 0 ? -errno : status;
}

static void check_vm_calls(struct remark *remark)
{
	(void)signal(SIGCHLD, SIG_DFL);

	const pid_t target = start_target();
	const int status = target < 0 ? -errno : write_from_sibling(target);

	if (target > 0) {
		kill(target, SIGKILL);
		waitpid(target, NULL, 0);
	}
	if (status < 0)
		remark_set(remark, "raise `ulimit -u`", "cannot start a process: %s",
			   strerror(-status));
	else if (WIFSIGNALED(status))
		remark_set(remark,
			   "make the seccomp policy allow process_vm_readv and process_vm_writev, "
			   "or refuse them with an errno",
			   "process_vm_writev kills its caller, so large transfers will too");
	else if (WEXITSTATUS(status))
		remark_set(remark, ALLOW_VM_CALLS,
			   "the ptrace or seccomp policy refuses process_vm_writev: %s",
			   strerror(WEXITSTATUS(status)));
	else
		remark_set(remark, NULL, "the ptrace and seccomp policies allow process_vm_writev");
}

static void check_sequences(struct remark *remark)
{
	if (fence_thread_area())
		remark_set(remark, NULL, "restartable sequences are registered");
	else
		remark_set(
			remark,
			"for lower latency, use glibc 2.35 or later, and make the seccomp policy "
			"allow rseq",
			"there are no restartable sequences, so the service executes every "
			"work request");
}

/* These checks concern the files, limits and port that a fabric uses. */

#define DESCRIPTORS_WANTED 1024
#define ADDRESS_SPACE_NEEDED_BYTES (ARENA_CONTEXT_BYTES + (UINT64_C(1) << 30))
#define KIB 1024

/* Our errors end with their remedy, after a semicolon. */
static void take_error(struct remark *remark, const struct error *err, const char *remedy)
{
	const char *end = strrchr(err->text, ';');

	remark_set(remark, remedy, "%.*s",
		   (int)(end ? (size_t)(end - err->text) : strlen(err->text)), err->text);
}

static void check_installation(struct remark *remark)
{
	char path[PATH_MAX];
	struct error err;

	if (installation_find(SERVICE_FILE, path, &err) ||
	    installation_find(TIMED_FILE, path, &err) ||
	    installation_find(PRELOAD_FILE, path, &err))
		take_error(remark, &err, "keep bin/ and lib/ together, or install again");
	else
		remark_set(remark, NULL, "the service and %s are in place", path);
}

static struct rlimit limit_of(unsigned int resource)
{
	struct rlimit limit = { 0 };

	getrlimit(resource, &limit);
	return limit;
}

/* The service raises its own soft limit. */
static void check_descriptors(struct remark *remark)
{
	const unsigned long long hard = limit_of(RLIMIT_NOFILE).rlim_max;

	if (hard < DESCRIPTORS_WANTED)
		remark_set(remark, "raise `ulimit -Hn` to 1024 or more",
			   "the service may open only %llu, enough for few programs", hard);
	else
		remark_set(remark, NULL, "the service may open %llu", hard);
}

static void check_size(struct remark *remark, unsigned int resource,
		       unsigned long long needed_bytes, const char *remedy)
{
	const unsigned long long bytes = limit_of(resource).rlim_cur;

	if (bytes == RLIM_INFINITY)
		remark_set(remark, NULL, "unlimited");
	else
		remark_set(remark, bytes < needed_bytes ? remedy : NULL,
			   "limited to %llu KiB, and a fabric's sparse memory needs %llu KiB",
			   bytes / KIB, needed_bytes / KIB);
}

static void check_file_size(struct remark *remark)
{
	check_size(remark, RLIMIT_FSIZE, ARENA_BYTES, "run `ulimit -f unlimited`");
}

static void check_address_space(struct remark *remark)
{
	check_size(remark, RLIMIT_AS, ADDRESS_SPACE_NEEDED_BYTES, "run `ulimit -v unlimited`");
}

static void check_runtime_directory(struct remark *remark)
{
	static const char remedy[] = "set " ENV_RUNTIME_DIR " to a directory of your own";
	char home[PATH_MAX];
	struct error err;

	if (directory_find_home(home, &err))
		take_error(remark, &err, remedy);
	else if (access(home, W_OK | X_OK))
		remark_set(remark, remedy, "cannot write in %s: %s", home, strerror(errno));
	else
		remark_set(remark, NULL, "%s is yours alone", home);
}

static void check_wire_port(struct remark *remark)
{
	const struct sockaddr_in address = { .sin_family = AF_INET,
					     .sin_port = htons(ROCE_UDP_PORT),
					     .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (fd < 0 || bind(fd, (const struct sockaddr *)&address, sizeof(address)))
		remark_set(remark,
			   errno == EADDRINUSE
				   ? "for --wire, stop its holder (another fabric, or the rdma_rxe "
				     "module), or use a network namespace"
				   : "for --wire, allow UDP sockets and run `ip link set lo up`",
			   "cannot bind UDP port %d on loopback: %s", ROCE_UDP_PORT,
			   strerror(errno));
	else
		remark_set(remark, NULL, "UDP port %d is free on loopback", ROCE_UDP_PORT);
	if (fd >= 0)
		close(fd);
}

static const struct {
	const char *name;
	void (*run)(struct remark *remark);
	bool is_needed; /* else a fault is only a warning */
} checks[] = {
	{ "installation", check_installation, true },
	{ "rdma_core", check_rdma_core, false },
	{ "provider", check_provider, true },
	{ "proc_mem", check_own_memory, true },
	{ "process_vm", check_vm_calls, false },
	{ "rseq", check_sequences, false },
	{ "descriptors", check_descriptors, false },
	{ "file_size", check_file_size, true },
	{ "address_space", check_address_space, true },
	{ "runtime_directory", check_runtime_directory, true },
	{ "wire_port", check_wire_port, false },
};

static void print_remarks(json_t *result)
{
	size_t index;
	json_t *row;

	json_array_foreach(json_object_get(result, "checks"), index, row) {
		printf("%-8s %-18s %s\n", output_text(row, "status"), output_text(row, "name"),
		       output_text(row, "finding"));
		if (json_is_string(json_object_get(row, "remedy")))
			printf("%-27s remedy: %s\n", "", output_text(row, "remedy"));
	}
}

static int examine(const struct arguments *arguments, struct error *err UNUSED)
{
	json_t *rows = json_array();
	bool is_ok = true;

	for (size_t i = 0; i < ARRAY_SIZE(checks); i++) {
		const char *fault = checks[i].is_needed ? "failed" : "warning";
		struct remark remark;

		checks[i].run(&remark);
		if (remark.remedy && checks[i].is_needed)
			is_ok = false;
		json_array_append_new(rows,
				      json_pack("{ss ss ss ss?}", "name", checks[i].name, "status",
						remark.remedy ? fault : "ok", "finding",
						remark.text, "remedy", remark.remedy));
	}
	output_print(arguments, json_pack("{sb so}", "ok", is_ok, "checks", rows), print_remarks);
	return is_ok ? EXIT_SUCCESS : EXIT_FAILURE;
}

const struct command command_doctor = {
	.name = "doctor",
	.usage = "[--json]",
	.summary = "Check that this machine can run verbfab, and give the remedy for each fault.",
	.example = "verbfab doctor --json",
	.options = (const struct command_option[]){ OPTION_JSON, { 0 } },
	.run = examine,
};
