"""Masked atomics and indirect keys move the right bytes, and fail where they must."""

import json
import unittest

import support

TRAFFIC = (
    "masked_atomics",
    "contended_atomics",
    "atomics_over_xrc",
    "listed",
    "interleaved",
    "pipelined",
    "null_piece",
)
REFUSALS = (
    "misaligned_atomics",
    "nested",
    "lost_piece",
    "rights",
    "invalidated",
    "by_pointer",
    "fixed_size",
    "direct",
)


class Keys(unittest.TestCase):
    def assert_pass(self, cases, *options):
        command = (support.program("mlx5_keys"), *cases)
        options = ("--adapter", "mlx5", *options)
        result = support.run_private(*command, options=options)
        self.assertEqual(result.stdout, "".join(f"ok {case}\n" for case in cases), result.stderr)
        return result.stderr

    def test_on_each_path(self):
        for options in (), support.SERVICE_PATH, ("--share-memory",):
            with self.subTest(options=options):
                self.assert_pass(TRAFFIC + REFUSALS, *options)

    def test_under_chaos(self):
        self.assert_pass(("masked_atomics", "listed", "pipelined"), "--chaos", "--seed", "1")

    def test_a_repeated_atomic_takes_effect_once(self):
        rules = ("--fault", "duplicate rate=0.3", "--fault", "drop rate=0.03", "--seed", "1")
        self.assert_pass(("masked_atomics", "listed"), *rules)

    def test_a_capture_names_the_masked_atomics(self):
        capture = support.scratch_dir() / "masked.pcapng"
        self.assert_pass(["masked_atomics"], "--capture", capture)
        report = json.loads(support.verbfab("decode", capture, "--json").check().stdout)
        self.assertEqual(
            {packet["opcode"] for packet in report["packets"]},
            {"RC_MASKED_COMPARE_SWAP", "RC_MASKED_FETCH_ADD", "RC_ATOMIC_ACK"},
        )

    def test_the_check_passes_good_traffic(self):
        self.assertNotIn("error:", self.assert_pass(TRAFFIC, "--check"))

    def test_the_check_names_the_cause(self):
        said = self.assert_pass(REFUSALS, "--check")
        for cause in (
            "use a multiple of 4",
            "more than 4 indirect keys",
            r"in a piece of the indirect key \w+, lkey \w+ was deregistered",
            "has not been configured",
            "lies in two pieces",
            "have room for the list",
        ):
            self.assertRegex(said, cause)


if __name__ == "__main__":
    support.main()
