"""Go programs, whose system calls pass libc by, see the machine that others do."""

import functools
import os
import re
import shutil
import signal
import unittest
import urllib.request
from pathlib import Path

import support
from support.container import container
from support.sandbox import SandboxTest, compile_program, process_state, wait_for_end

DEVICE = "/sys/class/infiniband/rxe0"
GUID = f"{DEVICE}/node_guid"
IDENTITY = (f"read:{GUID}", "address:vfab0")
WITHOUT_SECCOMP = """
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>
int main(int argc, char **argv)
{
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_seccomp, 0, 1),
        BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps });
    return execv(argv[1], argv + 1);
}
"""


@functools.cache
def sources() -> Path:
    folder = support.scratch_dir()
    for source in (support.SOURCE / "tests/programs").glob("survey*.go"):
        Path(shutil.copy(source, folder)).chmod(0o644)
    return folder


@functools.cache
def survey(kind: str = "static") -> Path:
    """It is static, dynamic as Go's own linker makes it, or uses libibverbs through cgo."""
    support.require("go", "gcc")
    files = sorted(sources().glob("survey*.go" if kind == "cgo" else "survey.go"))
    env = {"CGO_ENABLED": str(int(kind != "static")), "GOCACHE": str(sources() / "cache")}
    flags = ["-ldflags=-s -w", "-o", sources() / kind]
    support.run("go", "build", *flags, *files, env=env, timeout=300).check()
    return sources() / kind


