"""`verbfab doctor` on a sound machine, and on one with each fault."""

import json
import shutil
from pathlib import Path

import support
from support.namespace import namespace
from support.sandbox import SandboxTest, compile_program

UNDER_FILTER = """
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
        BPF_JUMP(BPF_JMP | BPF_JEQ, CALL, 0, 1),
        BPF_STMT(BPF_RET, ACTION),
        BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
    };
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){ 4, steps });
    return execv(argv[1], argv + 1);
}
"""
HOLD_PORT = """
import socket, subprocess, sys
with socket.socket(type=socket.SOCK_DGRAM) as held:
    held.bind(("127.0.0.1", 4791))
    subprocess.run(sys.argv[1:])
"""


class DoctorTest(SandboxTest):
    def assert_finds(self, name, status, phrase, *prefix, env=None):
        command = (*prefix, support.product(), "doctor", "--json")
        result = support.run(*command, env={**self.env, **(env or {})})
        report = json.loads(result.stdout)
        (check,) = (check for check in report["checks"] if check["name"] == name)
        self.assertEqual(check["status"], status, result)
        self.assertIn(phrase, f"{check['finding']} {check['remedy']}")
        self.assertEqual(check["remedy"] is None, status == "ok")
        self.assertEqual(result.returncode, int(not report["ok"]))
        if status == "failed":
            self.assertFalse(report["ok"])

    def test_a_sound_machine_passes(self):
        self.assertRegex(self.verbfab("doctor").check().stdout, r"ok +provider")
        self.assertEqual(self.fabrics(), [])

    def test_low_limits_are_named(self):
        for flag, value, name, status in (
            ("n", 64, "descriptors", "warning"),
            ("f", 1000, "file_size", "failed"),
            ("v", 1000000, "address_space", "failed"),
        ):
            with self.subTest(name):
                script = f'ulimit -{flag} {value}; exec "$@"'
                self.assert_finds(name, status, "ulimit", "bash", "-c", script, "bash")

    def test_an_old_library_without_a_provider_is_named(self):
        folder = support.scratch_dir()
        library = Path(shutil.copy(compile_program("", "-shared"), folder))
        library = library.rename(folder / "libibverbs.so.1.8.28.0")
        (folder / "libibverbs.so.1").symlink_to(library)
        env = {"LD_LIBRARY_PATH": str(folder)}
        self.assert_finds("rdma_core", "warning", "version 28", env=env)
        self.assert_finds("provider", "failed", "ibverbs-providers", env=env)

    def test_seccomp_policies_are_named(self):
        refuse, kill = "SECCOMP_RET_ERRNO|EPERM", "SECCOMP_RET_KILL_PROCESS"
        for call, action, *expected in (
            ("process_vm_writev", refuse, "process_vm", "warning", "refuses"),
            ("process_vm_writev", kill, "process_vm", "warning", "kills"),
            ("pwrite64", refuse, "proc_mem", "failed", "/proc/self/mem"),
        ):
            with self.subTest(call=call, action=action):
                wrapper = compile_program(UNDER_FILTER, f"-DCALL=SYS_{call}", f"-DACTION={action}")
                self.assert_finds(*expected, wrapper)

    def test_a_missing_runtime_directory_is_named(self):
        env = {"VERBFAB_RUNTIME_DIR": f"{self.runtime}/\udcff"}
        self.assert_finds("runtime_directory", "failed", "VERBFAB_RUNTIME_DIR", env=env)

    def test_a_taken_port_is_named(self):
        with namespace("doctor") as machine:
            self.assert_finds("wire_port", "ok", "4791", *machine.command())
            holder = machine.command("/usr/bin/python3", "-c", HOLD_PORT)
            self.assert_finds("wire_port", "warning", "in use", *holder)


if __name__ == "__main__":
    support.main()
