"""The conformance suite on an InfiniBand port that a subnet manager has brought up."""

import unittest

import support
from support.subnet import OpenSM, Subnet


class Direct(unittest.TestCase):
    options = ()

    def test_every_case_passes(self):
        suite = support.program("verbfab-conformance", "bin")
        with Subnet("ring:3", OpenSM(), *self.options) as subnet:
            subnet.run(suite, "--quiet", timeout=280).check()


class Packets(Direct):
    options = ("--path", "packet")


if __name__ == "__main__":
    support.main()
