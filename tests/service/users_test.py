"""What one unprivileged user can do to the fabrics of another: nothing."""

import os
import stat
import sys
import unittest

import support
from support.process import Process
from support.sandbox import SandboxTest
from support.workspace import IS_ROOT

STRANGER = 54321
AS_STRANGER = ("setpriv", f"--reuid={STRANGER}", f"--regid={STRANGER}", "--clear-groups")
SOCKETS = {"control.sock": "SOCK_STREAM", "programs.sock": "SOCK_SEQPACKET"}
CALL = """
import socket, sys
with socket.socket(socket.AF_UNIX, getattr(socket, sys.argv[2])) as line:
    line.connect(sys.argv[1])
    print(line.recv(1))
"""
LISTEN = """
import os, socket, sys
with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as listener:
    listener.bind(sys.argv[1])
    os.chmod(sys.argv[1], 0o777)
    listener.listen()
    print("listening", flush=True)
    print(listener.accept()[0].recv(100))
"""


@unittest.skipUnless(IS_ROOT, "only root can act as two users")
class Users(SandboxTest):
    def setUp(self):
        support.require("setpriv")
        super().setUp()
        # Like /tmp.
        os.chown(self.runtime, 0, 0)
        self.runtime.chmod(0o1777)

    def stranger(self, *command, **env):
        return support.run(*AS_STRANGER, *command, env={**self.env, **env}, privileged=True)

    def test_a_fabric_cannot_be_joined_read_or_stopped(self):
        status = self.up()
        folder, verbfab = status["directory"], support.product()
        for words in (("status",), ("log",), ("down",), ("run", "true")):
            result = self.stranger(verbfab, *words, VERBFAB_DIR=folder)
            self.assert_fails(result, 1, "Permission denied")
        self.assert_fails(self.stranger(verbfab, "status"), 1, "not running")
        self.stranger(verbfab, "down").check()
        self.stranger(verbfab, "run", "ibv_devinfo").check()
        for command in (
            ("ls", self.home),
            ("ls", f"/proc/{status['pid']}/fd"),
            ("mv", self.home, self.runtime / "moved"),
        ):
            self.assertRegex(self.stranger(*command).stderr, "denied|not permitted")
        self.assertEqual(self.query("status")["pid"], status["pid"])

    def test_the_sockets_refuse_a_stranger_even_with_open_modes(self):
        folder = self.home / self.up()["fabric"]
        for path in (self.home, folder, *(folder / name for name in SOCKETS)):
            self.cleanup.callback(path.chmod, path.stat().st_mode)
            self.assertEqual(stat.S_IMODE(path.stat().st_mode) & 0o077, 0)
            path.chmod(0o777)
        for name, kind in SOCKETS.items():
            heard = self.stranger(sys.executable, "-c", CALL, folder / name, kind)
            self.assertEqual(heard.check().stdout, "b''\n")

    def test_the_service_has_only_unix_sockets(self):
        support.require("ss")
        pid = self.up()["pid"]
        self.verbfab("status", "--prometheus").check()
        listed = support.run("ss", "--all", "--processes", "--no-header").check().stdout
        kinds = {line.split()[0] for line in listed.splitlines() if f"pid={pid}," in line}
        self.assertEqual(kinds, {"u_str", "u_seq", "u_dgr"})

    def test_a_planted_home_is_refused_and_the_remedy_works(self):
        target = support.scratch_dir()
        for plant in (("mkdir", "-m777"), ("mkdir", "-m700"), ("ln", "-s", target), ("mkfifo",)):
            with self.subTest(plant):
                self.stranger(*plant, self.home).check()
                result = self.verbfab("run", "true")
                self.assert_fails(result, 1, "have its owner remove it", "set VERBFAB_RUNTIME_DIR")
                self.assertIn("VERBFAB_RUNTIME_DIR", self.verbfab("doctor").stdout)
                self.stranger("rm", "-d", self.home).check()
        self.assertEqual(os.listdir(target), [])
        self.verbfab("run", "ibv_devinfo", env={"VERBFAB_RUNTIME_DIR": str(target)}).check()

    def test_a_strangers_folder_is_not_used_for_the_home(self):
        folder = self.runtime / "planted"
        self.stranger("mkdir", "-m1777", folder).check()
        result = self.verbfab("run", "true", env={"VERBFAB_RUNTIME_DIR": str(folder)})
        self.assert_fails(result, 1, "belongs to another user", "set VERBFAB_RUNTIME_DIR")
        self.assertEqual(os.listdir(folder), [])

    def test_a_program_tells_nothing_to_a_stranger_at_its_fabrics_path(self):
        program = self.start("run", "sh", "-c", "echo ready; read line; exec ibv_devinfo")
        program.wait_for_output("ready")
        path = self.home / "default/programs.sock"
        for folder in (self.home, path.parent):
            self.cleanup.callback(lambda folder=folder: folder.exists() and folder.chmod(0o700))
            folder.chmod(0o777)
        path.unlink()
        with Process(*AS_STRANGER, sys.executable, "-c", LISTEN, path, privileged=True) as other:
            other.wait_for_output("listening")
            self.assertIn("the user who started it", program.wait().stderr)
            self.assertEqual(other.wait().stdout, "listening\nb''\n")


if __name__ == "__main__":
    support.main()
