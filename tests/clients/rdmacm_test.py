"""The stock librdmacm programs connect, and a program of ours gets Linux's events and errors."""

import json
import os
import random
import signal

import support
from support.perftest import parse_report
from support.rdma_cm import node_address, rping, run_cm_pair, run_cmtime, serving
from support.subnet import OnSubnet

GROUP = "239.1.2.3"


class RdmaCmCase(support.FabricTestCase):
    @classmethod
    def setUpClass(cls):
        support.require("rping", "rdma", "ip")
        super().setUpClass()
        cls.address = node_address(cls.fabric, "a")

    def link_local_address(self):
        shown = self.fabric.run("ip", "-j", "-6", "addr", "show", "vfab0", node="a").check().stdout
        return json.loads(shown)[0]["addr_info"][0]["local"]

    def pair(self, server, client, nodes=("a", "b")):
        return run_cm_pair(self.fabric, server, client, nodes)


class Addresses(RdmaCmCase):
    def ping(self, bound, called, nodes=("a", "b")):
        with self.subTest(bound=bound, called=called, nodes=nodes):
            rping(self.fabric, nodes=nodes, address=called, bound=bound)

    def test_a_nodes_address_reaches_its_listener_on_any_local_address(self):
        for bound in ("0.0.0.0", "::", "127.0.0.1", self.address):
            self.ping(bound, self.address)

    def test_loopback_reaches_the_default_node(self):
        for client_node in (None, "b"):
            self.ping("127.0.0.1", "127.0.0.1", (None, client_node))
            self.ping("::1", "::1", (None, client_node))

    def test_the_hosts_addresses_reach_the_default_node(self):
        interfaces = json.loads(support.run("ip", "-j", "addr", "show").check().stdout)
        held = [entry for interface in interfaces for entry in interface["addr_info"]]
        for address in [entry["local"] for entry in held if entry.get("scope") == "global"][:2]:
            self.ping(address, address, (None, "b"))

    def test_link_local_address(self):
        address = self.link_local_address() + "%vfab0"
        self.ping(address, address)

    def test_each_node_has_its_own_ports(self):
        with serving(self.fabric, "rping", "-s", node="c"):
            self.ping("0.0.0.0", self.address)
            refused = self.fabric.run("rping", "-c", "-a", "127.0.0.1", node="c")
        self.assertIn("RDMA_CM_EVENT_REJECTED, error 8", refused.stderr)


class StockPrograms(RdmaCmCase):
    def test_ucmatose(self):
        for flags in ([], ["-m"], ["-t", 96, "-a", 12]):
            common = ["ucmatose", "-c", 4, *flags]
            for side in self.pair(common, [*common, "-s", self.address]):
                self.assertIn("data transfers complete", side.stdout)

    def test_ucmatose_by_gid(self):
        path = f"/sys/class/infiniband/*/ports/1/gids/{self.fabric.gid_index or 0}"
        gid = self.fabric.run("sh", "-c", f"cat {path}", node="a").check().stdout.strip()
        common = ["ucmatose", "-f", "gid", "-P", "ib"]
        with self.fabric.start(*common, "-b", gid, node="a") as server:
            # `rdma` does not list AF_IB listeners, so the client tries until it is not refused.
            server.wait_for(
                lambda: (
                    "data transfers complete" in self.fabric.run(*common, "-s", gid).stdout
                    or server.has_ended()
                ),
                "a client was served",
            )
            self.assertIn("data transfers complete", server.wait().check().stdout)

    def test_udaddy(self):
        for side in self.pair(["udaddy"], ["udaddy", "-s", self.address]):
            self.assertIn("data transfers complete", side.stdout)

    def test_mckey(self):
        # Each side pauses for three seconds after joining.
        common = ["stdbuf", "-oL", "mckey", "-m", GROUP]
        with self.fabric.start(*common, node="a") as receiver:
            receiver.wait_for_output("joined dgid")
            self.fabric.run(*common, "-s", "-o", node="b").check()
            self.assertIn("data transfers complete", receiver.wait().check().stdout)

    def test_synchronous_calls(self):
        for side in self.pair(["rdma_server"], ["rdma_client", "-s", self.address]):
            self.assertIn("end 0", side.stdout)

    def test_rsockets(self):
        for name in ("rstream", "riostream"):
            common = [name, "-T", "v", "-T", "b", "-S", 70000, "-C", 5, "-I", 4]
            for side in self.pair(common, [*common, "-s", self.address]):
                self.assertIn("custom", side.stdout)
                self.assertNotIn("verification failed", side.stdout)

    def test_rcopy(self):
        data = random.Random(1).randbytes(1_000_003)
        folder = support.scratch_dir()
        (folder / "original").write_bytes(data)
        with serving(self.fabric, "stdbuf", "-o0", "rcopy", node="d") as server:
            target = f"{node_address(self.fabric, 'd')}:{folder / 'copy'}"
            self.fabric.run("rcopy", folder / "original", target, node="b").check()
            server.wait_for_output("done")
        self.assertEqual((folder / "copy").read_bytes(), data)

    def test_cmtime(self):
        with self.make_fabric() as fabric:
            self.assertGreater(run_cmtime(fabric, 200)["connect"], 0)

    def test_perftest(self):
        support.require("ib_write_bw")
        for tool in (["ib_write_bw"], ["ib_read_lat"], ["ib_send_bw", "-c", "UD"]):
            common = [*tool, "-R", "-F", "-n", 100, "-s", 1024]
            _, client = self.pair(common, [*common, self.address])
            self.assertEqual(parse_report(client)[0].iterations, 100)


