"""What a connection remembers of its short writes, and of their poster, drops no check."""

import unittest

import support

CASES = (
    "every_length_lands_exactly",
    "bounds_still_hold",
    "deregistration_still_counts",
    "lost_rights_still_count",
    "writes_follow_the_pages",
    "threads_share_a_queue_pair",
    "no_byte_follows_a_deregistration",
)


class RepeatedWritesTest(unittest.TestCase):
    def check(self, *options):
        program = support.program("repeated_writes")
        result = support.run_private(program, *CASES, options=options).check()
        self.assertEqual(result.stdout.splitlines(), [f"ok {case}" for case in CASES])

    def test_by_default(self):
        self.check()

    def test_with_shared_memory(self):
        self.check("--share-memory")

    def test_on_mlx5(self):
        self.check("--adapter", "mlx5", "--share-memory")


if __name__ == "__main__":
    support.main()
