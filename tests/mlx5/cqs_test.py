"""A ConnectX's CQs are armed, resized, moderated and timed as the card's are."""

import unittest

import support

CASES = (
    "an_arming_finds_what_no_event_has_told",
    "a_solicited_arming_finds_only_its_own_and_narrows_nothing",
    "no_event_is_lost_or_added_when_a_store_arms",
    "moderation_holds_an_event_for_its_period",
    "resizing_keeps_entries_and_arming",
    "long_entries_may_be_padded_and_compressed",
    "a_cq_may_ignore_its_overrun",
    "the_clock_runs_at_the_rate_that_it_reports",
    "a_timestamp_lies_between_the_post_and_the_poll",
    "the_null_key_discards_and_gives_zeros",
    "a_sender_may_block_its_own_multicast",
)


class CompletionQueues(unittest.TestCase):
    def assert_pass(self, *options, cases=CASES, env=None):
        command = (support.program("mlx5_cqs"), *cases)
        result = support.run_private(*command, options=["--adapter", "mlx5", *options], env=env)
        self.assertEqual(result.stdout, "".join(f"ok {case}\n" for case in cases), result.stderr)
        return result.check()

    def test_directly(self):
        self.assert_pass()

    def test_by_packets(self):
        self.assert_pass(*support.SERVICE_PATH)

    def test_with_hooks_off(self):
        self.assert_pass(env={"VERBFAB_HOOKS": "off"})

    def test_check_sees_no_overlap_under_the_null_key(self):
        result = self.assert_pass("--check", cases=["the_null_key_discards_and_gives_zeros"])
        self.assertNotIn("[receive-buffer-shared]", result.stderr)


if __name__ == "__main__":
    support.main()
