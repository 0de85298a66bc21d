"""Both packages hold a verbfab whose demo runs wherever they are unpacked."""

import re
import subprocess
import unittest
from pathlib import Path

import support


def tool(*command: str | Path) -> str:
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, umask=0o022, check=True, timeout=300
    ).stdout


class Packages(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        support.require("cpack", "dpkg-deb", "dpkg-shlibdeps", "file", "ib_write_bw")
        folder = support.scratch_dir()
        tool("cpack", "--config", support.BUILD / "CPackConfig.cmake", "-B", folder)
        (cls.deb,) = folder.glob("verbfab_*.deb")
        (cls.tarball,) = folder.glob("verbfab-*.tar.gz")

    def names(self, field: str) -> set[str]:
        return set(re.findall(r"(?:^|[,|] )([^\s,]+)", tool("dpkg-deb", "-f", self.deb, field)))

    def check_demo(self, verbfab: Path):
        output = support.run(verbfab, "demo", timeout=150).check().stdout
        self.assertRegex(output, r"(?m)^ *1048576 +2000 +[\d.]+")
        self.assertRegex(output, r"(?m)^ *2 +1000 +[\d.]+")

    def test_the_deb_depends_on_its_libraries_and_the_providers(self):
        depends = self.names("Depends")
        self.assertLessEqual({"ibverbs-providers", "libc6", "libjansson4", "libisal2"}, depends)
        self.assertFalse({"rdma-core", "opensm", "perftest"} & depends)
        self.assertEqual(self.names("Recommends"), {"perftest"})

    def test_the_deb_holds_only_files_of_root_under_usr(self):
        for line in tool("dpkg-deb", "--contents", self.deb).splitlines():
            self.assertRegex(line, r"^\S+ root/root .* \./usr/")

    def test_the_demo_runs_from_the_deb(self):
        root = support.scratch_dir()
        tool("dpkg-deb", "--extract", self.deb, root)
        self.check_demo(root / "usr/bin/verbfab")

    def test_the_demo_runs_from_a_moved_tarball_through_a_link(self):
        root = support.scratch_dir()
        tool("tar", "-xf", self.tarball, "-C", root)
        (top,) = root.iterdir()
        moved = top.rename(root / "my tools")
        (root / "verbfab").symlink_to(moved / "bin/verbfab")
        self.check_demo(root / "verbfab")


class MissingParts(unittest.TestCase):
    def test_the_demo_names_perftest(self):
        result = support.run(support.product(), "demo", env={"PATH": str(support.scratch_dir())})
        self.assertEqual((result.returncode, result.stdout), (1, ""))
        self.assertIn("ib_write_bw is not on PATH; install the package perftest", result.stderr)

    def test_the_demo_names_the_provider(self):
        support.require("ib_write_bw", "unshare", "mount")
        hide = 'mount -t tmpfs none /etc/libibverbs.d && exec "$@"'
        without = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide, "sh"]
        if support.run(*without, "true").returncode:
            self.skipTest("cannot make a mount namespace")
        result = support.run(*without, support.product(), "demo")
        self.assertEqual(result.returncode, 1, result)
        self.assertIn("install the package ibverbs-providers", result.stderr)


if __name__ == "__main__":
    support.main()
