"""What rests on the datagram layer under stock OpenSM: long answers by RMPP, and a standby."""

import unittest

import support
from support.subnet import OpenSM, Subnet

QUICK_POLLS = "sminfo_polling_timeout 200\npolling_retry_number 2\n"


class Administration(unittest.TestCase):
    def setUp(self):
        support.require("saquery", "sminfo")

    def test_a_table_of_many_windows_comes_whole(self):
        with Subnet(support.require_shared("topologies/dgx-ndr-2025.topo"), OpenSM()) as subnet:
            records = subnet.run("saquery", "-t", 10000, "NR").check().stdout
        self.assertEqual(records.count("NodeRecord dump"), 622)

    def test_a_standby_takes_over_from_a_killed_master(self):
        master = OpenSM(options=("-p", 10), node="host-0")
        standby = OpenSM(settings=QUICK_POLLS, node="host-1")
        with Subnet("ring:3", master) as subnet, standby.start(subnet) as second:
            second.wait_for_log("Entering STANDBY state")
            self.assertIn("priority 10", subnet.run("sminfo", node="host-2").check().stdout)
            subnet.manager.kill()
            second.wait_for_log("SUBNET UP")
            self.assertIn("priority 0 state 3", subnet.run("sminfo", node="host-2").check().stdout)
            subnet.run("saquery", "NR", node="host-2").check()
            second.kill()


if __name__ == "__main__":
    support.main()
