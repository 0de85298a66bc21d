"""--check explains each failed work request once, before the program sees it, on both paths."""

import re
import unittest

import support
from support.fabric import Fabric, run_private, verbfab
from support.workspace import program

# One pattern for each message.
MISTAKES = {
    "bounds": [r"4097 bytes .* ends 1 byte past .* pid \d+ registered with 4096"],
    "rkey": ["REM_ACCESS_ERR.* rkey 0x123456 is unknown"],
    "lkey": ["LOC_PROT_ERR.* lkey 0x654321 is unknown"],
    "deregistered": [r"deregistered by pid \d+"],
    "pd": ["another protection domain"],
    "right": ["region .* lacks .* IBV_ACCESS_REMOTE_WRITE"],
    "qp_right": ["IBV_ACCESS_REMOTE_WRITE.* qp_access_flags"],
    "short": ["LOC_LEN_ERR.* 100 bytes is too short .* 1000", "REM_INV_REQ_ERR.* too short"],
    "rnr": ["no receive posted"],
    "psn": ["PSN: this end sends 0 .* expects 77"],
    "mtu": ["MTU: the sender has 1024 and the receiver 512"],
    "qpn": ["connected to QP 999"],
    "depth": ["max_dest_rd_atomic is 0"],
    "state": ["in state INIT"],
    "gone": ["has no QP"],
    "overrun": ["may overrun", "CQ overrun"],
    "uc_rnr": ["silence.* no receive posted"],
    "uc_rkey": ["silence.* rkey 0x123456"],
    "ud_rnr": ["silence.* no receive posted"],
    "ud_qkey": ["Q_Key 0x22, but the receiver has 0x11"],
    "ud_short": ["silence.* 100 bytes is too short for a datagram of 1040"],
    "ud_long": ["8192 bytes .* not sent"],
}


def make(mistake, *options):
    return run_private(program("bad_requests"), mistake, options=options)


class Explanations(unittest.TestCase):
    def assert_explained(self, result, patterns, status=1):
        before, seen, after = result.stderr.partition("seen ")
        wanted = re.compile(
            r"^verbfab: \w+: .* pid \d+, QP .*(?:failed|silence|overrun|sent).*", re.M
        )
        messages = wanted.findall(before)
        self.assertTrue(seen, result)
        self.assertEqual(len(messages), len(patterns), result)
        self.assertEqual(wanted.findall(after), [])
        for message, pattern in zip(messages, patterns, strict=True):
            self.assertRegex(message, pattern)
        self.assertEqual(result.returncode, status, result)

    def test_each_mistake_on_both_paths(self):
        for path in ("direct", "packet"):
            for mistake, patterns in MISTAKES.items():
                with self.subTest(path=path, mistake=mistake):
                    self.assert_explained(make(mistake, "--check=strict", "--path", path), patterns)

    def test_a_correct_program_passes(self):
        self.assert_explained(make("none", "--check=strict"), [], status=0)

    def test_only_strict_fails_the_run(self):
        self.assert_explained(make("pd", "--check"), MISTAKES["pd"], status=0)

    def test_the_hop_where_a_route_ends(self):
        result = make("lid", "--check=strict", "--link-layer", "ib")
        self.assert_explained(result, [r'LID 999 stop at port \d+ of ".+"'])

    def test_an_injected_fault_is_named_and_is_no_finding(self):
        result = make("injected", "--check=strict", "--fault", "drop")
        self.assert_explained(result, ["injected fault `drop`"], status=0)

    def test_the_sender_to_a_receive_that_a_rule_fails_has_no_finding(self):
        for path in ("direct", "packet"):
            rule = ("--fault", "complete status=LOC_PROT_ERR opcode=recv")
            result = make("injected_send", "--check=strict", "--path", path, *rule)
            self.assert_explained(result, ["REM_OP_ERR.* injected fault struck the peer"], 0)

    def test_ends_whose_gids_differ_in_kind(self):
        for mistake, layout, pattern in (
            ("gid_type", "pairs", "this end uses RoCE v1 and the peer RoCE v2"),
            ("vlan", "vlan=100", "this end's GID has 0 and the peer's 100"),
        ):
            for path in ("direct", "packet"):
                result = make(mistake, "--check=strict", "--gids", layout, "--path", path)
                self.assert_explained(result, [pattern])

    def test_a_deleted_gid_is_announced_and_cuts_its_users_off(self):
        for path in ("direct", "packet"):
            with (
                Fabric("--check=strict", "--path", path) as fabric,
                fabric.start(program("bad_requests"), "gid_deleted") as user,
            ):
                user.wait_for_output("connected")
                fabric.query("gid", "del", "index=0")
                self.assert_explained(user.wait(), ["RETRY_EXC.* no longer has the GID"], 0)

    def test_the_log_needs_no_check(self):
        with Fabric() as fabric:
            result = fabric.run(program("bad_requests"), "bounds", node="a").check()
            self.assertNotIn("verbfab", result.stderr)
            (entry,) = [e for e in fabric.query("log")["entries"] if e["kind"] == "error"]
            self.assertEqual(entry["node"], "a")
            self.assertRegex(entry["text"], MISTAKES["bounds"][0])
            self.assertIn(entry["text"], verbfab("log", "--fabric", fabric.name).stdout)

    def test_an_unknown_mode_is_refused(self):
        self.assertEqual(make("none", "--check=loud").returncode, 2)


if __name__ == "__main__":
    support.main()
