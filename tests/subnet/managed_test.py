"""A subnet manager brings fabrics up, and programs live by the routes and rules that it sets."""

import json
import re
import unittest

import support
from support.rdma_cm import node_address, rping, serving
from support.subnet import OnSubnet, OpenSM, Subnet

ENGINES = ("minhop", "updn", "ftree")
SHAPES = ("ring:3", "torus:3,3", "fat-tree:4,2", "fat-tree:4,3", "dragonfly:2,1")
FILES = (
    "ibsim-example-dualport",
    "ufm-lab-mixed-2021",
    "stage-qdr-fdr10-2014",
    "dgx-ndr-2025",
)
DEFAULT_PARTITION = "Default=0x7fff, ipoib : ALL=full;\n"
PARTITIONS = DEFAULT_PARTITION + "blue=0x10, ipoib : ALL=full;\n"
QOS = "qos TRUE\nqos_max_vls 4\nqos_sl2vl 0,1,2,3,0,1,2,3,0,1,2,3,0,1,2,3\n"
GROUP, GROUP_MGID = "239.1.2.3", "ff12:4001:ffff::f01:203"


def saquery(subnet, *arguments):
    return subnet.run("saquery", *arguments, node="a").check().stdout


def port_guid(subnet, node):
    return "0x" + subnet.read_port(node, "gids/0")[20:].replace(":", "")


def setUpModule():
    support.require("saquery", "rping", "rdma", "ip")


class BringUp(unittest.TestCase):
    def bring_up(self, topology, engine):
        manager = OpenSM(engine, PARTITIONS, QOS)
        with self.subTest(str(topology), engine=engine), Subnet(topology, manager) as subnet:
            counts = json.loads(support.verbfab("topo", "check", subnet.topology, "--json").stdout)
            self.assertEqual(saquery(subnet, "LR").count("LinkRecord"), 2 * counts["links"])
            self.assertEqual(saquery(subnet, "SWIR").count("SwitchInfoRecord"), counts["switches"])
            self.assertEqual(subnet.read_port("a", "state"), "4: ACTIVE")
            self.assertEqual(subnet.read_port("a", "pkeys/1"), "0x8010")
            rping(subnet, count=2, nodes=("a", subnet.hosts[0]))

    def test_a_sample_of_shapes(self):
        self.bring_up("ring:3", "updn")
        self.bring_up("fat-tree:4,2", "ftree")

    def test_a_real_cluster(self):
        self.bring_up(support.require_shared(f"topologies/{FILES[1]}.topo"), "minhop")

    @support.long
    def test_every_shape_with_every_engine(self):
        for shape in SHAPES:
            for engine in ENGINES:
                self.bring_up(shape, engine)

    @support.long
    def test_every_file_with_every_engine(self):
        for name in FILES:
            for engine in ENGINES:
                self.bring_up(support.require_shared(f"topologies/{name}.topo"), engine)


class Served(OnSubnet):
    manager = OpenSM(settings=QOS)

    def test_saquery_returns_every_record(self):
        hosts, switches, links = 16, 20, 48
        counts = {
            "NodeRecord": hosts + switches,
            "PortInfoRecord": hosts + 5 * switches,
            "LinkRecord": 2 * links,
            "SwitchInfoRecord": switches,
            "SMInfoRecord": 1,
            "PathRecord": (hosts + switches) ** 2,
        }
        for record, count in counts.items():
            with self.subTest(record):
                shown = saquery(self.fabric, "--smkey", 1, record)
                self.assertEqual(shown.count(f"{record} dump"), count)
        for record in ("SL2VL", "PKTR", "VLAR", "LFTR", "GIR"):
            with self.subTest(record):
                self.assertIn(" dump", saquery(self.fabric, "--smkey", 1, record))
        self.assertIn("ff12:401b:ffff::ffff:ffff", saquery(self.fabric, "MCMR"))

    def test_the_interface_is_that_of_ipoib(self):
        shown = self.fabric.run("ip", "-j", "addr", "show", "vfab0", node="a").check().stdout
        (link,) = json.loads(shown)
        gid = self.fabric.read_port("a", "gids/0")
        self.assertEqual((link["link_type"], link["operstate"]), ("infiniband", "UP"))
        self.assertEqual(link["address"].replace(":", "")[8:], gid.replace(":", ""))
        self.assertTrue(link["broadcast"].startswith("00:ff:ff:ff:ff:12:40:1b:ff:ff"))

    def test_a_host_that_has_run_nothing_refuses_a_connection(self):
        idle = self.fabric.query("nodes")["nodes"]
        address = next(node["address"] for node in idle if node["name"] == self.fabric.hosts[7])
        refused = self.fabric.run("rping", "-c", "-a", address, node="b")
        self.assertIn("RDMA_CM_EVENT_REJECTED, error 8", refused.stderr)

    def conform(self, *cases):
        suite = support.product().parent / "verbfab-conformance"
        self.fabric.run(suite, "--quiet", *cases, node="a", timeout=500).check()

    def test_a_sample_of_the_conformance_suite(self):
        self.conform("send.")

    @support.long
    def test_the_conformance_suite(self):
        self.conform()


