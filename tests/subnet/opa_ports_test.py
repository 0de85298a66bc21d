"""Omni-Path's options, and how its ports and their LIDs look to programs."""

import re

import support
from support.perftest import run_perftest
from support.subnet import OnSubnet

OPA = ("--link-layer", "opa")
PORT = "/sys/class/infiniband/*/ports/1"


class Options(support.FabricTestCase):
    fabric_options = (*OPA, "--opa-header", "8b")

    def test_mistakes_are_refused_with_the_reason(self):
        for options, reason in (
            (("--opa-header", "9b"), "is for Omni-Path"),
            (("--link-layer", "ib", "--first-lid", "9"), "is for Omni-Path"),
            ((*OPA, "--opa-header", "12b"), "give 8b, 9b, 10b or 16b"),
            ((*OPA, "--first-lid", "0xf00000"), "from 1 to 0xefffff"),
            ((*OPA, "--first-lid", "0xc000", "--opa-header", "9b"), "does not fit the 9b"),
            ((*OPA, "--first-lid", "0x100000", "--opa-header", "10b"), "does not fit the 10b"),
            ((*OPA, "--first-lid", "9", "--sm", "none"), "built-in subnet manager"),
            ((*OPA, "--forwarding", "random"), "no random table"),
        ):
            with self.subTest(options):
                result = support.run_private("true", options=options)
                self.assertEqual(result.returncode, 2)
                self.assertIn(reason, result.stderr)

    def test_8b_lowers_the_active_mtu(self):
        support.require("ibv_devinfo")
        self.assertRegex(self.fabric.run("ibv_devinfo").check().stdout, r"active_mtu:\s+512 ")


class NarrowLids(OnSubnet):
    topology = "ring:3"
    first_lid = 1
    fabric_options = OPA

    def port_file(self, name):
        return self.fabric.run("sh", "-c", f"cat {PORT}/{name}").check().stdout.strip()

    def test_the_port_shows_its_lid(self):
        support.require("ibv_devinfo")
        lid = int(self.port_file("lid"), 16)
        self.assertIn(lid - self.first_lid, range(6))
        gid = f"fe80:0000:0000:0000:0006:6a00:{lid >> 16:04x}:{lid & 0xFFFF:04x}"
        self.assertEqual(self.port_file("gids/1"), gid)
        self.assertLessEqual({"0x7fff", "0xffff"}, set(self.port_file("pkeys/*").split()))
        shown = dict(re.findall(r"(\w+):\s+(\w+)", self.fabric.run("ibv_devinfo").check().stdout))
        self.assertEqual(int(shown["port_lid"]), lid if lid < 0xC000 else 0)
        self.assertEqual(shown["active_mtu"], "4096")

    def test_gid_1_reaches_the_peer(self):
        for program, *flags in (("ib_write_bw",), ("ib_send_bw", "-c", "UD")):
            with self.subTest(program):
                support.require(program)
                rows = run_perftest(self.fabric, program, *flags, "-x", 1, "-n", 20, "-s", 1024)
                self.assertEqual([row.iterations for row in rows], [20])

    def test_a_dump_can_be_read_again(self):
        dump = support.scratch_dir() / "dump.net"
        text = support.verbfab("topo", "dump", "--fabric", self.fabric.name).check().stdout
        self.assertIn(f" lid {self.first_lid} ", text)
        dump.write_text(text)
        support.verbfab("topo", "check", dump).check()


class LidsWhereInfinibandHasGroups(NarrowLids):
    first_lid = 0xC000
    fabric_options = (*OPA, "--first-lid", "0xc000")


class WidestLids(NarrowLids):
    first_lid = 0xEFFF00
    fabric_options = (*OPA, "--first-lid", "0xefff00")


if __name__ == "__main__":
    support.main()
