"""Several managers share a subnet: ours, built in or as `verbfab sm`, and stock OpenSM."""

import contextlib
import json
import re
import signal
import unittest

import support
from support.rdma_cm import node_address, serving
from support.subnet import OpenSM, Subnet

SHAPE = "fat-tree:4,2"
INACTIVE, DISCOVERING, STANDBY, MASTER = range(4)
HANDOVER, ACKNOWLEDGE, DISABLE, GO_STANDBY, DISCOVER = range(1, 6)
QUICK_POLLS = "sminfo_polling_timeout 200\npolling_retry_number 2\n"


def setUpModule():
    support.require("sminfo", "rping")


class Managers:
    """For `Subnet`: the built-in manager, or none."""

    def __init__(self, which):
        self.which = which

    def fabric_options(self):
        return ("--sm", self.which)

    def manage(self, _):
        return contextlib.nullcontext()


class Election(unittest.TestCase):
    def start_subnet(self, which="none"):
        self.subnet = self.enterContext(Subnet(SHAPE, Managers(which)))

    def ours(self, node, *options):
        command = [support.product(), "sm", "--json", *options]
        return self.enterContext(self.subnet.start(*command, node=node))

    def opensm(self, node, priority):
        how = OpenSM("updn", settings=QUICK_POLLS, options=["-p", priority], node=node)
        running = self.enterContext(how.start(self.subnet))
        self.addCleanup(running.kill)
        return running

    def reports(self, manager):
        return [json.loads(line) for line in manager.output().split("\n")[:-1]]

    def wait_for_state(self, manager, state):
        manager.wait_for(
            lambda: [r["state"] for r in self.reports(manager)[-1:]] == [state], f"it was {state}"
        )

    def lid(self, node):
        return int(self.subnet.read_port(node, "lid"), 16)

    def sminfo(self, *arguments):
        shown = self.subnet.run("sminfo", *arguments, node="b").stdout
        found = re.findall(r"(lid|count|priority|state) (\d+)", shown)
        return {name: int(value) for name, value in found}

    def wait_for_master(self, node, priority):
        def rules():
            info = self.sminfo()
            found = [info.get(name) for name in ("lid", "priority", "state")]
            return found == [self.lid(node), priority, MASTER]

        support.wait_until(rules, f"the master on {node}")

    @contextlib.contextmanager
    def transfer(self):
        """Checked data flows from "b" to "a" all through the block, and no LID changes."""

        def packets():
            return int(self.subnet.read_port("b", "counters/port_xmit_packets"))

        def flows():
            start = packets()
            client.wait_for(lambda: packets() > start + 200, "data flowed")

        lids = self.lid("a"), self.lid("b")
        ping = ["nice", "rping", "-V", "-a", node_address(self.subnet, "a")]
        with (
            serving(self.subnet, *ping, "-s", node="a"),
            self.subnet.start(*ping, "-c", node="b") as client,
        ):
            flows()
            yield
            flows()
            self.assertFalse(client.has_ended())
            self.assertEqual(client.kill().stderr, "")
        self.assertEqual((self.lid("a"), self.lid("b")), lids)

    def test_two_of_ours_hand_over_and_take_over(self):
        self.start_subnet()
        low = self.ours("c", "--priority", 1)
        self.wait_for_state(low, "master")
        with self.transfer():
            high = self.ours("d", "--priority", 9)
            self.wait_for_state(high, "master")
            self.wait_for_state(low, "standby")
            self.wait_for_master("d", 9)
            high.kill()
            self.wait_for_master("c", 1)

    @support.long
    def test_a_stopped_master_is_replaced_and_returns(self):
        self.start_subnet()
        high = self.ours("d", "--priority", 9)
        self.wait_for_state(high, "master")
        low = self.ours("c")
        self.wait_for_state(low, "standby")
        high.signal_group(signal.SIGSTOP)
        self.wait_for_master("c", 0)
        high.signal_group(signal.SIGCONT)
        self.wait_for_master("d", 9)
        self.wait_for_state(low, "standby")

    def test_the_built_in_one_yields_to_opensm_and_takes_back(self):
        self.start_subnet("builtin")
        home = self.subnet.hosts[0]
        with self.transfer():
            for node in ("c", home):
                with self.subTest(node):
                    self.wait_for_master(home, 0)
                    opensm = self.opensm(node, 5)
                    opensm.wait_for_log("SUBNET UP")
                    self.wait_for_master(node, 5)
                    opensm.kill()
            self.wait_for_master(home, 0)

    def test_opensm_hands_over_to_ours_and_takes_over(self):
        self.start_subnet()
        opensm = self.opensm("c", 2)
        opensm.wait_for_log("SUBNET UP")
        with self.transfer():
            ours = self.ours("d", "--priority", 3)
            self.wait_for_state(ours, "master")
            self.wait_for_master("d", 3)
            self.assertEqual(self.sminfo(self.lid("c"))["state"], STANDBY)
            ours.kill()
            self.wait_for_master("c", 2)

    def test_the_lower_guid_wins_a_tie(self):
        self.start_subnet()
        managers = [self.ours(node) for node in "dc"]
        for manager in managers:
            manager.wait_for_output("\n")
        winner, loser = sorted(managers, key=lambda manager: self.reports(manager)[0]["guid"])
        self.wait_for_state(winner, "master")
        self.wait_for_state(loser, "standby")

    def test_a_standby_obeys_sminfo(self):
        self.start_subnet("builtin")
        self.wait_for_state(standby := self.ours("c"), "standby")
        lid = self.lid("c")

        def command(modifier, sender=MASTER):
            return self.sminfo("-s", sender, lid, modifier).get("state")

        self.assertLess(self.sminfo()["count"], self.sminfo()["count"])
        self.assertIsNone(command(DISABLE, sender=STANDBY))
        self.assertIsNone(command(9))
        self.assertEqual(command(DISABLE), INACTIVE)
        self.assertIsNone(command(HANDOVER))
        self.assertEqual(command(GO_STANDBY), STANDBY)
        self.assertEqual(command(DISCOVER), DISCOVERING)
        self.wait_for_state(standby, "standby")
        self.assertEqual(self.sminfo(lid)["state"], STANDBY)

    def test_a_manager_with_another_key_is_not_handed_the_subnet(self):
        self.start_subnet("builtin")
        command = [support.product(), "sm", "--once", "--priority", 9]
        refused = self.subnet.run(*command, "--sm-key", 7, node="c")
        self.assertEqual(refused.returncode, 1)
        self.assertIn("SM_Key", refused.stderr)
        self.subnet.run(*command, node="c").check()

    def test_once_does_not_fight_a_better_master(self):
        self.start_subnet()
        self.wait_for_state(self.ours("c", "--priority", 4), "master")
        for node, reason in (("d", "of priority 4"), ("c", "another subnet manager runs")):
            refused = self.subnet.run(support.product(), "sm", "--once", node=node)
            self.assertEqual(refused.returncode, 1)
            self.assertIn(reason, refused.stderr)


if __name__ == "__main__":
    support.main()
