"""Fault rules come and go as commands say, and stock programs live through them."""

import json
import re
import unittest

import support
from support.rdma_cm import node_address, rping, serving
from support.sandbox import SandboxTest


class Commands(SandboxTest):
    def rules(self):
        return self.verbfab("fault", "list", "--json").check().stdout

    def states(self):
        return [(rule["rule"], rule["state"]) for rule in json.loads(self.rules())["rules"]]

    def test_mistakes_are_refused_before_anything_starts(self):
        for words, expected in (
            (("run", "--fault", "lose", "echo"), '"lose" is not an action; the actions are drop'),
            (("up", "--fault", "drop rat=1"), '"rat" is not a key of drop; its keys are node'),
            (("up", "--seed", "x"), '--seed cannot be "x"'),
            (("up", "--path", "x"), "direct, packet or service"),
            (("fault", "add", "delay"), 'delay needs "time"'),
            (("fault", "add"), "empty"),
            (("fault", "clear", "1"), "all rules"),
            (("fault", "remove"), "add, del, list or clear"),
            (("fault", "del", "x"), "the ID of one rule"),
        ):
            with self.subTest(words):
                result = self.verbfab(*words)
                self.assertEqual((result.returncode, result.stdout), (2, ""))
                self.assertIn(expected, result.stderr)
                self.assertFalse(self.home.exists())

    def test_rules_are_added_listed_and_cleared(self):
        self.up("--fault", "drop  node=unborn", "--fault", "corrupt after=1h", "--seed", "5")
        added = self.verbfab("fault", "add", "delay", "--json", "time=1ms", "for=1ms").check()
        self.assertEqual((json.loads(added.stdout)["seed"], added.stderr), (5, ""))
        expected = [
            ("drop node=unborn", "active"),
            ("corrupt after=1h", "waiting"),
            ("delay time=1ms for=1ms", "ended"),
        ]
        support.wait_until(lambda: self.states() == expected, "the third rule ended")
        self.assertRegex(self.verbfab("fault", "list").stdout, r"\n1 +active +5 +0 +0 +drop node")
        self.assertEqual(self.verbfab("fault", "clear").check().stdout, "cleared 3 rules\n")
        self.assertEqual(self.states(), [])
        self.assertEqual(self.verbfab("run", "--seed", "6", "true").returncode, 2)

    def test_a_seed_that_was_not_given_is_printed_once_where_chance_is_used(self):
        self.up()
        self.assertEqual(self.verbfab("run", "true").check().stderr, "")
        self.assertEqual(self.verbfab("fault", "add", "drop nth=2").check().stderr, "")
        added = self.verbfab("fault", "add", "drop rate=1%").check()
        printed = re.search(r"--seed (\d+)", added.stderr)
        self.assertEqual(int(printed[1]), json.loads(self.rules())["seed"])
        self.assertEqual(self.verbfab("run", "true").check().stderr, "")

    def test_a_fabric_on_one_switch_blames_no_topology_for_a_missing_node(self):
        self.up("--link-layer", "ib")
        self.assertIn('the fabric has no node "a"', self.verbfab("link", "down", "a").stderr)

    def test_rules_of_runs_that_have_ended_make_room(self):
        self.up("--fault", "drop qp=2")
        file = support.scratch_dir() / "rules"
        for first in (1000, 2000):
            file.write_text("".join(f"drop qp={first + index}\n" for index in range(1000)))
            self.verbfab("run", "--faults", file, "true").check()
        self.verbfab("fault", "add", "drop qp=3").check()
        active = [rule for rule, state in self.states() if state == "active"]
        self.assertEqual(active, ["drop qp=2", "drop qp=3"])

    def test_a_joining_run_lends_its_rule(self):
        self.up("--fault", "corrupt")
        options = ("--fault", "drop", "--fault", "corrupt")
        first, _ = self.hold(*options)
        second, _ = self.hold(*options)
        first.wait().check()
        self.assertEqual(self.states(), [("corrupt", "active"), ("drop", "active")])
        second.stop()
        ended = [("corrupt", "active"), ("drop", "ended")]
        support.wait_until(lambda: self.states() == ended, "the lent rule ended")
        self.verbfab("run", "--fault", "drop", "--seed", "9", "true").check()
        self.assertEqual(self.states(), ended)
        self.assertEqual(json.loads(self.rules())["rules"][1]["seed"], 9)


class Traffic(unittest.TestCase):
    def setUp(self):
        support.require("rping", "rdma", "ibv_ud_pingpong")

    def test_checked_data_survives_each_action(self):
        actions = ("drop", "delay time=1ms", "reorder", "duplicate", "corrupt")
        rules = [f"{action} nth={nth} opcode=write" for nth, action in enumerate(actions, 2)]
        with support.Fabric(*(f"--fault={rule}" for rule in rules)) as fabric:
            rping(fabric, "-S", 60000)
            self.assertEqual([r["fired"] for r in fabric.query("fault", "list")["rules"]], [1] * 5)
            errors = "/sys/class/infiniband/rxe0/ports/1/counters/port_rcv_errors"
            self.assertEqual(fabric.run("cat", errors, node="b").stdout, "1\n")

    def test_a_transfer_moves_to_packets_and_back(self):
        with support.Fabric("--seed", 1) as fabric:
            both = ["-V", "-S", 60000, "-a", node_address(fabric, "a")]
            counter = "/sys/class/infiniband/rxe0/ports/1/counters/port_xmit_packets"

            def sent():
                return int(fabric.run("cat", counter, node="a").check().stdout)

            with (
                serving(fabric, "rping", "-s", *both, node="a"),
                fabric.start("rping", "-c", *both, node="b") as client,
            ):
                for action in ("duplicate", "reorder", "delay time=100us") * 2:
                    goal = sent() + 200
                    client.wait_for(lambda goal=goal: sent() > goal, "direct traffic")
                    fabric.query("fault", "add", action, "rate=20%")
                    client.wait_for(
                        lambda: fabric.query("fault", "list")["rules"][0]["fired"] > 20, "faults"
                    )
                    fabric.query("fault", "clear")
                goal = sent() + 200
                client.wait_for(lambda: sent() > goal, "direct traffic")
                self.assertFalse(client.has_ended())

    def test_the_same_seed_makes_the_same_choices_whatever_the_numbers(self):
        def fired(fabric, seed):
            port = support.free_port()
            server = ["ibv_ud_pingpong", "-e", "-g", 1, "-p", port, "-n", 200]
            rules = [f"--fault=delay time=1ns rate={rate}%" for rate in (30, 50, 70)]
            lender = [support.product(), "run", "--fabric", fabric.name, "--seed", seed, *rules]
            with support.Process(*lender, "sh", "-c", "echo ready; exec cat") as holder:
                holder.wait_for_output("ready")
                fabric.run_pair(server, [*server, "127.0.0.1"], port)
                holder.wait().check()
            return [rule["fired"] for rule in fabric.query("fault", "list")["rules"]]

        with support.Fabric() as fabric:
            first = fired(fabric, 1)
            self.assertEqual(fired(fabric, 1), first)
            self.assertNotEqual(fired(fabric, 2), first)


if __name__ == "__main__":
    support.main()