@support.long
class ServedOnPackets(Served):
    fabric_options = support.PACKET_PATH


class Groups(unittest.TestCase):
    def has_member(self, subnet, node):
        records = saquery(subnet, "--smkey", 1, "--mgid", GROUP_MGID, "MCMR")
        return f"{int(port_guid(subnet, node), 16) & 0xFFFF:x}" in re.findall(
            r"PortGid\.+\S*:(\w+)", records
        )

    def join(self, subnet, *flags):
        return subnet.start("stdbuf", "-oL", "mckey", "-m", GROUP, *flags, node="b")

    def test_a_port_is_a_member_from_its_first_join_to_its_last_leave(self):
        with Subnet("ring:3") as subnet, self.join(subnet) as first, self.join(subnet) as second:
            for member in (first, second):
                member.wait_for_output(f"joined dgid: {GROUP_MGID}")
            first.kill()
            self.assertTrue(self.has_member(subnet, "b"))
            second.kill()
            support.wait_until(lambda: not self.has_member(subnet, "b"), "the port to leave")

    def test_the_ipoib_port_space_has_the_broadcast_groups_q_key(self):
        manager = OpenSM(partitions="Default=0x7fff, ipoib, Q_Key=0x1234 : ALL=full;\n")
        with Subnet("ring:3", manager) as subnet, self.join(subnet, "-p", 2) as member:
            member.wait_for_output("joined dgid: ff12:401b:ffff::f01:203")
            self.assertIn("0x1234", saquery(subnet, "--mgid", "ff12:401b:ffff::f01:203", "MCMR"))

    def test_a_new_manager_learns_of_the_members(self):
        with Subnet("ring:3", OpenSM()) as subnet, self.join(subnet) as member:
            member.wait_for_output("joined dgid")
            subnet.manager.kill()
            with OpenSM(node="a").manage(subnet):
                support.wait_until(lambda: self.has_member(subnet, "b"), "the port to rejoin")


class Partitions(unittest.TestCase):
    """Hosts "a" and "b" are in one partition, "c" is in another, and all may reach the manager."""

    SHAPE = "fat-tree:4,2"

    def partitioned(self, *options):
        with Subnet(self.SHAPE) as plain:
            a, b, c = (port_guid(plain, node) for node in "abc")
        partitions = (
            "Default=0x7fff : ALL=limited, SELF=full;\n"
            f"blue=0x10, ipoib, indx0 : {a}=full, {b}=full;\n"
            f"red=0x20, ipoib, indx0 : {c}=full;\n"
        )
        return Subnet(self.SHAPE, OpenSM(partitions=partitions), *options)

    def pingpong(self, subnet, client):
        port = support.free_port()
        command = ["ibv_rc_pingpong", "-n", 5, "-p", port]
        with subnet.start(*command, node="a") as server:
            server.wait_for(lambda: support.is_listening(port), "the server listened")
            return subnet.run(*command, "127.0.0.1", node=client)

    def check(self, subnet):
        rping(subnet, count=2)
        self.pingpong(subnet, "b").check()
        self.assertIn("retry counter exceeded", self.pingpong(subnet, "c").stderr)
        with serving(subnet, "rping", "-s", node="a"):
            refused = subnet.run("rping", "-c", "-a", node_address(subnet, "a"), node="c")
        self.assertIn("RDMA_CM_EVENT_ADDR_ERROR", refused.stderr)

    def test_a_foreign_partition_breaks_traffic(self):
        with self.partitioned() as subnet:
            self.check(subnet)

    @support.long
    def test_a_foreign_partition_breaks_packets(self):
        with self.partitioned(*support.PACKET_PATH) as subnet:
            self.check(subnet)


if __name__ == "__main__":
    support.main()