class GoTest(SandboxTest):
    def setUp(self):
        super().setUp()
        self.up()

    def lines(self, *command, node="a"):
        result = self.verbfab("run", "--node", node, "--", *command).check()
        self.assertEqual(result.stderr, "")
        return result.stdout.splitlines()

    def identity(self, node="a"):
        """What libc's users see."""
        support.require("ip")
        address = self.lines("ip", "-4", "-brief", "address", "show", "vfab0", node=node)
        return [*self.lines("cat", GUID, node=node), address[0].split()[2]]

    def helpers(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            try:
                ours = bytes(self.runtime) in (process / "environ").read_bytes()
                if ours and (process / "comm").read_text() == "verbfab-raw\n":
                    found.append((int(process.name), (process / "cmdline").read_text()))
            except OSError:
                continue
        return {mode.split("\0")[1]: pid for pid, mode in found if mode and process_state(pid)}

    def test_each_kind_of_program_sees_the_node(self):
        for kind in "static", "dynamic", "cgo":
            with self.subTest(kind):
                self.assertEqual(self.lines(survey(kind), *IDENTITY), self.identity())

    def test_cgo_opens_the_device_whose_files_go_reads(self):
        self.assertEqual(
            self.lines(survey("cgo"), "verbs", "list:/sys/class/infiniband", *IDENTITY),
            [DEVICE, "rxe0", *self.identity()],
        )

    def test_listings_are_those_of_libc(self):
        for path in "/sys/class", "/sys/class/net/", "/sys/bus/pci/devices", f"{DEVICE}/ports/1":
            listed = self.lines(survey(), f"list:{path}")[0].split()
            self.assertEqual(listed, sorted(self.lines("ls", "-A", path)))
        self.assertIn("infiniband", self.lines(survey(), "list:/dev")[0].split())
        self.assertIn("uverbs0%", self.lines(survey(), "list:/dev/infiniband")[0].split())

    def test_links_modes_and_errors_are_those_of_libc(self):
        steps = {
            f"resolve:{DEVICE}": self.lines("realpath", DEVICE)[0],
            "relative:infiniband/rxe0/node_guid": self.identity()[0],
            "mode:/dev/infiniband/uverbs0": "Dcrw-rw-rw-",
            f"write:{GUID}": f"open {GUID}: permission denied",
            f"read:{DEVICE}/none": f"open {DEVICE}/none: no such file or directory",
        }
        self.assertEqual(self.lines(survey(), *steps), list(steps.values()))

    def test_the_hosts_files_are_the_programs_own_business(self):
        file = support.scratch_dir() / "infiniband"
        lines = self.lines(survey(), f"write:{file}", f"read:{file}", "read:/proc/self/comm")
        self.assertEqual(lines, ["<nil>", "1", "static"])

    def test_threads_get_one_answer(self):
        lines = self.lines(survey(), "crowd:/sys/class/infiniband")
        self.assertEqual(lines, [f"[rxe0 {self.identity()[1]}]"])

    def test_a_low_limit_on_descriptors_is_no_obstacle(self):
        support.require("prlimit")
        lines = self.lines("prlimit", "--nofile=200", survey(), *IDENTITY)
        self.assertEqual(lines, self.identity())

    @unittest.skipUnless(os.geteuid() == 0, "only root can drop privileges")
    def test_a_daemon_that_drops_privileges_keeps_the_node(self):
        steps = ["drop", "address:vfab0", "list:/sys/class/infiniband", "list:/sys/class/net"]
        runtime = support.scratch_dir()
        os.chown(runtime, 0, 0)
        env = {"VERBFAB_RUNTIME_DIR": str(runtime)}
        result = support.run_private(survey(), *steps, env=env, privileged=True).check()
        if "memory may not be read" in result.stderr:
            self.skipTest("root lacks CAP_SYS_PTRACE")
        self.assertRegex(result.stdout, r"^<nil>\n127\.1\..*\nrxe0\n.*vfab0")

    def test_descendants_are_reached_however_they_start(self):
        python = ["/usr/bin/python3", "-c"]
        support.require(python[0])
        spawn = "import os, sys; os.waitpid(os.posix_spawn(sys.argv[1], sys.argv[1:], {}), 0)"
        by_descriptor = "import os, sys; os.execve(os.open(sys.argv[1], 0), sys.argv[1:], {})"
        for parent in (
            ["sh", "-c", '"$@"; true', "sh"],
            ["env", "-i"],
            [*python, spawn],
            [*python, by_descriptor],
            [survey(), "--", "env"],
        ):
            with self.subTest(parent):
                self.assertEqual(self.lines(*parent, survey(), *IDENTITY), self.identity())
        by_name = self.lines("env", f"PATH=/nowhere:{sources()}", "static", *IDENTITY)
        self.assertEqual(by_name, self.identity())

    def test_a_child_of_go_is_reached_or_named(self):
        result = self.verbfab("run", "--node", "a", survey("cgo"), "--", survey(), *IDENTITY)
        if "ptrace_scope" in result.stderr:
            self.assertNotEqual(Path("/proc/sys/kernel/yama/ptrace_scope").read_text(), "0\n")
        else:
            self.assertEqual(result.check().stdout.splitlines(), self.identity())

    def test_a_c_program_under_go_sees_the_interface_once(self):
        support.require("ip")
        command = ["ip", "-brief", "link"]
        self.assertEqual(self.lines(survey(), "--", *command), self.lines(*command))

    def test_a_nested_run_chooses_its_own_node(self):
        inner = [support.product(), "run", "--node", "b", survey(), *IDENTITY]
        lines = self.lines(survey("cgo"), *IDENTITY, "--", *inner)
        self.assertEqual(lines, self.identity("a") + self.identity("b"))

    def test_a_strict_container_is_no_obstacle(self):
        with container() as place:
            command = place.command(support.product(), "run", "--private", survey(), *IDENTITY)
            result = support.run(*command).check()
        self.assertRegex(result.stdout, r"^[0-9a-f:]{19}\n127\.1\.")

    def test_a_refused_filter_is_explained(self):
        refusing = [compile_program(WITHOUT_SECCOMP), support.product(), "run"]
        for kind in "static", "dynamic":
            result = support.run(*refusing, survey(kind), "address:vfab0", env=self.env).check()
            self.assertEqual(result.stdout, "none\n")
            self.assertRegex(result.stderr, "will not see verbfab's devices.*allows seccomp")

    def test_the_helpers_outlive_run_and_end_with_the_program(self):
        script = 'exec 3<&0; "$1" "$2" wait "$2" <&3 &'
        run = self.start("run", "--node", "a", "sh", "-c", script, "sh", survey(), IDENTITY[0])
        support.wait_until(lambda: run.has_ended() and run.output(), "the first answer")
        helpers = self.helpers()
        self.assertEqual(set(helpers), {"--supervise", "--work"})
        os.kill(helpers["--supervise"], signal.SIGTERM)
        os.kill(helpers["--work"], signal.SIGKILL)
        support.wait_until(lambda: not Path(f"/proc/{helpers['--work']}").exists(), "its reaping")
        run.stdin.close()
        wait_for_end(helpers["--supervise"])
        guid = self.identity()[0]
        self.assertEqual(run.output().split(), [guid, "waited", guid])
        self.assertEqual(self.helpers(), {})

    def test_the_exporter_serves_live_counters(self):
        support.require("prometheus-node-exporter")
        port = support.free_port()
        options = ["--collector.disable-defaults", "--collector.infiniband", "--collector.netclass"]
        listen = f"--web.listen-address=127.0.0.1:{port}"
        exporter = self.start("run", "--node", "a", "prometheus-node-exporter", listen, *options)
        support.wait_until(lambda: support.is_listening(port), "the exporter")
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def packets():
            with direct.open(f"http://127.0.0.1:{port}/metrics", timeout=30) as reply:
                text = reply.read().decode()
            self.assertIn('node_network_up{device="vfab0"} 1', text)
            name = 'node_infiniband_port_packets_transmitted_total{device="rxe0",port="1"}'
            found = re.findall(rf"{re.escape(name)} (\d+)", text)
            self.assertEqual(len(found), 1, exporter.output())
            return int(found[0])

        self.assertEqual(packets(), 0)
        self.lines(support.program("hold_resources"), 1, 0, 2048)
        self.assertEqual(packets(), 3)


if __name__ == "__main__":
    support.main()
