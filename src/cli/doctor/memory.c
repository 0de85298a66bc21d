/* cli/doctor/memory.c: tries what one program needs to reach another's memory. */
#include "cli/doctor/checks.h"

#include "datapath/fence.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#define ALLOW_VM_CALLS                                                                             \
	"for faster large transfers, use --share-memory, or allow the call: "                      \
	"`sysctl kernel.yama.ptrace_scope=0`, or `--cap-add SYS_PTRACE` for a container"

/* At the same address in every child. */
static char landing;

void check_own_memory(struct finding *finding)
{
	const int fd = open("/proc/self/mem", O_RDWR | O_CLOEXEC);

	if (fd < 0 || pwrite(fd, "x", 1, (off_t)(uintptr_t)&landing) != 1)
		finding_set(finding,
			    "mount /proc for writing, and let the security policy allow this file",
			    "cannot write through /proc/self/mem: %s", strerror(errno));
	else
		finding_set(finding, NULL, "/proc/self/mem can be written");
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

void check_vm_calls(struct finding *finding)
{
	(void)signal(SIGCHLD, SIG_DFL);

	const pid_t target = start_target();
	const int status = target < 0 ? -errno : write_from_sibling(target);

	if (target > 0) {
		kill(target, SIGKILL);
		waitpid(target, NULL, 0);
	}
	if (status < 0)
		finding_set(finding, "raise `ulimit -u`", "cannot start a process: %s",
			    strerror(-status));
	else if (WIFSIGNALED(status))
		finding_set(finding,
			    "make the seccomp policy allow process_vm_readv and process_vm_writev, "
			    "or refuse them with an errno",
			    "process_vm_writev kills its caller, so large transfers will too");
	else if (WEXITSTATUS(status))
		finding_set(finding, ALLOW_VM_CALLS,
			    "the ptrace or seccomp policy refuses process_vm_writev: %s",
			    strerror(WEXITSTATUS(status)));
	else
		finding_set(finding, NULL,
			    "the ptrace and seccomp policies allow process_vm_writev");
}

void check_sequences(struct finding *finding)
{
	if (fence_thread_area())
		finding_set(finding, NULL, "restartable sequences are registered");
	else
		finding_set(
			finding,
			"for lower latency, use glibc 2.35 or later, and make the seccomp policy "
			"allow rseq",
			"there are no restartable sequences, so the service executes every "
			"work request");
}
