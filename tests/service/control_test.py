"""The service's control socket under clients that are slow, wrong or too many."""

import json
import os
import re
import socket
import time
import unittest
from pathlib import Path

import support
from support.sandbox import SandboxTest, wait_for_end
from support.workspace import IS_ROOT


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


class ControlTest(SandboxTest):
    def connect(self, as_owner=True, fabric="default"):
        client = socket.socket(socket.AF_UNIX)
        client.settimeout(60)
        own_uid = os.geteuid()
        os.seteuid(self.home.stat().st_uid if as_owner else own_uid)
        try:
            client.connect(str(self.home / fabric / "control.sock"))
        finally:
            os.seteuid(own_uid)
        with client:  # the file keeps the connection open
            return self.cleanup.enter_context(client.makefile("rwb", buffering=0))

    def ask(self, client, **request):
        client.write(json.dumps(request).encode() + b"\n")
        return json.loads(client.readline())

    def version(self, fabric="default"):
        refusal = self.ask(self.connect(fabric=fabric), command="status", version="0")["error"]
        return re.search(r"runs version (.*), but", refusal)[1]

    def test_a_node_costs_one_file_and_thousands_end_quietly(self):
        def cost():
            paths = [
                Path(top, name)
                for top, *parts in os.walk(folder)
                for part in parts
                for name in part
            ]
            return len(paths), sum(path.lstat().st_blocks for path in paths) * 512

        nodes = 4000
        run, _ = self.hold("--private")
        folder = self.home / self.fabrics()[0]
        client = self.connect(fabric=folder.name)
        version = self.version(folder.name)
        files, size = cost()
        for node in range(nodes):
            request = {"version": version, "node": f"n{node}", "options": []}
            self.assertIn("result", self.ask(client, command="join", **request))
        self.assertLess(cost()[0] - files, 2 * nodes)
        self.assertLess(cost()[1] - size, 4096 * nodes)
        self.assertEqual(run.wait().check().stderr, "")
        support.wait_until(lambda: not self.fabrics(), "the fabric's files to go")

    def test_another_version_may_only_end_the_fabric(self):
        pid = self.up()["pid"]
        client = self.connect()
        self.assertIn("verbfab down", self.ask(client, command="join", version="0")["error"])
        self.assertIn("result", self.ask(client, command="down", version="0"))
        wait_for_end(pid)

    def test_bad_requests_get_errors_and_the_connection_lives(self):
        self.up()
        client, version = self.connect(), self.version()
        for line in (b"\n", b"[]\n", b"\xff\0\n", b"{}\n", b"[" * 10000 + b"\n"):
            client.write(line)
            self.assertIn("error", json.loads(client.readline()))
        self.assertIn("no command", self.ask(client, command="x", version=version)["error"])
        self.assertIn("error", self.ask(client, command="join", version=version, options=[1]))
        self.assertIn("result", self.ask(client, command="nodes", version=version))

    def test_an_endless_request_is_cut_off(self):
        self.up()
        client = self.connect()
        with self.assertRaises(ConnectionError):
            for _ in range(1000):
                client.write(b" " * 65536)
        self.query("status")

    def test_a_client_that_does_not_read_delays_nobody_and_loses_nothing(self):
        self.up()
        client, version = self.connect(), self.version()
        for index in range(20):
            self.ask(client, command="join", version=version, node=f"n{index}")
        requests = ["status"] * 60 + ["leave", "nodes"]
        lines = (json.dumps({"command": name, "version": version}) + "\n" for name in requests)
        client.write("".join(lines).encode())
        self.assertEqual(len(self.query("status")["nodes"]), 21)
        with open(client.fileno(), "rb", closefd=False) as stream:
            os.set_blocking(client.fileno(), True)
            replies = [json.loads(stream.readline())["result"] for _ in requests]
        self.assertEqual(replies.pop(-2), {"ending": False})
        self.assertEqual({len(reply["nodes"]) for reply in replies}, {21})

    @unittest.skipUnless(IS_ROOT, "only root can reach another user's socket")
    def test_another_user_is_not_heard(self):
        self.up()
        self.assertEqual(self.connect(as_owner=False).readline(), b"")

    def test_running_out_of_descriptors_is_named_and_passes(self):
        self.cleanup.callback(self.verbfab, "down")
        pid = json.loads(self.shell('ulimit -n 40; "$V" up --json').check().stdout)["pid"]
        crowd = [self.connect() for _ in range(60)]
        self.assert_fails(self.verbfab("status"), 1, "Too many open files", "ulimit")
        before = cpu_ticks(pid)
        time.sleep(0.3)
        self.assertLessEqual(cpu_ticks(pid) - before, 1)
        for client in crowd:
            client.close()
        support.wait_until(lambda: self.verbfab("status").returncode == 0, "the service's recovery")


if __name__ == "__main__":
    support.main()
