"""Stock ibv_devinfo and ibv_devices see the adapter that the documentation promises."""

import os
import re
import unittest

import support

LEAST_LIMITS = {
    "max_qp": 65536,
    "max_cq": 65536,
    "max_mr": 262144,
    "max_qp_wr": 16384,
    "max_cqe": 32767,
    "max_sge": 16,
    "max_qp_rd_atom": 128,
    "max_qp_init_rd_atom": 128,
}


class DefaultMemory(unittest.TestCase):
    options = ()

    @classmethod
    def setUpClass(cls):
        support.require("ibv_devinfo", "ibv_devices")
        cls.result = support.run_private("ibv_devinfo", "-v", options=cls.options).check()
        cls.fields = dict(re.findall(r"^\s*(.+?):\t+(.*)$", cls.result.stdout, re.MULTILINE))

    def test_runs_without_privilege(self):
        user = support.run_private("id", "-u", options=self.options).check().stdout
        self.assertEqual(int(user), os.geteuid() or 65534)

    def test_prints_no_warning(self):
        self.assertEqual(self.result.stderr, "")

    def test_lists_one_adapter(self):
        listing = support.run_private("ibv_devices", options=self.options).check().stdout
        guid = self.fields["node_guid"].replace(":", "")
        self.assertEqual([line.split() for line in listing.splitlines()[2:]], [["rxe0", guid]])

    def test_port_is_active_roce(self):
        self.assertEqual(self.fields["state"], "PORT_ACTIVE (4)")
        self.assertEqual(self.fields["phys_state"], "LINK_UP (5)")
        self.assertEqual(self.fields["link_layer"], "Ethernet")
        self.assertEqual(self.fields["active_mtu"], "4096 (5)")

    def test_messages_reach_two_gibibytes(self):
        self.assertEqual(int(self.fields["max_msg_sz"], 16), 2**31)

    def test_first_gid_is_link_local_and_second_is_ipv4(self):
        self.assertRegex(self.fields["GID[  0]"], r"^fe80::[0-9a-f:]+, RoCE v2$")
        self.assertRegex(self.fields["GID[  1]"], r"^::ffff:[0-9.]+, RoCE v2$")

    def test_limits_are_at_least_those_promised(self):
        for name, least in LEAST_LIMITS.items():
            with self.subTest(name):
                self.assertGreaterEqual(int(self.fields[name]), least)


class SharedMemory(DefaultMemory):
    options = ("--share-memory",)


if __name__ == "__main__":
    support.main()
