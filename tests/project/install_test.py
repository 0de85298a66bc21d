"""An installed verbfab works away from the checkout, and after it is moved."""

import os
import shutil
import subprocess
import unittest

import support

FILES = ["bin/verbfab", "lib/verbfab/libverbfab-preload.so", "lib/verbfab/verbfab-service"]
FILES += ["lib/verbfab/verbfab-raw"]
FILES += ["share/man/man1/verbfab.1", "share/bash-completion/completions/verbfab"]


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

    def test_the_ctest_example_builds_and_passes(self):
        support.require("ctest", "gcc", "make")
        source, build = support.scratch_dir() / "example", support.scratch_dir()
        shutil.copytree(support.SOURCE / "examples/ctest", source)
        subprocess.run(["chmod", "-R", "a+rX", source], check=True)
        support.run("cmake", source, "-B", build, f"-DCMAKE_PREFIX_PATH={self.prefix}").check()
        support.run("cmake", "--build", build).check()
        result = support.run("ctest", "--test-dir", build, "--output-on-failure", timeout=300)
        self.assertRegex(result.check().stdout, r"0 tests failed out of [1-9]")


@support.long
class FromAClone(unittest.TestCase):
    def test_the_demo_runs_once_the_clone_has_gone(self):
        support.require("git", "ib_write_bw")
        if not (support.SOURCE / ".git").exists():
            self.skipTest("the sources are no git repository")
        clone, prefix = support.scratch_dir() / "clone", support.scratch_dir() / "my tools"
        for command in (
            ["git", "clone", "--quiet", support.SOURCE.as_uri(), clone],
            ["make", "-C", clone, "install", f"PREFIX={prefix}"],
        ):
            subprocess.run(command, stdout=subprocess.DEVNULL, umask=0o022, check=True)
        shutil.rmtree(clone)
        result = support.run(prefix / "bin/verbfab", "demo", timeout=150).check()
        self.assertRegex(result.stdout, r"(?m)^ *1048576 +2000 +[\d.]+")


if __name__ == "__main__":
    support.main()
