"""The adapter waits for no program, and asks little of any."""

import unittest

import support

HALTED = (
    "a_halted_write_arrives_once",
    "nothing_arrives_after_deregistration",
    "atomics_pass_a_halted_one_and_each_counts_once",
    "a_handler_posts_in_the_middle_of_a_post",
)
TRACED = ("an_atomic_counts_once_though_its_word_goes_back",)
ORDER = (
    "an_atomic_undoes_no_write_and_no_store_beside_it",
    "an_atomic_stays_in_the_field_that_it_changes",
)
LIGHT = ("many_peers_take_few_descriptors", "a_post_takes_little_stack")
LONG = ("commands_are_served_during_a_long_retry", "a_crowd_uses_up_no_retries")


class Independence(unittest.TestCase):
    def check(self, cases, *options, before=()):
        for case in cases:
            with self.subTest(case):
                command = (*before, support.program("independence"), case)
                result = support.run_private(*command, options=options, timeout=150)
                self.assertEqual(result.check().stdout, f"ok {case}\n")

    def test_on_the_direct_path(self):
        self.check((*HALTED, *TRACED, *ORDER, *LIGHT, *LONG))

    def test_with_shared_memory(self):
        self.check((*HALTED, *ORDER, *LIGHT), "--share-memory")

    def test_a_hook_takes_little_stack(self):
        for adapter in ("hns", "mlx5"):
            self.check(["a_post_takes_little_stack"], "--adapter", adapter)

    def test_under_checks(self):
        self.check(LIGHT, "--check")

    def test_on_the_packet_path(self):
        self.check((*ORDER, *LONG), *support.SERVICE_PATH)

    def test_a_poster_that_carries_packets_takes_little_stack(self):
        tapped = ("--capture", "/dev/null", "--fault", "drop rate=0")
        for adapter in ("rxe", "hns", "mlx5"):
            self.check(["a_post_takes_little_stack"], "--adapter", adapter, *tapped)

    def test_where_sequences_and_copies_by_pid_are_refused(self):
        self.check((*HALTED[1:], *ORDER, *LIGHT), before=(support.program("confine"), "EPERM"))


if __name__ == "__main__":
    support.main()
