"""The stock diagnostic tools and OpenSM, as judges of the subnet management agent."""

import re
import unittest

from support.fabric import verbfab
from support.process import wait_until
from support.runner import main, require, require_shared
from support.subnet import Builtin, Manager, OpenSM, Subnet

NODE = re.compile(r'(?:Switch|Ca|Rt)\s+\d+\s+"\w-(\w+)"')
CABLE = re.compile(r'\[(\d+)\][^"]*"\w-(\w+)"\[(\d+)\].*\b(\d+x\w+)')


def cables(dump):
    """Each end of each cable in ibnetdiscover's output, with the far end, width and speed."""
    found, node = set(), None
    for line in dump.splitlines():
        if match := NODE.match(line):
            node = match[1]
        elif match := CABLE.match(line):
            found.add((node, *match.groups()))
    return found


def fields(result):
    return dict(re.findall(r"^(\w+):\.*(.*)$", result.check().stdout, re.MULTILINE))


def setUpModule():
    require("smpquery", "ibportstate", "ibnetdiscover")


class Ring(unittest.TestCase):
    """Port 1 of each switch has a host, and the other two make the ring."""

    manager: Manager = Builtin()

    def setUp(self):
        self.subnet = self.enterContext(Subnet("ring:3", self.manager))

    def output(self, *command):
        return self.subnet.run(*command).check().stdout

    def port(self, path, number):
        return fields(self.subnet.run("smpquery", "-D", "portinfo", path, number))

    def wait_for_state(self, state):
        wait_until(lambda: self.port("0,1", "2")["LinkState"] == state, f"the state {state}")

    def test_the_tools_agree(self):
        own, far = self.port("0", "1")["Lid"], self.port("0,1,2,1", "1")["Lid"]
        switch = self.port("0,1", "0")["Lid"]
        self.assertRegex(self.output("sminfo"), rf"sm lid {own} .*SMINFO_MASTER")
        self.assertIn("ring-0", self.output("smpquery", "nodedesc", switch))
        self.assertIn("0xffff", self.output("smpquery", "pkeys", own))
        self.assertRegex(self.output("ibroute", switch), rf"0x{int(far):04x} 002 ")
        self.assertEqual(self.output("dump_fts").count("6 valid lids dumped"), 3)
        self.assertEqual(self.output("iblinkinfo").count("25.78125 Gbps Active/"), 12)
        hops = re.findall(r"^\[(\d+)\] ->", self.output("ibtracert", own, far), re.MULTILINE)
        self.assertEqual(hops, ["1", "2", "1"])

    def test_ibportstate(self):
        command = ("ibportstate", "-D", "0,1", "2")
        self.output(*command, "disable")
        self.assertEqual(self.port("0,1", "2")["PhysLinkState"], "Disabled")
        self.output(*command, "enable")
        self.wait_for_state("Active")

    def test_the_manager_reroutes_on_a_trap(self):
        own, far = self.port("0", "1")["Lid"], self.port("0,1,2,1", "1")["Lid"]
        verbfab("link", "down", "--fabric", self.subnet.name, "ring-0:2").check()
        wait_until(
            lambda: self.subnet.run("ibtracert", own, far).stdout.count("-> switch") == 3,
            "the long way round",
            timeout=8,  # OpenSM sweeps by itself after 10 s
        )


class RingUnderOpenSM(Ring):
    manager = OpenSM()


class Settings(unittest.TestCase):
    def test_a_speed_holds_from_the_next_reset(self):
        with Subnet(
            "ring:3", OpenSM(settings="force_link_speed 0\nforce_link_speed_ext 0\nfdr10 0\n")
        ) as subnet:
            command = ("ibportstate", "-D", "0,1", "2")
            query = ("smpquery", "-D", "portinfo", "0,1", "2")
            subnet.run(*command, "speed", "3", "espeed", "30", "fdr10", "0").check()
            self.assertEqual(fields(subnet.run(*query))["LinkSpeedActive"], "10.0 Gbps")
            subnet.run(*command, "reset").check()
            self.assertEqual(fields(subnet.run(*query))["LinkSpeedActive"], "5.0 Gbps")

    def test_an_m_key_keeps_others_out(self):
        with Subnet(
            "ring:3", OpenSM(settings="m_key 0x1234\nm_key_protection_level 2\n")
        ) as subnet:
            query = ("smpquery", "-D", "portinfo", "0,1", "0")
            self.assertNotEqual(subnet.run(*query, "-t", "20").returncode, 0)
            subnet.manager.wait_for_log("num:256")
            port = fields(subnet.run(*query, "-y", "0x1234"))
            self.assertEqual(port["ProtectBits"], "2")
            self.assertNotEqual(port["MkeyViolations"], "0")

    def test_ibnetdiscover_gives_back_real_dumps(self):
        for name in ("dgx-ndr-2025", "stage-qdr-fdr10-2014", "ufm-lab-mixed-2021"):
            path = require_shared(f"topologies/{name}.topo")
            with self.subTest(name), Subnet(path) as subnet:
                expected = cables(path.read_text())
                self.assertTrue(expected)
                self.assertEqual(cables(subnet.run("ibnetdiscover").check().stdout), expected)


if __name__ == "__main__":
    main()
