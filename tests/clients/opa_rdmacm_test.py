"""Paths, groups and rdma_cm on Omni-Path, where LIDs may be too wide for their fields."""

import re

import support
from support.perftest import parse_report
from support.rdma_cm import node_address, rping, run_cm_pair
from support.subnet import OnSubnet

OPA = ("--link-layer", "opa")


class Connections:
    """What holds wherever the LIDs lie."""

    @classmethod
    def setUpClass(cls):
        support.require("rping", "udaddy", "saquery", "rdma")
        super().setUpClass()
        cls.address = node_address(cls.fabric, "a")

    def test_rping(self):
        rping(self.fabric, "-S", 9000)

    def test_udaddy(self):
        for side in run_cm_pair(self.fabric, ["udaddy"], ["udaddy", "-s", self.address]):
            self.assertIn("data transfers complete", side.stdout)


class Paths(Connections):
    """saquery can only ask a manager whose LID has 16 bits."""

    mtu_code = 5

    def gid(self, node, index):
        return self.fabric.read_port(node, f"gids/{index}")

    def lid(self, node):
        return int(self.fabric.read_port(node, "lid"), 16)

    def path(self, index):
        ends = ["--sgid", self.gid("a", index), "--dgid", self.gid("b", index)]
        shown = self.fabric.run("saquery", "PR", *ends, node="a").check().stdout
        return dict(re.findall(r"(\w+)\.{2,}(\S+)", shown))

    def test_a_path_names_its_ends_by_lid_or_else_in_the_gids(self):
        lids = {"s": self.lid("a"), "d": self.lid("b")}
        for index in (0, 1):
            path = self.path(index)
            self.assertEqual(int(path["mtu"], 16) & 0x3F, self.mtu_code)
            for end, lid in lids.items():
                if max(lids.values()) < 0xC000:
                    self.assertEqual(int(path[f"{end}lid"]), lid)
                else:
                    self.assertEqual(path[f"{end}lid"], "0")
                    carrier = f"fe80::6:6a00:{lid >> 16:x}:{lid & 0xFFFF:x}"
                    self.assertEqual(path[f"{end}gid"], carrier)


class ShortestHeader(Paths, OnSubnet):
    fabric_options = (*OPA, "--opa-header", "8b")
    mtu_code = 2


class OneWideEnd(Paths, OnSubnet):
    topology = "ring:3"
    fabric_options = (*OPA, "--first-lid", "0xbffe")

    def test_the_ends_lie_on_both_sides_of_the_limit(self):
        self.assertLess(self.lid("b"), 0xC000)
        self.assertGreaterEqual(self.lid("a"), 0xC000)


class WideLids(Connections, OnSubnet):
    fabric_options = (*OPA, "--first-lid", "0x10000")

    def test_mckey(self):
        support.require("mckey")
        common = ["stdbuf", "-oL", "mckey", "-m", "239.1.2.3"]
        with self.fabric.start(*common, node="a") as receiver:
            receiver.wait_for_output("joined dgid")
            self.fabric.run(*common, "-s", "-o", node="b").check()
            self.assertIn("data transfers complete", receiver.wait().check().stdout)

    def test_perftest(self):
        support.require("ib_write_bw")
        for tool in (["ib_write_bw"], ["ib_send_bw", "-c", "UD"]):
            common = [*tool, "-R", "-F", "-n", 100, "-s", 1024]
            _, client = run_cm_pair(self.fabric, common, [*common, self.address])
            self.assertEqual(parse_report(client)[0].iterations, 100)


if __name__ == "__main__":
    support.main()
