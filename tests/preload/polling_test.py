"""The thread that polls an hns program's doorbells is not noticed by the program."""

import unittest

import support

CASES = (
    "no_event_is_lost",
    "commands_follow_posts",
    "a_child_leaves_the_queues_alone",
    "a_stopped_program_still_sends",
    "signals_stay_with_the_program",
    "unread_events_do_not_delay_destruction",
)


class Polling(unittest.TestCase):
    def test_cases(self):
        program = support.program("polled_doorbells")
        for case in CASES:
            with self.subTest(case):
                result = support.run_private(program, case, options=["--adapter", "hns"])
                self.assertEqual(result.check().stdout, f"ok {case}\n")

    def test_check_does_not_take_old_requests_for_new_ones(self):
        command = (support.program("polled_doorbells"), "a_reset_leaves_unsignalled_sends_behind")
        result = support.run_private(*command, options=["--adapter", "hns", "--check"]).check()
        self.assertIn("ok a_reset", result.stdout)
        self.assertNotIn("no signalled request", result.stderr)


if __name__ == "__main__":
    support.main()
