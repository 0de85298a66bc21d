"""The tests' own fixtures hide no failure."""

import contextlib
import io
import os
import unittest
from unittest import mock

import support
from support.mpi import OVER_LIBFABRIC, OVER_UCX, check_job
from support.rdma_cm import RPING_RACE

RPING_LOST = support.Result(["rping"], 255, "", "rdma_get_cm_event: Bad file descriptor\n")
RXM_CRASH = """Signal: Segmentation fault (11)
Signal code: Address not mapped (1)
Failing at address: 0x8
[ 0] /lib/libc.so.6(+0x3c050)
[ 1] /lib/libfabric.so.1(+0x7f000)
[ 2] /lib/mca_mtl_ofi.so(ompi_mtl_ofi_finalize+0x91)
"""


class StockRaces(unittest.TestCase):
    def setUp(self):
        self.printed = self.enterContext(contextlib.redirect_stderr(io.StringIO()))

    def test_a_race_fails_a_test_that_does_not_allow_it(self):
        self.assertRaises(support.CommandFailed, RPING_LOST.check)

    def test_an_allowed_race_is_printed(self):
        RPING_LOST.check(RPING_RACE)
        self.assertRegex(
            self.printed.getvalue(), f"\nAllowed failure in .*{RPING_RACE.description}"
        )

    def test_an_allowed_race_excuses_no_other_failure(self):
        other = support.Result(["rping"], 255, "", "data mismatch!\n")
        self.assertRaises(support.CommandFailed, other.check, RPING_RACE)

    def test_only_a_job_over_libfabric_may_crash_in_rxm(self):
        crashed = support.Result(["mpirun"], 139, "done\n", RXM_CRASH)
        self.assertEqual(check_job(crashed, OVER_LIBFABRIC), ["done"])
        self.assertRaises(support.CommandFailed, check_job, crashed, OVER_UCX)


class MissingClients(unittest.TestCase):
    def test_they_skip_a_test_but_fail_it_in_ci(self):
        for value, outcome in ("", unittest.SkipTest), ("1", AssertionError):
            with mock.patch.dict(os.environ, VERBFAB_REQUIRE_CLIENTS=value):
                with self.assertRaises((unittest.SkipTest, AssertionError)) as raised:
                    support.require("no-such-client")
            self.assertIsInstance(raised.exception, outcome)


if __name__ == "__main__":
    support.main()
