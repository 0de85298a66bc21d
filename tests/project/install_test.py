"""An installed verbfab works away from the checkout, and after it is moved."""

import os
import subprocess
import unittest

import support

FILES = ["bin/verbfab", "lib/verbfab/libverbfab-preload.so", "lib/verbfab/verbfab-service"]


class Installation(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        staging = support.scratch_dir()
        subprocess.run(
            ["cmake", "--install", support.BUILD, "--prefix", "/opt/verbfab"],
            env={**os.environ, "DESTDIR": str(staging)},
            umask=0o022,
            stdout=subprocess.DEVNULL,
            check=True,
            timeout=60,
        )
        cls.prefix = staging / "opt/verbfab"

    def test_puts_the_product_under_the_prefix(self):
        for name in FILES:
            self.assertTrue((self.prefix / name).is_file(), name)

    def test_runs_a_stock_client(self):
        support.require("ibv_devices")
        result = support.run(self.prefix / "bin/verbfab", "run", "--private", "--", "ibv_devices")
        self.assertIn("rxe0", result.check().stdout)


if __name__ == "__main__":
    support.main()