class Calls(RdmaCmCase):
    def check(self, *cases, timeout=60):
        command = [support.program("cm_calls"), self.address, *cases]
        result = self.fabric.run(*command, node="a", timeout=timeout).check()
        self.assertEqual(result.stdout.splitlines(), [f"ok {case}" for case in cases])

    def test_failed_connections(self):
        self.check("refused", "rejected", "unreachable", "killed")

    def test_a_disconnection_waits_behind_an_unpolled_message(self):
        self.check("last_message")

    def test_under_check_it_does_not_wait_for_a_program_that_sleeps(self):
        command = [support.program("cm_calls"), "127.0.0.1", "no_grace"]
        support.run_private(*command, options=("--check",)).check()

    def test_a_request_may_come_just_before_its_listener(self):
        self.check("early")

    def test_parameters_and_private_data(self):
        self.check("connected", "lookup")

    def test_ports_and_options(self):
        self.check("ports", "options")

    def test_channels(self):
        self.check("migration", "waiting")

    def test_a_request_beyond_the_backlog_is_repeated(self):
        self.check("backlog")

    @support.long
    def test_a_peer_that_never_answers(self):
        self.check("timed_out", timeout=200)

    def test_a_killed_service_ends_the_wait_for_an_event(self):
        command = [support.program("cm_calls"), self.address, "orphaned"]
        with support.Fabric() as fabric, fabric.start(*command) as program:
            program.wait_for_output("waiting")
            os.kill(fabric.query("status")["pid"], signal.SIGKILL)
            self.assertIn("ok orphaned", program.wait().stdout)


@support.sample("test_ucmatose", "test_udaddy", "test_mckey")
class StockProgramsOnPackets(StockPrograms):
    fabric_options = support.PACKET_PATH


class RsocketsOnHns(RdmaCmCase):
    """They ask for more inline data than version 44's provider has room for."""

    fabric_options = ("--adapter", "hns")
    test_rsockets = StockPrograms.test_rsockets


@support.long
class AddressesOnPackets(Addresses):
    fabric_options = support.PACKET_PATH


@support.sample("test_ucmatose_by_gid", "test_udaddy", "test_mckey")
class StockProgramsOnInfiniBand(OnSubnet, StockPrograms):
    pass


@support.long
class StockProgramsOnInfiniBandPackets(OnSubnet, StockPrograms):
    fabric_options = support.PACKET_PATH


@support.sample(
    "test_a_nodes_address_reaches_its_listener_on_any_local_address", "test_link_local_address"
)
class AddressesOnInfiniBand(OnSubnet, Addresses):
    pass


if __name__ == "__main__":
    support.main()
