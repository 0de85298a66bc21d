"""The adapters as part of a machine, seen by pciutils, hwloc and udev."""

import re
import sys
import unittest
from pathlib import Path

import support

SLOTS = ("fab0:00:01.0", "fab0:00:02.0")
BRIDGE = "/devices/pcifab0:00"
ENUMERATE = """
import ctypes, sys
udev = ctypes.CDLL("libudev.so.1")
def call(name, *arguments, result=ctypes.c_void_p):
    function = getattr(udev, "udev_" + name)
    function.restype = result
    return function(*(ctypes.c_void_p(a) if isinstance(a, int) else a for a in arguments))
context = call("new")
search = call("enumerate_new", context)
call("enumerate_add_match_subsystem", search, b"infiniband")
call("enumerate_scan_devices", search)
entry = call("enumerate_get_list_entry", search)
while entry:
    device = call("device_new_from_syspath", context, call("list_entry_get_name", entry))
    parent = call("device_get_parent_with_subsystem_devtype", device, b"pci", None)
    print(*(call(*question, result=ctypes.c_char_p).decode() for question in (
        ("device_get_sysname", device), ("device_get_sysattr_value", device, b"node_guid"),
        ("device_get_sysname", parent), ("device_get_driver", parent))))
    entry = call("list_entry_get_next", entry)
"""


class Machine(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.fabric = cls.enterClassContext(support.Fabric("--devices", "2"))
        cls.fabric.run("true", node="first").check()

    def output(self, *command, node="second"):
        return self.fabric.run(*command, node=node).check().stdout

    def guids(self, node="second"):
        nodes = {found["name"]: found for found in self.fabric.query("nodes")["nodes"]}
        return [device["guid"] for device in nodes[self.fabric.node_name(node)]["devices"]]

    def test_lspci_adds_the_adapters_to_the_hosts_devices(self):
        support.require("lspci")
        outside = support.run("lspci", "-Dn").check().stdout
        added = "".join(f"{slot} 0280: fab0:0001\n" for slot in SLOTS)
        self.assertCountEqual(
            self.output("lspci", "-Dn").splitlines(), (outside + added).splitlines()
        )

    def test_lspci_shows_the_link_the_driver_and_the_numa_node(self):
        support.require("lspci")
        has_cpu = Path("/sys/devices/system/node/has_cpu")
        for slot in SLOTS:
            shown = self.output("lspci", "-vv", "-s", slot)
            self.assertRegex(shown, r"LnkSta:\s+Speed 32GT/s.*, Width x16")
            self.assertIn("Kernel driver in use: vfab", shown)
            if has_cpu.exists():
                self.assertIn(
                    f"NUMA node: {re.split('[-,]', has_cpu.read_text())[0].strip()}", shown
                )

    def test_lstopo_puts_each_device_and_interface_under_its_function(self):
        support.require("lstopo-no-graphics")
        shown = self.output("lstopo-no-graphics", "-v")
        for index, (slot, guid) in enumerate(zip(SLOTS, self.guids(), strict=True)):
            self.assertRegex(
                shown,
                rf'busid={slot} .*link=63.*\n.*"vfab{index}"\n.*NodeGUID={guid} .*"rxe{index}"',
            )

    def test_a_host_without_pci_gets_a_bus(self):
        support.require("lspci", "unshare")
        script = 'mount -t tmpfs none /sys/bus && exec "$@"'
        isolated = ("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh")
        if support.run(*isolated, "true").returncode != 0:
            self.skipTest("no mount namespace for this user")
        command = self.fabric.command("sh", "-c", "ls /sys/bus; lspci -Dn | cut -d' ' -f1")
        self.assertEqual(support.run(*isolated, *command).check().stdout.split(), ["pci", *SLOTS])

    def test_udevadm_finds_every_device_by_its_node_and_in_the_list(self):
        udevadm = next(support.unpacked().glob("**/bin/udevadm"))
        listed = self.output(udevadm, "info", "--export-db")
        for name, path in (
            ("/sys/class/infiniband/rxe1", f"{BRIDGE}/{SLOTS[1]}/infiniband/rxe1"),
            ("/sys/class/net/vfab1", f"{BRIDGE}/{SLOTS[1]}/net/vfab1"),
            ("/dev/infiniband/uverbs0", f"{BRIDGE}/{SLOTS[0]}/infiniband_verbs/uverbs0"),
            ("/dev/infiniband/umad1", f"{BRIDGE}/{SLOTS[1]}/infiniband_mad/umad1"),
            ("/dev/infiniband/rdma_cm", "/devices/virtual/misc/rdma_cm"),
        ):
            self.assertIn(f"P: {path}\n", self.output(udevadm, "info", name))
            self.assertIn(f"P: {path}\n", listed)

    def test_libudev_enumerates_the_devices_with_their_parents(self):
        shown = self.output(sys.executable, "-c", ENUMERATE).splitlines()
        guids = self.guids()
        self.assertEqual(shown, [f"rxe{i} {guids[i]} {SLOTS[i]} vfab" for i in range(2)])

    def test_the_tools_agree_on_the_board_and_its_firmware(self):
        support.require("ibv_devinfo", "ibstat", "rdma")
        script = "cd /sys/class/infiniband/rxe0; cat fw_ver board_id hca_type"
        firmware, board, kind = self.output("sh", "-c", script).split()
        self.assertRegex(self.output("ibv_devinfo"), rf"(?s)fw_ver:\s+{firmware}\n.*{board}\n")
        self.assertRegex(self.output("ibstat"), rf"(?s)CA type: {kind}\n.*version: {firmware}\n")
        self.assertIn(f" fw {firmware} ", self.output("rdma", "dev"))

    def test_nodes_that_share_a_tree_each_read_their_own_files(self):
        path = f"/sys{BRIDGE}/{SLOTS[0]}/infiniband/rxe0/node_guid"
        script = f"cat {path}; realpath {path}; readlink /proc/self/fd/0 <{path}"
        for node in ("second", "first", "third"):
            shown = self.output("sh", "-c", script, node=node).split()
            self.assertEqual(shown, [self.guids(node)[0], path, path])

    def test_every_link_leads_somewhere(self):
        tops = (f"/sys{BRIDGE}", "/sys/bus/pci/drivers/vfab", "/sys/devices/virtual/misc/rdma_cm")
        self.assertEqual(self.output("find", *tops, "-xtype", "l"), "")


if __name__ == "__main__":
    support.main()
