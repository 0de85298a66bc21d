"""The umad and issm devices, under stock libibumad and the tools that describe a port."""

import contextlib
import re
import unittest

import support
from support.by_hand import LIDS, ByHand, routes
from support.subnet import Subnet


class Calls(unittest.TestCase):
    options = ()

    @classmethod
    def setUpClass(cls):
        cls.fabric = cls.enterClassContext(ByHand(*cls.options))
        for switch in ("left", "right"):
            cls.fabric.set_linear(switch, routes(switch))
        server = cls.fabric.start(support.program("umad_calls"), 0, "serve", node="b")
        cls.enterClassContext(server).wait_for_output("serving")

    def check(self, *cases):
        result = self.fabric.run(support.program("umad_calls"), LIDS["b"], *cases, node="a").check()
        self.assertEqual(result.stdout.splitlines(), [f"ok {case}" for case in cases])

    def test_agents(self):
        self.check("echo", "agents", "bad_calls", "old_header")

    def test_time_outs_and_retries(self):
        self.check("time_outs")

    def test_rmpp_both_ways(self):
        self.check("long_messages", "small_buffer")

    def test_a_program_may_write_far_ahead_of_its_reads(self):
        self.check("flood")

    def test_threads_share_a_file(self):
        self.check("threads")

    def test_a_child_forked_among_threads_registers_agents(self):
        self.check("forks")

    def test_issm_has_one_holder(self):
        self.check("issm")


@support.sample("test_agents", "test_rmpp_both_ways")
class CallsOnPackets(Calls):
    options = support.PACKET_PATH


class Tools(unittest.TestCase):
    HOSTS = 32

    @classmethod
    def setUpClass(cls):
        support.require("ibstat")
        cls.subnet = cls.enterClassContext(Subnet("fat-tree:8,2"))
        cls.far = f"host-{cls.HOSTS - 1}"
        port = cls.output("ibv_devinfo", "-v", node=cls.far)
        cls.lid = int(re.search(r"port_lid:\s+(\d+)", port)[1])
        cls.gid = re.search(r"GID\[  0\]:\s+([0-9a-f:]+)", port)[1]

    @classmethod
    def output(cls, *command, node=None):
        return cls.subnet.run(*command, node=node).check().stdout

    def test_ibstat(self):
        text = self.output("ibstat", node=self.far)
        guid = self.gid.replace(":", "")[16:]
        for line in ("State: Active", "Physical state: LinkUp", "Link layer: InfiniBand"):
            self.assertIn(line, text)
        self.assertIn(f"Base lid: {self.lid}\n", text)
        self.assertIn(f"Port GUID: 0x{guid}\n", text)

    def test_ibstatus(self):
        text = self.output("ibstatus", node=self.far)
        self.assertRegex(text, rf"default gid:\s+{self.gid}\n\s+base lid:\s+{self.lid:#x}\n")
        self.assertRegex(text, r"state:\s+4: ACTIVE")

    def test_ibaddr(self):
        own = self.output("ibaddr", node=self.far)
        self.assertIn(f"LID start {self.lid:#x} end {self.lid:#x}", own)
        self.assertEqual(self.output("ibaddr", self.lid), own)

    def expect_answer(self, wanted, tool, *question):
        """A server prints nothing once it is ready, so ask until it answers."""
        with self.subnet.start(tool, "-S", node=self.far) as server:
            command = [tool, "-t", 100, *question]
            server.wait_for(lambda: wanted in self.subnet.run(*command).stdout, repr(wanted))

    def test_ibping(self):
        self.expect_answer("3 received, 0% packet loss", "ibping", "-f", "-c3", self.lid)

    def test_ibsysstat(self):
        self.expect_answer("cpu 0: model", "ibsysstat", self.lid, "cpu")

    def test_fifty_clients_on_many_nodes(self):
        calls = support.program("umad_calls")
        with contextlib.ExitStack() as running:
            server = running.enter_context(self.subnet.start(calls, 0, "serve", node=self.far))
            server.wait_for_output("serving")
            # Each stays until its input ends, so all are open at once.
            clients = [
                running.enter_context(
                    self.subnet.start(
                        calls, self.lid, "echo", "stay", node=f"host-{i % self.HOSTS}"
                    )
                )
                for i in range(50)
            ]
            for client in clients:
                client.wait_for_output("staying")
            for client in clients:
                self.assertIn("ok stay", client.wait().check().stdout)


class RoCE(unittest.TestCase):
    def test_a_port_has_both_devices(self):
        folder = "/sys/class/infiniband_mad"
        script = (
            f"cat {folder}/umad0/ibdev {folder}/issm0/port; stat -c %t:%T /dev/infiniband/issm0"
        )
        shown = support.run_private("sh", "-c", script).check().stdout
        self.assertEqual(shown.split(), ["rxe0", "1", "e7:40"])

    def test_ibstat(self):
        support.require("ibstat")
        self.assertIn("Link layer: Ethernet", support.run_private("ibstat").check().stdout)


if __name__ == "__main__":
    support.main()
