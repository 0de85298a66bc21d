"""Fault rules come and go as commands say, and stock programs live through them."""

import json
import re

from sandbox import SandboxTest

import support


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
            (("up", "--path", "x"), "direct or packet"),
            (("fault", "add", "delay"), 'delay needs "time"'),
            (("fault", "add"), "empty"),
            (("fault", "clear", "1"), "all rules"),
            (("fault", "remove"), "add, list or clear"),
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

    def test_a_seed_that_was_not_given_is_printed_with_the_first_rule(self):
        self.up()
        self.assertEqual(self.verbfab("run", "true").check().stderr, "")
        for words in (("fault", "add", "drop"), ("run", "true")):
            printed = re.search(r"--seed (\d+)", self.verbfab(*words).check().stderr)
            self.assertEqual(int(printed[1]), json.loads(self.rules())["seed"])

    def test_a_joining_run_lends_its_rule(self):
        self.up("--fault", "corrupt")
        options = ("--fault", "drop", "--fault", "corrupt")
        first, _ = self.hold(*options)
        second, _ = self.hold(*options)
        first.wait()
        self.assertEqual(self.states(), [("corrupt", "active"), ("drop", "active")])
        second.stop()
        ended = [("corrupt", "active"), ("drop", "ended")]
        support.wait_until(lambda: self.states() == ended, "the lent rule ended")
        self.verbfab("run", "--fault", "drop", "--seed", "9", "true").check()
        self.assertEqual(self.states(), ended)
        self.assertEqual(json.loads(self.rules())["rules"][1]["seed"], 9)


if __name__ == "__main__":
    support.main()
