"""The stock clients run on rdma-core's hns provider, also against an rxe node."""

import unittest
from pathlib import Path

import support
from clients import libfabric_test, mpi_test, perftest_test, pingpong_test, ucx_test
from support.middleware import describe_node
from support.perftest import parse_report, run_perftest
from support.rdma_cm import node_address, run_cm_pair, serving

HNS = ("--adapter", "hns")


class Device(unittest.TestCase):
    def setUp(self):
        support.require("ibv_devinfo")

    def test_it_is_a_hip09(self):
        shown = support.run_private("ibv_devinfo", "-v", options=HNS).check().stdout
        for line in (r"hca_id:\s+hns_0", r"vendor_id:\s+0x19e5", r"hw_ver:\s+0x130"):
            self.assertRegex(shown, line)
        self.assertRegex(shown, r"GID\[\s+1\]:\s+::ffff:127\.1\.0\.1, RoCE v2")

    def test_a_limit_is_a_size_that_the_provider_can_ask_for(self):
        options = (*HNS, "--limit", "max_cqe=1000")
        shown = support.run_private("ibv_devinfo", "-v", options=options).check().stdout
        self.assertRegex(shown, r"max_cqe:\s+512\n")

    def test_mistakes_are_refused(self):
        for options in (("--adapter", "mlx4"), (*HNS, "--link-layer", "ib")):
            self.assertIn("--adapter", support.run_private("true", options=options).stderr)


@support.sample("test_data_arrives_intact", "test_sleeping_on_completion_events")
class Pingpong(pingpong_test.DefaultMemory):
    fabric_options = HNS
    transports = ("rc", "ud", "srq")


class Xrc(support.FabricTestCase):
    fabric_options = HNS

    def setUp(self):
        """The programs leave their domains' files, which would stop another user's run."""
        for name in ("xrc_domain", "xrc_domain_client", "xrc_domain_server"):
            path = Path("/tmp", name)
            if not path.exists():
                self.addCleanup(path.unlink, missing_ok=True)

    def test_the_pingpong_polls_and_sleeps(self):
        support.require("ibv_xsrq_pingpong")
        for flags in ([], ["-e"]):
            port = support.free_port()
            server = ["ibv_xsrq_pingpong", "-g", 1, "-p", port, "-n", 20, *flags]
            for side in self.fabric.run_pair(server, [*server, "127.0.0.1"], port):
                self.assertIn("success", side.stdout)

    def through_rdma_cm(self):
        support.require("rdma_xserver", "rdma")
        common = ["-c", "x", "-p", support.free_port()]
        address = node_address(self.fabric, "a")
        return ["rdma_xserver", *common], ["rdma_xclient", "-s", address, *common]

    def test_rdma_cm_connects_it(self):
        for side in run_cm_pair(self.fabric, *self.through_rdma_cm()):
            self.assertIn("end 0", side.stdout)

    def test_an_injected_refusal_ends_a_receive_of_the_srq(self):
        server, client = self.through_rdma_cm()
        self.fabric.query("fault", "add", "complete status=REM_INV_REQ_ERR")
        self.addCleanup(self.fabric.query, "fault", "clear")
        with serving(self.fabric, *server, node="a") as receiver:
            self.fabric.run(*client, node="b")
            self.assertIn("end 0", receiver.wait(20).stdout)

    @support.long
    def test_perftest(self):
        support.require("ib_write_bw")
        rows = run_perftest(self.fabric, "ib_write_bw", "-c", "XRC", "-n", 100)
        self.assertEqual(rows[0].iterations, 100)


@support.long
class PingpongOnPackets(Pingpong):
    fabric_options = (*HNS, *support.SERVICE_PATH)


@support.sample("test_data_arrives_intact")
class PingpongWithRxe(pingpong_test.DefaultMemory):
    transports = Pingpong.transports

    def on_node_a(self, adapter):
        place = ("--fabric", self.fabric.name, "--node", "a")
        return support.verbfab("run", *place, "--adapter", adapter, "--", "ibv_devices")

    def setUp(self):
        self.assertIn("hns_0", self.on_node_a("hns").check().stdout)

    def test_a_node_keeps_its_adapter(self):
        self.assertIn("already has the adapter hns", self.on_node_a("rxe").stderr)
        self.assertIn("rxe0", self.fabric.run("ibv_devices", node="b").stdout)


@support.sample("test_bandwidth", "test_connection_manager")
class Perftest(perftest_test.DefaultMemory):
    fabric_options = HNS
    test_unreliable_connection = None

    def test_connection_manager(self):
        address = describe_node(self.fabric, "a")["address"]
        common = ["ib_write_bw", "-R", "-F", "-n", 100, "-p", support.free_port()]
        _, client = run_cm_pair(self.fabric, common, [*common, address])
        self.assertEqual(parse_report(client)[0].iterations, 100)


@support.sample("test_tagged_messages")
class Ucx(ucx_test.Ucx):
    fabric_options = HNS


@support.sample("test_connected_endpoints")
class Libfabric(libfabric_test.Libfabric):
    fabric_options = HNS


@support.sample("test_over_libfabric")
class OpenMpi(mpi_test.OpenMpi):
    fabric_options = (*HNS, *mpi_test.OpenMpi.fabric_options)


if __name__ == "__main__":
    support.main()
